//! Parsing schema text: errors, name resolution, type equality, outlines and the canonical form.

use schemagate::schema::{ValidationOptions, canonicalize_json};

use super::{
    build_array_schema, build_map_schema, build_record_schema, compile_schema, try_compile,
};

fn get_compile_error(text: &str) -> String {
    try_compile(text, &[]).unwrap_err().to_string()
}

#[test]
fn bom_crlf_and_comments_are_ignored() {
    let compact = r#"{"type":"fixed","name":"F","doc":"a // b /* c */","size":2}"#;
    let commented = "\u{feff}// head\r\n{\"type\": \"fixed\", /* \" */\r\n\t\"name\": \"F\",\r\n\
                 \"doc\": \"a // b /* c */\", \"size\": 2 }\r\n// tail";
    assert!(compile_schema(commented).has_same_types(&compile_schema(compact)));
    assert_eq!(canonicalize_json(commented), canonicalize_json(compact));
}

/// Schema ids are hashed from this form. If this test needs changing, every stored record breaks.
#[test]
fn canonical_form_is_pinned() {
    let text = r#"{
        "z": [1.0, -0, 1E+999, true, false, null, {}, []],
        "\u0061": "replaced", "a": "\u00e9é \/ \" \\ \b\f\n\r\t \u001F \u007f",
        "\ud83d\ude00": "\ud83d \ude00 \ud83d\u0041", "\uff5e": {"b": 1, "B": 2}, "": 0
    }"#;
    let expected = concat!(
        r#"{"":0,"a":"éé / \" \\ \u0008\u000c\u000a\u000d\u0009 \u001f "#,
        "\u{7f}\",",
        r#""z":[1.0,-0,1E+999,true,false,null,{},[]],"#,
        "\"\u{ff5e}\":{\"B\":2,\"b\":1},",
        "\"\u{1f600}\":\"\u{fffd} \u{fffd} \u{fffd}A\"}",
    );
    assert_eq!(canonicalize_json(text).unwrap(), expected);
}

#[test]
fn invalid_json_error_has_line_and_column() {
    let cases = [
        ("", "line 1, column 1: expected a value, but the text ends"),
        (
            "\u{feff}{\r\n \"é\": 1,\r\n}",
            "line 3, column 1: expected a key in double quotes, found '}'",
        ),
        ("{\"é\" 1}", "line 1, column 6: expected `:`, found '1'"),
        (
            "[\"int\" \"long\"]",
            "line 1, column 8: expected `,` or `]`, found '\"'",
        ),
        (
            "\"int\" x",
            "line 1, column 7: expected the end of the text, found 'x'",
        ),
        (
            "\"int\n",
            "line 1, column 5: expected the string's closing quote, found '\\n'",
        ),
        (
            "\n  /* open",
            "line 2, column 3: this comment is never closed",
        ),
        ("[1.]", "line 1, column 4: expected a digit, found ']'"),
    ];
    for (text, expected) in cases {
        assert_eq!(
            get_compile_error(text),
            format!("invalid JSON at {expected}")
        );
    }
}

