//! Tests of schemas that registries accept and protoc rejects, and of rarely used syntax.

use schemagate::schema::{RootType, SchemaFormat, ValidationOptions, canonicalize_schema};

use super::{
    assert_validation_results, compile_proto2, compile_proto3, encode_delimited_field,
    encode_varint_field, try_compile,
};
use crate::support::schema::{describe_validation, load_message_descriptor};

/// Asserts that `text` and its canonical form compile, and that field 1 of their first message is
/// an `int32` named `a`.
#[track_caller]
fn assert_compiles(text: &str) {
    let canonical_text = canonicalize_schema(SchemaFormat::Protobuf, text).unwrap();
    let schema = try_compile(text, &[]).expect(text);
    for other_form in [canonical_text, schema.to_base64_descriptor().unwrap()] {
        assert!(
            try_compile(&other_form, &[])
                .expect(text)
                .has_same_types(&schema),
            "{text}"
        );
    }
    assert_validation_results(
        &schema,
        [
            (encode_varint_field(1, 1), "ok"),
            (
                encode_delimited_field(1, b""),
                "M.a: expected an int32, found a length-delimited value",
            ),
        ],
    );
}

#[test]
fn lint_rules_within_a_message_are_ignored() {
    for declarations in [
        "int32 A = 2; int32 a_ = 3; int32 _a = 4; int32 a_b = 5; int32 aB = 6; int32 ab = 7;",
        r#"int32 b = 2 [json_name = "x"]; int32 c = 3 [json_name = "x"];"#,
        "oneof a { int32 b = 2; } oneof empty {} optional int32 c = 3; int32 _c = 4;",
        "enum E { a = 5; M = 5; a = -1; } enum F { a = 0; F_A = 1; } enum G {} E e = 2; G g = 3;",
        "enum E { option allow_alias = true; X = 0; reserved 0, -5 to -1, 9 to max; reserved 'X'; }",
        "enum E { option = 0; reserved = 1; message = 2; }",
        "reserved 1, 1 to 5, 3 to 2, 100 to max; reserved 'a', 'a', 'not a name'; reserved b, c;",
        "extensions 1 to 10, 5 [declaration = { number: 5 }, verification = UNVERIFIED];",
        "int32 b = 19000; int32 c = 536870911; int32 d = 0x10; int32 e = 09;",
        "int32 b = 2 [packed = true, lazy = true, ctype = CORD, jstype = JS_STRING];",
        "int32 b = 2 [deprecated = 7, deprecated = 'x', unknown = 1, (un.known).a.(b) = -inf];",
        "int32 b = 2 [default = x]; repeated int32 c = 3 [default = 1]; M m = 4 [default = 1];",
        "map<string, M> id = 2; map<string, M> Id = 3; map<int32, int32> a_b = 4; map<bool, M> aB = 5;",
        "message Entry { option map_entry = true; int32 only = 3; } repeated Entry entries = 2;",
        "message option { message Kind {} } option.Kind b = 2; message group {} group c = 3;",
        "message map { enum E { X = 0; } } map.E b = 2; message local {} local message = 3;",
        "message inner {} optional group lower_case = 2 { int32 x = 1; }; ;",
        "extend Undefined { int32 b = 1; } extend M { int32 c = 1; int32 d = 2; string e = 2; }",
    ] {
        for header in ["", "syntax = 'proto3';", "edition = '2023';"] {
            assert_compiles(&format!(
                "{header} message M {{ int32 a = 1; {declarations} }}"
            ));
        }
    }
}

#[test]
fn lint_rules_of_a_file_are_ignored() {
    for declarations in [
        "package my-db.shop-2.3rd--x; message N { .my-db.shop-2.3rd--x.M m = 1; }",
        "package 10.0.0.1.inventory; message N { inventory.M m = 1; }",
        "import 'missing.proto'; import public '../x.proto'; import weak '/abs.proto';",
        "import 'google/type/date.proto'; import './google//type/date.proto';",
        "option java_package = 'a'; option java_package = 5; option optimize_for = FAST;",
        "option (a) = { b: [1, -2, { c: 'x' 'y' },], [d.e]: 1.5e+3; f < g: H > [x.io/y.Z] {} };",
        "option (a) = [1, 2]; option (.b).c-d = '\0\\d\\400\\x\\ud800';",
        "service M { rpc M (stream Undefined) returns (stream) { option (a) = 1; } rpc M (M) returns (M); }",
        "enum First { X = 1; } enum Second { X = 1; M = 2; }",
    ] {
        assert_compiles(&format!(
            "syntax = 'proto3'; message M {{ int32 a = 1; }} {declarations}"
        ));
    }
    try_compile("option (a) = 'two\nlines'; message M {}", &[]).unwrap();
}

#[test]
fn bytes_default_without_quotes_equals_the_quoted_one() {
    let compile_with_default = |default| {
        compile_proto2(&format!(
            "message M {{ optional bytes b = 1 [default = {default}, deprecated = true]; }}"
        ))
    };
    for (printed, quoted) in [
        ("raw", "'raw'"),
        ("", "''"),
        ("0x1F", "'0x1F'"),
        ("a-1.b/c=", "'a-1.b/c='"),
        (r"\000\377a", r"'\0\xff' 'a'"),
    ] {
        let schema = compile_with_default(printed);
        assert!(
            schema.has_same_types(&compile_with_default(quoted)),
            "{printed}"
        );
        assert!(
            !schema.has_same_types(&compile_with_default("other")),
            "{printed}"
        );
    }
}

