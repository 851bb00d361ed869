//! Tests of how each format's types map to CEL values.

use apache_avro::types::Value;
use schemagate::schema::SchemaFormat;
use serde_json::json;

use super::RecordFixture;

fn build_avro_record_fixture(fields: Vec<(&str, serde_json::Value, Value)>) -> RecordFixture {
    let field_schemas: Vec<_> = (fields.iter())
        .map(|(name, field_type, _)| json!({"name": name, "type": field_type}))
        .collect();
    let schema = json!({"type": "record", "name": "Order", "fields": field_schemas});
    let values = fields
        .into_iter()
        .map(|(name, _, value)| (name.into(), value));
    RecordFixture::from_avro(&schema.to_string(), Value::Record(values.collect()))
}

#[test]
fn avro_values_are_decoded_after_skipped_fields() {
    let line =
        json!({"type": "record", "name": "Line", "fields": [{"name": "qty", "type": "int"}]});
    let lines = [2, 3].map(|qty| Value::Record(vec![("qty".into(), Value::Int(qty))]));
    let labels = [("a".into(), 1.into()), ("b".into(), 2.into())];
    let status = json!({"type": "enum", "name": "S", "symbols": ["NEW", "PAID"]});
    build_avro_record_fixture(vec![
        ("paid", json!("boolean"), true.into()),
        ("ratio", json!("float"), 0.5f32.into()),
        ("weight", json!("double"), 1.25.into()),
        ("raw", json!("bytes"), Value::Bytes(vec![1, 2])),
        (
            "pair",
            json!({"type": "fixed", "name": "P", "size": 2}),
            Value::Fixed(2, vec![3, 4]),
        ),
        ("status", status, "PAID".into()),
        (
            "lines",
            json!({"type": "array", "items": line}),
            Value::Array(lines.into()),
        ),
        (
            "labels",
            json!({"type": "map", "values": "int"}),
            Value::Map(labels.into()),
        ),
        ("note", json!(["null", "string"]), Value::Null),
        ("name", json!(["null", "string"]), "Zoë".into()),
        ("last", json!("long"), Value::Long(-5)),
    ])
    .assert_expressions_true(
        r#"
        message.last == -5
        message.paid && message.ratio == 0.5 && message.weight > 1
        message.raw == b"\x01\x02" && message.pair == b"\x03\x04"
        message.status == "PAID" && message.status in ["NEW", "PAID"]
        message.lines.map(l, l.qty) == [2, 3] && message.lines[1].qty == 3
        message.labels.b == 2 && !has(message.labels.c)
        message.labels == {"a": 1, "b": 2} && "a" in message.labels
        message.note == null && !has(message.note)
        has(message.name) && size(message.name) == 3
        "#,
    );
}

#[test]
fn avro_decimals_are_exact() {
    let build_decimal_type =
        |scale| json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": scale});
    let build_unscaled = |number: i128| Value::Bytes(number.to_be_bytes().into());
    build_avro_record_fixture(vec![
        ("amount", build_decimal_type(2), build_unscaled(9999)),
        ("debt", build_decimal_type(1), build_unscaled(-1)),
        ("hair", build_decimal_type(20), build_unscaled(9999 * 10i128.pow(18) + 1)),
        ("any", json!({"type": "bytes", "logicalType": "big-decimal"}), Value::BigDecimal("1.50".parse().unwrap())),
    ])
    .assert_expressions_true(
        r#"
        message.amount > 0 && 0 < message.amount && message.debt < 0u
        message.amount <= 99.99 && message.amount == 99.99 && 99.99 == message.amount
        message.hair > 99.99 && message.hair != message.amount
        message.hair == decimal("99.99000000000000000001")
        message.debt * 3 == -0.3 && 100 - message.amount == 0.01 && -message.debt == 0.1
        message.amount / 3 == 33.33 && message.amount % 1 == 0.99
        message.any in [1, 1.5] && [message.any] == [1.5]
        string(message.amount) == "99.99" && int(message.amount) == 99 && double(message.debt) == -0.1
        message.amount < double("inf")
        "#,
    );
}