#[test]
fn invalid_schema_error_has_field_and_cause() {
    let duplicate_definition =
        r#"[{"type":"fixed","name":"F","size":1},{"type":"fixed","name":"F","size":2}]"#;
    let cases = [
        (
            r#""Money""#,
            r#"Order.x: unknown type "Money": nothing defines shop.Money or Money"#,
        ),
        (
            r#""array""#,
            r#"Order.x: "array" is not a type by itself; write {"type": "array", ...}"#,
        ),
        (
            "7",
            "Order.x: a type must be a name, an object or a list of types",
        ),
        (r#"{"type":"map"}"#, r#"Order.x: "values" is missing"#),
        (
            r#"["null",["int"]]"#,
            "Order.x: a union cannot hold another union",
        ),
        (
            r#"{"type":"enum"}"#,
            r#"Order.x: this enum needs a "name" that is a string"#,
        ),
        (
            r#"{"type":"enum","name":"E","symbols":[1]}"#,
            r#"E: an enum needs "symbols", a list of strings"#,
        ),
        (
            r#"{"type":"fixed","name":"F","size":-1}"#,
            r#"F: a fixed needs a "size" from 0 to 2147483647"#,
        ),
        (
            r#"{"type":"record","name":"R"}"#,
            r#"R: a record needs a list of "fields""#,
        ),
        (
            duplicate_definition,
            "shop.F is defined twice, in different ways",
        ),
    ];
    for (ty, expected) in cases {
        assert_eq!(
            get_compile_error(&build_record_schema("shop.Order", &[("x", ty)])),
            expected
        );
    }
}

#[test]
fn error_in_reference_includes_reference_name() {
    let unknown = build_record_schema("A", &[("b", r#""B""#)]);
    for (text, cause) in [
        ("{", "invalid JSON at line 1"),
        (&unknown, "A.b: unknown type"),
    ] {
        let error = try_compile(r#""A""#, &[("a.avsc", text)])
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!("in reference a.avsc: {cause}")),
            "{error}"
        );
    }
}

#[test]
fn earlier_definition_takes_precedence_over_forward_reference() {
    let null_namespace_type = r#"{"type":"fixed","name":"F","namespace":"","size":1}"#;
    let same_namespace_type = r#"{"type":"fixed","name":"F","size":2}"#;
    let forward_type = r#"{"type":"fixed","name":"G","size":4}"#;
    let fields = [
        ("a", null_namespace_type),
        ("b", r#""F""#),
        ("c", r#""G""#),
        ("d", same_namespace_type),
        ("e", forward_type),
    ];
    let schema = compile_schema(&build_record_schema("n.R", &fields));
    assert!(
        schema
            .validate(&[0; 1 + 1 + 4 + 2 + 4], &ValidationOptions::default())
            .is_ok()
    );
}

#[test]
fn record_names_are_those_of_the_top_level() {
    let order = build_record_schema("shop.Order", &[("item", &build_record_schema("Item", &[]))]);
    assert_eq!(compile_schema(&order).record_names(), ["shop.Order"]);
    let union = try_compile(r#"["null","shop.Item","shop.Order"]"#, &[("order", &order)]).unwrap();
    assert_eq!(union.record_names(), ["shop.Item", "shop.Order"]);
    assert!(
        compile_schema(&build_array_schema(&order))
            .record_names()
            .is_empty()
    );
}

#[test]
fn equivalent_schema_texts_have_same_types() {
    let item = build_record_schema("shop.Item", &[("next", r#"["null","shop.Item"]"#)]);
    let dotted = build_record_schema("shop.Order", &[("id", r#""string""#), ("item", &item)]);
    let inherited = r#"{"name": "Order", "namespace": "shop", "type": "record", "doc": "x", "fields": [
        {"name": "id", "type": {"type": "string", "avro.java.string": "String"}, "order": "ignore"},
        {"name": "item", "type": "Item", "aliases": ["thing"]}]}"#;
    let references = [
        ("unused", &*build_record_schema("Unused", &[])),
        ("item", &item),
    ];
    let referring = try_compile(inherited, &references).unwrap();
    assert!(referring.has_same_types(&compile_schema(&dotted)));
    assert!(compile_schema(&dotted).has_same_types(&referring));
}

#[test]
fn any_difference_in_meaning_changes_the_types() {
    let (int, long) = (r#""int""#, r#""long""#);
    let texts = [
        int,
        long,
        r#"{"type":"int","logicalType":"date"}"#,
        r#"{"type":"long","logicalType":"timestamp-millis"}"#,
        r#"{"type":"long","logicalType":"timestamp-micros"}"#,
        r#"{"type":"long","logicalType":"local-timestamp-micros"}"#,
        r#"{"type":"bytes","logicalType":"decimal","precision":9}"#,
        r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#,
        r#"{"type":"fixed","name":"R","size":4}"#,
        r#"{"type":"fixed","name":"R","size":5}"#,
        r#"{"type":"fixed","name":"R","size":5,"logicalType":"decimal","precision":9}"#,
        r#"{"type":"enum","name":"R","symbols":["A","B"]}"#,
        r#"{"type":"enum","name":"R","symbols":["B","A"]}"#,
        r#"["null","int"]"#,
        r#"["int","null"]"#,
        r#"["int"]"#,
        &build_array_schema(int),
        &build_array_schema(long),
        &build_map_schema(int),
        &build_record_schema("R", &[]),
        &build_record_schema("n.R", &[]),
        &build_record_schema("R", &[("a", int)]),
        &build_record_schema("R", &[("b", int)]),
        &build_record_schema("R", &[("a", long)]),
    ];
    for a in texts {
        for b in texts {
            assert_eq!(
                compile_schema(a).has_same_types(&compile_schema(b)),
                a == b,
                "{a} and {b}"
            );
        }
    }
}

#[test]
fn outline_lists_defined_and_unresolved_names() {
    let fields = [
        ("a", r#""Money""#),
        ("b", r#"["null","Money","geo.Place"]"#),
        ("c", r#""Later""#),
        (
            "d",
            &build_record_schema("Later", &[("order", r#""Order""#)]),
        ),
    ];
    let outline = super::parse_outline(&build_record_schema("shop.Order", &fields)).unwrap();
    assert_eq!(outline.defined_names, ["shop.Order", "shop.Later"]);
    assert_eq!(
        outline.unresolved_names,
        [vec!["shop.Money", "Money"], vec!["geo.Place"]]
    );
}
