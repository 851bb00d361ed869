//! Tests of rules, schemas and payloads that would take unbounded time, memory or stack. Test
//! threads have the same 2 MiB stack as the proxy's workers.

use schemagate::schema::SchemaFormat;
use schemagate::schema::rules::Rule;
use serde_json::json;

use super::RecordFixture;

#[track_caller]
fn assert_rule_exceeds_limit(fixture: &RecordFixture, expr: &str) {
    let allocations = allocation_counter::measure(|| {
        let error = fixture.get_rule_error(expr);
        assert!(error.exceeds_limit, "{expr}: {error}");
    });
    assert!(allocations.bytes_max < 128 << 20, "{expr}: {allocations:?}");
}

#[test]
fn superlinear_work_exceeds_cost_limit() {
    let fixture = RecordFixture::from_json(
        &json!({"n": vec![1; 2000], "s": "a".repeat(100_000)}).to_string(),
    );
    for expr in [
        "message.n.all(a, message.n.all(b, message.n.all(c, true))) || true",
        "message.n.all(a, !(2 in message.n))",
        "message.n.map(a, message.s).size() > 0",
        "message.n.map(a, message.n + message.n).size() > 0",
        "message.s.replace('a', message.s) != ''",
        "message.n.map(a, '').join(message.s) != ''",
        "message.s.indexOf(message.s.substring(50000) + 'b') < 0",
        "!message.s.matches('(a|b){1000}c')",
        &format!(
            "[message.s]{}.size() > 0",
            ".map(s, s + s + s + s + s)".repeat(8)
        ),
    ] {
        assert_rule_exceeds_limit(&fixture, expr);
    }
}

#[test]
fn linear_work_on_a_large_record_passes() {
    let items = vec![json!({"qty": 1, "sku": "A-1"}); 10_000];
    RecordFixture::from_json(&json!({"items": items}).to_string()).assert_expressions_true(
        "message.items.all(i, i.qty <= size(message.items) && i.sku.matches('^[A-Z]-[0-9]$'))",
    );
}

#[test]
fn huge_field_costs_only_the_rules_that_read_it() {
    let item_count = 1 << 20;
    let avro = json!({"type": "record", "name": "R", "fields": [
        {"name": "many", "type": {"type": "array", "items": "int"}}, {"name": "n", "type": "int"}]});
    let proto = "syntax = 'proto3'; message R { repeated int32 many = 1; int32 n = 2; }";
    let build_body = |head: &[u8], tail: &[u8]| [head, &vec![0; item_count], tail].concat();
    for fixture in [
        RecordFixture::new(SchemaFormat::Avro, &avro.to_string(), |_| {
            build_body(&[0x80, 0x80, 0x80, 1], &[0, 2])
        }),
        RecordFixture::new(SchemaFormat::Protobuf, proto, |_| {
            build_body(&[0x0a, 0x80, 0x80, 0x40], &[0x10, 1])
        }),
        RecordFixture::from_json(&format!(
            r#"{{"many":[{}0],"n":1}}"#,
            "0,".repeat(item_count)
        )),
    ] {
        let rule = [Rule::compile("r", "message.n == 1").unwrap()];
        let allocations = allocation_counter::measure(|| fixture.apply_rules(&rule).unwrap());
        assert!(allocations.bytes_max < 64 << 10, "{allocations:?}");
        assert_rule_exceeds_limit(&fixture, "size(message.many) > 0");
    }
}

#[test]
fn decimal_size_is_bounded() {
    let squares = ".map(d, d * d * d * d)".repeat(8);
    let error =
        RecordFixture::from_json("0").get_rule_error(&format!("[decimal('1.1')]{squares}[0] > 0"));
    assert!(error.message.ends_with("out of range"), "{error}");
    let error =
        RecordFixture::from_json(r#""1e999999999""#).get_rule_error("decimal(message) + 1 > 0");
    assert!(error.message.contains("cannot take"), "{error}");
}

#[test]
fn oversized_expressions_and_patterns_are_rejected() {
    for (expr, expected_message) in [
        (format!("1{}", "+1".repeat(4000)), "nested more than"),
        (
            format!("{}1{}", "[".repeat(4000), "]".repeat(4000)),
            "recursion",
        ),
        (format!("'{}'", "a".repeat(9000)), "longer than"),
        (
            "''.matches('(a{1000}){1000}')".into(),
            "compile to more than",
        ),
    ] {
        let error = Rule::compile("r", &expr)
            .unwrap_err()
            .cause
            .to_string()
            .to_lowercase();
        assert!(error.contains(expected_message), "{error}");
    }
}

#[test]
fn deepest_expression_on_the_deepest_record_fits_the_stack() {
    let node_schema =
        r#"{"type":"record","name":"N","fields":[{"name":"next","type":["null","N"]}]}"#;
    let build_avro = |depth: usize| {
        RecordFixture::new(SchemaFormat::Avro, node_schema, |_| {
            [vec![2; depth - 1], vec![0]].concat()
        })
    };
    let build_json = |depth| {
        RecordFixture::from_json(&format!(
            "{}0{}",
            r#"{"next":"#.repeat(depth),
            "}".repeat(depth)
        ))
    };
    let proto = "syntax = 'proto3'; message N { N next = 1; }";
    let value_proto = "syntax = 'proto3'; import 'google/protobuf/struct.proto';
        message H { google.protobuf.Value v = 1; }";
    // `tags` are those of the nested fields, the innermost first.
    let build_protobuf = |text, tags: &[u8]| {
        let wrap = |inner: Vec<u8>, tag: &u8| {
            let head = [*tag, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8];
            [&head[..], &inner].concat()
        };
        RecordFixture::new(SchemaFormat::Protobuf, text, |_| {
            tags.iter().fold(Vec::new(), wrap)
        })
    };
    let nested_lists = build_protobuf(value_proto, &[0x32, 0x0a].repeat(50));
    let fixtures = [
        build_avro(256),
        build_json(256),
        build_protobuf(proto, &[0x0a; 100]),
        nested_lists,
    ];
    for (open, close) in [
        ("dyn(", ")"),
        ("[1].all(x, ", ")"),
        ("[1].map(x, ", ")[0]"),
        ("(true ? ", " : false)"),
    ] {
        let build_nested_expr =
            |n| format!("{}message == message{}", open.repeat(n), close.repeat(n));
        let deepest_rule = (1..)
            .map_while(|n| Rule::compile("r", &build_nested_expr(n)).ok())
            .last();
        for fixture in &fixtures {
            fixture.apply_rules(deepest_rule.as_slice()).unwrap();
        }
        assert!(deepest_rule.is_some());
    }
    for fixture in [build_avro(5000), build_json(300)] {
        assert_rule_exceeds_limit(&fixture, "message == message");
    }
    assert_rule_exceeds_limit(&build_avro(5000), "true");
}

#[test]
fn skipping_zero_byte_fields_is_bounded() {
    let nulls = (0..2000).map(|n| json!({"name": format!("f{n}"), "type": "null"}));
    let wide_record = json!({"type": "record", "name": "W", "fields": nulls.collect::<Vec<_>>()});
    let schema = json!({"type": "record", "name": "R", "fields": [
        {"name": "many", "type": {"type": "array", "items": wide_record}}]});
    // 8,192 items.
    let fixture = RecordFixture::new(SchemaFormat::Avro, &schema.to_string(), |_| {
        vec![0x80, 0x80, 1, 0]
    });
    assert_rule_exceeds_limit(&fixture, "true");
}