#[test]
fn defaults_are_serialized_as_protobuf_libraries_read_them() {
    use prost_reflect::Value;
    let schema = compile_proto2(
        r#"message M {
            optional sint32 a = 1 [default = -0x10]; optional uint64 b = 2 [default = 017];
            optional string c = 3 [default = "\u00e9\ud83d\ude00\U0001F600\101\n"];
            optional bytes d = 4 [default = "\0\\\"é"]; optional double e = 5 [default = -inf];
        }"#,
    );
    let descriptor = load_message_descriptor(&schema, RootType::default()).unwrap();
    let defaults: Vec<_> = descriptor
        .fields()
        .map(|field| field.default_value())
        .collect();
    let expected = [
        Value::I32(-16),
        Value::U64(15),
        Value::String("é😀😀A\n".into()),
        Value::Bytes("\0\\\"é".into()),
        Value::F64(f64::NEG_INFINITY),
    ];
    assert_eq!(defaults, expected);
}

#[test]
fn map_entry_does_not_shadow_a_declared_type() {
    let entry = "message ItemEntry { bool on = 1; }";
    let fields = "map<string, ItemEntry> item = 1; ItemEntry last = 2;";
    for text in [
        format!("message M {{ {fields} }} {entry}"),
        format!("message M {{ {fields} {entry} }}"),
    ] {
        assert_validation_results(
            &compile_proto3(&text),
            [
                (
                    encode_delimited_field(
                        1,
                        &encode_delimited_field(2, &encode_varint_field(1, 1)),
                    ),
                    "ok",
                ),
                (
                    encode_delimited_field(2, &encode_varint_field(1, 2)),
                    "M.last.on: a bool must be 0 or 1",
                ),
            ],
        );
    }
}

#[test]
fn name_resolves_to_the_innermost_visible_type() {
    let references = [
        (
            "hidden.proto",
            "package a.b; message T { optional string s = 1; }",
        ),
        (
            "outer.proto",
            "package a; import 'hidden.proto'; message T { optional bool on = 1; }",
        ),
        ("./all.proto", "import public 'outer.proto';"),
    ];
    // The fields `T` and `a`, and the message `M.a`, must not end the search.
    let text = "package a.b; import 'all.proto';
        message M { optional T T = 1; optional a.T other = 2; message a {} }";
    let schema = try_compile(text, &references).unwrap();
    assert_validation_results(
        &schema,
        [
            (encode_delimited_field(1, &encode_varint_field(1, 1)), "ok"),
            (
                encode_delimited_field(2, &encode_varint_field(1, 2)),
                "M.other.on: a bool must be 0 or 1",
            ),
        ],
    );
}

#[test]
fn map_equals_the_entry_that_java_builds_from_text() {
    for (syntax, label) in [("proto2", "optional"), ("proto3", "")] {
        let compile = |body: &str| {
            try_compile(
                &format!("syntax = '{syntax}'; package p; message M {{ {body} }}"),
                &[],
            )
            .unwrap()
        };
        let compile_entry = |value_type| {
            compile(&format!(
                "repeated mEntry m = 1; message mEntry {{
                    option map_entry = true; {label} string key = 1; {label} {value_type} value = 2;
                }}"
            ))
        };
        let declared = compile("map<string, M> m = 1;");
        assert!(declared.has_same_types(&compile_entry("M")));
        assert!(!declared.has_same_types(&compile_entry("bytes")));
    }
}

#[test]
fn descriptor_without_padding_or_with_a_missing_import_compiles() {
    // The dependency `x`, and the message `M` with the field `int32 a = 1`, which has no label.
    let schema = try_compile("GgF4IgwKAU0SBwoBYRgBKAU", &[]).unwrap();
    assert_eq!(
        describe_validation(
            &schema,
            encode_delimited_field(1, b""),
            &ValidationOptions::default()
        ),
        "M.a: expected an int32, found a length-delimited value"
    );
}

#[test]
fn schema_with_an_ambiguous_encoding_is_rejected() {
    for (declarations, expected) in [
        (
            "int32 a = 1; string b = 1;",
            "M has two fields with the number 1",
        ),
        (
            "int32 a = 0;",
            "M.a: the number 0 is not from 1 to 536870911",
        ),
        (
            "int32 a = 536870912;",
            "M.a: the number 536870912 is not from 1 to 536870911",
        ),
        ("message N {} enum N { X = 0; }", "M.N is defined twice"),
        (
            "required int32 a = 1;",
            "proto3 has no required fields; remove `required`, or use proto2",
        ),
        (
            "oneof o { repeated int32 a = 1; }",
            "a field of a oneof cannot have a label or be a map",
        ),
        (
            "bytes a = 1 [default = x; int32 b = 2 [];",
            "expected `,`, found \";\"",
        ),
        (
            "enum E { X = 2147483648; }",
            "expected a 32-bit integer, found \"2147483648\"",
        ),
        ("# note\n", "a comment starts with `//` or `/*`"),
    ] {
        let text = format!("syntax = 'proto3'; message M {{ {declarations} }}");
        let error = try_compile(&text, &[]).unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
    }
}
