//! Schemas in each format, each with a valid payload.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use schemagate::schema::{Schema, SchemaFormat};
use serde_json::{Value, json};

use crate::schema::avro::strategies::generate_types;
use crate::support::schema::try_compile;

pub(crate) struct SchemaSample {
    pub(crate) format: SchemaFormat,
    pub(crate) text: String,
    pub(crate) payload: Vec<u8>,
}

impl SchemaSample {
    fn new(format: SchemaFormat, text: impl ToString, payload: impl Into<Vec<u8>>) -> Self {
        Self {
            format,
            text: text.to_string(),
            payload: payload.into(),
        }
    }

    pub(crate) fn compile(&self) -> Schema {
        try_compile(self.format, &self.text, &[]).unwrap()
    }
}

pub(super) fn build_all_samples(format: SchemaFormat) -> Vec<SchemaSample> {
    let mut samples = build_handwritten_samples(format);
    if format == SchemaFormat::Avro {
        let runner = &mut TestRunner::deterministic();
        samples.extend((0..120).map(|_| generate_avro_sample(runner)));
    }
    samples
}

pub(crate) fn generate_avro_sample(runner: &mut TestRunner) -> SchemaSample {
    let ty = generate_types().new_tree(runner).unwrap().current();
    let payload = ty.generate_payloads().new_tree(runner).unwrap().current();
    SchemaSample::new(SchemaFormat::Avro, ty.to_schema_text(), payload)
}

/// The first sample is small. The others use as many features of the schema language as possible.
pub(crate) fn build_handwritten_samples(format: SchemaFormat) -> Vec<SchemaSample> {
    match format {
        SchemaFormat::Avro => build_avro_samples(),
        SchemaFormat::Json => build_json_samples(),
        SchemaFormat::Protobuf => build_protobuf_samples(),
    }
}

fn build_avro_samples() -> Vec<SchemaSample> {
    let build_sample =
        |text: Value, payload: &[u8]| SchemaSample::new(SchemaFormat::Avro, text, payload);
    let build_record =
        |name, fields: Value| json!({"type": "record", "name": name, "fields": fields});
    let order = json!([{"name": "id", "type": ["null", "string"], "default": null}]);
    let tree = json!([
        {"name": "kind", "aliases": ["sort"], "doc": "é", "default": "A", "type":
            {"type": "enum", "name": "Kind", "symbols": ["A", "B"], "default": "A"}},
        {"name": "marks", "type": {"type": "array", "items": build_record("Empty", json!([]))}},
        {"name": "children", "type": {"type": "map", "values": ["Kind", "Tree"]}},
    ]);
    let mut samples = vec![
        build_sample(build_record("Order", order), b"\x02\x04id"),
        build_sample(
            build_record("a.Tree", tree),
            b"\x02\x06\0\x02\x02k\x02\0\0\0\0",
        ),
    ];
    let build_fixed = |size| json!({"type": "fixed", "name": "F", "size": size});
    let build_primitive = |name| json!({"type": name});
    let mut logical: Vec<(_, _, &[u8])> = vec![
        (build_primitive("bytes"), "decimal", b"\x04\x01\x02"),
        (
            build_primitive("bytes"),
            "big-decimal",
            b"\x08\x04\x01\x02\x04",
        ),
        (build_primitive("int"), "date", b"\xfe\xff\xff\xff\x0f"),
        (build_fixed(4), "decimal", &[0x80; 4]),
        (build_fixed(16), "uuid", &[7; 16]),
        (build_fixed(12), "duration", &[0xff; 12]),
    ];
    let timestamp_types = [
        "timestamp-millis",
        "timestamp-micros",
        "timestamp-nanos",
        "local-timestamp-millis",
        "local-timestamp-micros",
        "local-timestamp-nanos",
    ];
    let min_long: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    logical.extend(timestamp_types.map(|name| (build_primitive("long"), name, min_long)));
    samples.extend(logical.into_iter().map(|(mut ty, name, payload)| {
        (ty["logicalType"], ty["precision"], ty["scale"]) = (name.into(), 5.into(), 2.into());
        build_sample(
            build_record("Holder", json!([{"name": "it", "type": ty}])),
            payload,
        )
    }));
    samples
}