#[test]
fn avro_times_act_as_timestamps_durations_or_numbers() {
    let build_long_type = |logical| json!({"type": "long", "logicalType": logical});
    build_avro_record_fixture(vec![
        ("at", build_long_type("timestamp-millis"), Value::TimestampMillis(86_400_500)),
        ("before", build_long_type("local-timestamp-micros"), Value::LocalTimestampMicros(-1)),
        ("never", build_long_type("timestamp-millis"), Value::TimestampMillis(i64::MAX)),
        ("day", json!({"type": "int", "logicalType": "date"}), Value::Date(1)),
        ("opens", build_long_type("time-micros"), Value::TimeMicros(3_600_000_000)),
    ])
    .assert_expressions_true(
        r#"
        message.at < timestamp("2030-01-01T00:00:00Z") && timestamp("2030-01-01T00:00:00Z") < message.never
        message.before == timestamp("1969-12-31T23:59:59.999999Z")
        message.at - message.day == duration("500ms") && message.day.getFullYear() == 1970
        message.opens == duration("1h") && message.never.getFullYear() == 9999
        message.at == 86400500 && 0 < message.day
        "#,
    );
}

#[test]
fn top_level_avro_values_are_the_message() {
    RecordFixture::from_avro(r#""string""#, "key").assert_expressions_true("message == 'key'");
    RecordFixture::new(SchemaFormat::Avro, r#""bytes""#, |_| b"raw".into())
        .assert_expressions_true("message == b'raw'");
    let uuid = r#"{"type":"fixed","name":"Id","size":16,"logicalType":"uuid"}"#;
    RecordFixture::new(SchemaFormat::Avro, uuid, |_| vec![0xab; 16])
        .assert_expressions_true("message.isUuid()");
}

#[test]
fn json_integers_and_doubles_are_interoperable() {
    let body = r#"{"skipped":[{"a":1}],"price":10,"rate":0.1,"big":18446744073709551615,"no":null,"in":{"a-b":[true]}}"#;
    RecordFixture::from_json(body).assert_expressions_true(
        r#"
        message.price * message.rate == 1 && message.price == 10.0 && message.price / 4 == 2
        message.big > 9223372036854775807
        has(message.no) && message.no == null && !has(message.other)
        message["in"].`a-b`[0]
        decimal(message.rate) * 3 == 0.3
        "#,
    );
}

#[test]
fn json_integer_beyond_a_double_is_clamped() {
    let body = format!(r#"{{"a":[{0},-{0}],"b":"\n"}}"#, "9".repeat(400));
    RecordFixture::from_json(&body).assert_expressions_true(
        r"message.a[0] > 1e308 && message.a[1] < -1e308 && message.b == '\n'",
    );
}

const PROTO3: &str = r#"syntax = "proto3";
    import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
    import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
    import "google/type/decimal.proto"; import "confluent/type/decimal.proto";
    message Order {
        enum Status { NEW = 0; PAID = 1; }
        sint32 delta = 1; fixed64 count = 2; float ratio = 3; Status status = 4;
        repeated int32 sizes = 5; map<int32, string> names = 6; Order parent = 7;
        oneof payment { string card = 8; string iban = 9; }
        google.protobuf.Timestamp at = 10; google.protobuf.Duration wait = 11;
        google.protobuf.Int32Value limit = 12; google.protobuf.Struct extra = 13;
        confluent.type.Decimal amount = 14; google.type.Decimal fee = 15;
    }"#;

#[test]
fn protobuf_fields_and_well_known_types_are_values() {
    let value = r#"delta: -2 count: 7 ratio: 0.5 status: PAID sizes: [1, -300]
        names { key: 4 value: "four" } parent { card: "" } at { seconds: 60 nanos: 5 }
        wait { seconds: -1 nanos: -500000000 } limit {} amount { value: "\x27\x0f" scale: 2 }
        fee { value: "0.10" } extra { fields { key: "k" value { list_value { values { bool_value: true } } } } }"#;
    RecordFixture::from_protobuf(PROTO3, value).assert_expressions_true(
        r#"
        message.delta == -2 && message.count == 7 && message.ratio == 0.5
        message.status == "PAID" && message.status == 1 && message.status in ["PAID"]
        message.status.startsWith("P") && int(message.status) == 1 && {"PAID": true}[message.status]
        message.sizes == [1, -300] && message.names[4] == "four" && 4 in message.names
        has(message.parent.card) && !has(message.parent.iban)
        message.at == timestamp("1970-01-01T00:01:00.000000005Z") && message.wait == duration("-1.5s")
        message.limit == 0 && message.extra.k == [true]
        message.amount + message.fee == 100.09
        "#,
    );
}

#[test]
fn unset_protobuf_fields_read_as_their_defaults() {
    RecordFixture::from_protobuf(PROTO3, "").assert_expressions_true(
        r#"
        message.delta == 0 && !has(message.delta) && message.status == "NEW"
        message.parent.parent.card == "" && !has(message.parent)
        message.sizes == [] && size(message.names) == 0
        message.limit == null && message.amount == 0 && message.at.getFullYear() == 1970
        "#,
    );
    let proto2 = r#"syntax = "proto2"; message M {
        optional sint64 n = 1 [default = -3]; repeated group G = 2 { optional int32 a = 1; } }"#;
    RecordFixture::from_protobuf(proto2, "G { a: 1 } G { a: 2 }")
        .assert_expressions_true("message.n == -3 && message.g.map(it, it.a) == [1, 2]");
}

#[test]
fn repeated_protobuf_occurrences_merge_as_in_a_consumer() {
    let first =
        RecordFixture::from_protobuf(PROTO3, "delta: 1 sizes: 1 parent { count: 1 } card: 'c'");
    let mut merged =
        RecordFixture::from_protobuf(PROTO3, "delta: 2 sizes: 2 parent { delta: 3 } iban: 'i'");
    merged.body.splice(..0, first.body);
    merged.assert_expressions_true(
        "message.delta == 2 && message.sizes == [1, 2]
        message.parent.count == 1 && message.parent.delta == 3
        !has(message.card)",
    );
}

#[test]
fn rules_see_only_the_last_occurrence_of_a_json_key() {
    let schema = RecordFixture::from_json("{}").schema;
    let options = crate::support::schema::build_options_with_leniency(|leniency| {
        leniency.duplicate_keys = true
    });
    let body = br#"{"a": {"b": -1}, "c": [{"d": -1, "d": "\""}], "\u0061": {"e": 2}}"#;
    schema.validate(body, &options).unwrap();
    for expr in [
        "message.a.e == 2 && !has(message.a.b)",
        r#"size(message) == 2 && message.c == [{'d': '"'}]"#,
    ] {
        let rules = [super::Rule::compile("r", expr).unwrap()];
        super::evaluate_rules(&schema, Default::default(), body, &options, rules.iter())
            .expect(expr);
    }
}

#[test]
fn rule_decodes_json_as_validation_does() {
    let schema = RecordFixture::from_json("{}").schema;
    let options = crate::support::schema::build_options_with_leniency(|leniency| {
        leniency.invalid_utf8 = true
    });
    let body = br#"{"\udf89": 1, "cut": "a\ud83c", "path": "\\ud83c"}"#;
    schema.validate(body, &options).unwrap();
    let expr = r"message.cut == 'a\ufffd' && size(message) == 3 && size(message.path) == 6";
    let rules = [super::Rule::compile("r", expr).unwrap()];
    super::evaluate_rules(&schema, Default::default(), body, &options, rules.iter()).unwrap();
}

#[test]
fn protobuf_editions_determine_presence_and_encoding() {
    let text = r#"edition = "2023";
        message M {
            int32 explicit = 1; int32 implicit = 2 [features.field_presence = IMPLICIT];
            repeated M children = 3 [features.message_encoding = DELIMITED];
            sint32 unset = 4 [default = -3];
        }"#;
    RecordFixture::new(SchemaFormat::Protobuf, text, |_| {
        b"\x08\x00\x10\x00\x1b\x08\x05\x1c".into()
    })
    .assert_expressions_true(
        "has(message.explicit) && !has(message.implicit)
            message.children[0].explicit == 5
            !has(message.unset) && message.unset == -3",
    );
}

#[test]
fn protobuf_names_that_protoc_rejects_stay_distinct() {
    let text = r#"syntax = "proto3"; package my-db;
        enum A { NONE = 10; X = 1; ALIAS = 1; } enum B { NONE = 0; X = 2; }
        message M {
            int32 id = 1; int32 ID = 2; A a = 3; B b = 4; A unset = 5;
            optional string note = 6 [default = "x"]; oneof id { int32 card = 7; }
        }"#;
    RecordFixture::new(SchemaFormat::Protobuf, text, |_| {
        b"\x08\x01\x10\x02\x18\x01\x20\x02".into()
    })
    .assert_expressions_true(
        "message.id == 1 && message.ID == 2
            message.a == 'X' && message.a == 1 && message.b == 'X' && message.b == 2
            message.unset == 'NONE' && message.unset == 10
            message.note == 'x' && !has(message.card)",
    );
}