fn build_json_samples() -> Vec<SchemaSample> {
    let formats = [
        ("date-time", "2027-01-02T03:04:05.6+01:00"),
        ("date", "2027-01-02"),
        ("time", "03:04:05Z"),
        ("email", "a@example.com"),
        ("hostname", "example.com"),
        ("ipv4", "192.0.2.1"),
        ("ipv6", "2001:db8::1"),
        ("uri", "https://example.com/a?b#c"),
        ("uri-template", "/a/{b}"),
        ("json-pointer", "/a/0"),
        ("regex", "^a+[b-c]$"),
        ("relative-json-pointer", "1/a"),
        ("uri-reference", "//u@[::1%25e]:80/é"),
        ("email", "\"a b\".é@[IPv6:::1]"),
    ];
    let build_draft_uri = |number| format!("http://json-schema.org/draft-0{number}/schema#");
    let latest_draft_uri = "https://json-schema.org/draft/2020-12/schema";
    let mut pairs = vec![
        (
            json!({"title": "Order", "required": ["id"], "properties": {"id": {"type": "integer"}}}),
            r#"{"id": 7}"#.to_owned(),
        ),
        (
            json!(true),
            r#"[{"\u00e9\n": -1.5e+3}, "\ud83c\udf89", null, false]"#.into(),
        ),
        (
            json!({"$schema": build_draft_uri(4), "items": [{"minimum": 1, "exclusiveMinimum": true}],
                "additionalItems": {"multipleOf": 0.25, "maximum": 1e20}, "uniqueItems": true}),
            r#"[2, 0.75, 18446744073709551615, {"a": [1]}, {"a": [2]}]"#.into(),
        ),
        (
            json!({"$schema": build_draft_uri(7), "$id": "https://example.com/tree",
                "definitions": {"leaf": {"enum": [1, "a", [null], {"b": 2.5}]}},
                "oneOf": [{"$ref": "#/definitions/leaf"}, {"type": "object", "required": ["next"],
                    "properties": {"next": {"$ref": "#"}}, "dependencies": {"x": ["y"]},
                    "patternProperties": {"^[xy]$": {"pattern": "^\\d+é?$", "maxLength": 9}},
                    "additionalProperties": false}]}),
            r#"{"next": {"next": {"b": 25e-1}}, "x": "1", "y": "2é"}"#.into(),
        ),
        (
            json!({"$schema": latest_draft_uri, "$dynamicAnchor": "node", "unevaluatedProperties": false,
                "$defs": {"list": {"prefixItems": [{"const": 0}], "contains": {"type": "string"},
                    "maxContains": 2, "unevaluatedItems": {"$dynamicRef": "#node"}}},
                "propertyNames": {"minLength": 1}, "dependentRequired": {"a": ["b"]},
                "anyOf": [{"properties": {"a": {"$ref": "#/$defs/list"}}}, {"maxProperties": 1}],
                "if": {"required": ["b"]}, "else": {"minItems": 1},
                "then": {"allOf": [{"properties": {"b": {"not": {"type": "null"}}}}]}}),
            r#"{"a": [0, "s", {"b": 1}], "b": true}"#.into(),
        ),
        (
            json!({"$id": "urn:order", "items": [{"$ref": "#/$defs/Page[é]"}, {"$ref": "#part"}, {"$ref": "a b.json#/not"}],
                "definitions": {"Page[é]": {"required": ["a", "a"], "description": null}, "unused": {"$ref": "missing.json"},
                    "part": {"$id": "#part", "type": ["integer", "integer"]}, "nested": {"$id": "a b.json", "not": true}}}),
            r#"[{"a": 1}, 1.0, null]"#.into(),
        ),
        (
            json!({"items": {"exclusiveMinimum": -1e30, "multipleOf": 1234567890123456789_u64,
                "not": {"enum": [1e22, -0.5, [1e-7]]}}, "uniqueItems": true}),
            format!(
                "[0e-99, 2469135780246913578e40, 1234567890123456789{}]",
                "0".repeat(300)
            ),
        ),
        (
            json!({"$recursiveAnchor": true, "unevaluatedProperties": {"$recursiveRef": "#"}, "oneOf": [
                {"properties": {"kind": {"const": "a"}, "v": {"pattern": "^(?i)(?!b)(\\w)\\1[\\p{L}-.]{1,99}$"}}},
                {"properties": {"kind": {"enum": ["b"]}}, "patternProperties": {"(?<=x)\\d++": true}}]}),
            r#"{"v": "aAé", "kind": "a", "next": {"kind": "b", "x1": 0}}"#.into(),
        ),
    ];
    pairs.extend(formats.map(|(format, valid)| {
        (
            json!({"$schema": build_draft_uri(7), "format": format}),
            json!(valid).to_string(),
        )
    }));
    let build_sample = |(text, payload)| SchemaSample::new(SchemaFormat::Json, text, payload);
    pairs.into_iter().map(build_sample).collect()
}

fn build_protobuf_samples() -> Vec<SchemaSample> {
    let pairs: [(&str, &[u8]); 3] = [
        (
            "syntax = 'proto3'; message Order { int32 id = 1; map<string, Part> parts = 2;
            message Part { string sku = 1; } }",
            b"\x08\x07",
        ),
        (
            r#"syntax = "proto3"; package a.b; import "google/protobuf/timestamp.proto"; // note
            option java_package = "a\x2eb"; enum Kind { A = 0; B = -7; } /* note */
            message Tree { string name = 1; repeated Tree children = 2; repeated sint32 marks = 3;
              map<int64, Kind> kinds = 4; oneof size { bool big = 5; double metres = 6; }
              optional bytes seed = 7; repeated fixed32 rings = 8 [packed = false];
              google.protobuf.Timestamp planted = 9; uint64 far = 70000; reserved 20 to 30; }
            service Forest { rpc Plant(Tree) returns (stream Tree); }"#,
            b"\x0a\x02\xc3\xa9\x12\x02\x28\x01\x1a\x02\x01\x02\x22\x04\x08\x01\x10\0\
            \x31\0\0\0\0\0\0\xf0\x3f\x3a\x01\xff\x45\x01\0\0\0\x4a\x02\x08\x01\x80\x97\x22\x01",
        ),
        (
            r#"syntax = "proto2"; message Old { required uint32 id = 1; enum State { ON = 1; }
              repeated group Line = 2 { required State state = 1; optional Old inner = 2; }
              optional string note = 3 [default = "\303\251"]; repeated State past = 4 [packed = true];
              optional float rate = 5 [default = -1.5e3]; extensions 100 to max; }
            extend Old { optional sfixed64 extra = 100; }"#,
            b"\x08\x01\x13\x08\x01\x12\x02\x08\x02\x14\x1a\x01a\x22\x02\x01\x01\
            \xa1\x06\0\0\0\0\0\0\0\0",
        ),
    ];
    let build_sample = |(text, payload)| SchemaSample::new(SchemaFormat::Protobuf, text, payload);
    pairs.map(build_sample).into()
}
