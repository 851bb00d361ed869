//! Tests of editions 2023 and 2024: how features are inherited, and what each does to a payload.

use schemagate::schema::Schema;

use super::{
    assert_validation_results, compile_proto2, encode_delimited_field, encode_group,
    encode_varint_field, try_compile,
};
use crate::support::schema::{build_options_with_leniency, describe_validation};

/// The descriptor that protoc 35 generates for [`FEATURES_PROTO`] in edition 2023.
const FEATURES_PROTOC_DESCRIPTOR: &str = "\
    CgdmLnByb3RvItgCCgFNEiAKCWRlbGltaXRlZBgBIAEoCzICLk5SCWRlbGltaXRlZBIlCghwcmVmaXhlZBgCIAEoCzIC\
    Lk5CBaoBAigBUghwcmVmaXhlZBIwCgdlbnRyaWVzGAMgAygLMg8uTS5FbnRyaWVzRW50cnlCBaoBAiACUgdlbnRyaWVz\
    Eh8KBmNsb3NlZBgEIAEoDjIHLkNsb3NlZFIGY2xvc2VkEiAKBG9wZW4YBSABKA4yBS5PcGVuQgWqAQIIAlIEb3BlbhIh\
    CghleHBhbmRlZBgGIAMoBUIFqgECGAJSCGV4cGFuZGVkEh4KCnVudmVyaWZpZWQYByABKAlSCnVudmVyaWZpZWQaTAoM\
    RW50cmllc0VudHJ5EhcKA2tleRgBIAEoCUIFqgECIAJSA2tleRIfCgV2YWx1ZRgCIAEoCzICLk5CBaoBAiACUgV2YWx1\
    ZToCOAEqBAhkEGUiGgoBThIVCgJpZBgBIAEoBUIFqgECCANSAmlkKhEKBkNsb3NlZBIHCgNPTkUQASoWCgRPcGVuEggK\
    BFpFUk8QABoEOgIQATocCgVleHRyYRICLk0YZCABKAsyAi5OUgVleHRyYUIJkgMGEAIgAygCYghlZGl0aW9uc3DoBw==";

const FEATURES_PROTO: &str = r#"
    option features = { enum_type: CLOSED utf8_validation: NONE };
    option features.message_encoding = DELIMITED;
    message M {
        N delimited = 1;
        N prefixed = 2 [features.message_encoding = LENGTH_PREFIXED];
        map<string, N> entries = 3 [features.utf8_validation = VERIFY];
        Closed closed = 4;
        Open open = 5 [features.field_presence = IMPLICIT];
        repeated int32 expanded = 6 [features.repeated_field_encoding = EXPANDED];
        string unverified = 7;
        extensions 100;
    }
    message N { int32 id = 1 [features.field_presence = LEGACY_REQUIRED]; }
    enum Closed { ONE = 1; }
    enum Open { option features.enum_type = OPEN; ZERO = 0; }
    extend M { N extra = 100; }"#;

/// Returns the schema in both editions, each from its text and from its descriptor.
fn compile_edition_variants(declarations: &str) -> Vec<Schema> {
    let schemas = ["2023", "2024"].into_iter().flat_map(|edition| {
        let schema = try_compile(&format!("edition = '{edition}'; {declarations}"), &[]).unwrap();
        [
            try_compile(&schema.to_base64_descriptor().unwrap(), &[]).unwrap(),
            schema,
        ]
    });
    schemas.collect()
}

fn allows_invalid_utf8(schema: &Schema, body: &[u8]) -> bool {
    let options = build_options_with_leniency(|leniency| leniency.invalid_utf8 = true);
    describe_validation(schema, body, &options) == "ok"
}

#[test]
fn declarations_inherit_and_override_features() {
    let protoc_schema = try_compile(FEATURES_PROTOC_DESCRIPTOR, &[]).unwrap();
    let id = encode_varint_field(1, 7);
    for schema in compile_edition_variants(FEATURES_PROTO) {
        assert!(schema.has_same_types(&protoc_schema));
        assert_validation_results(
            &schema,
            [
                (encode_group(1, &id), "ok"),
                (
                    encode_delimited_field(1, &id),
                    "M.delimited: expected a group, found a length-delimited value",
                ),
                (
                    encode_group(1, &[]),
                    "M.delimited.id: a required field is missing",
                ),
                (encode_delimited_field(2, &id), "ok"),
                (
                    encode_group(2, &id),
                    "M.prefixed: expected a message, found a group",
                ),
                (
                    encode_delimited_field(3, &encode_delimited_field(2, &id)),
                    "ok",
                ),
                (encode_varint_field(4, 1), "ok"),
                (
                    encode_varint_field(4, 2),
                    "M.closed: the number is not a value of Closed",
                ),
                (encode_varint_field(5, 2), "ok"),
                (
                    [
                        encode_varint_field(6, 1),
                        encode_delimited_field(6, &[1, 2]),
                    ]
                    .concat(),
                    "ok",
                ),
                (
                    encode_delimited_field(7, b"\xff"),
                    "M.unverified: a string is not valid UTF-8",
                ),
                (encode_group(100, &id), "ok"),
            ],
        );
        assert!(allows_invalid_utf8(
            &schema,
            &encode_delimited_field(7, b"\xff")
        ));
        let entry = [
            encode_delimited_field(1, b"\xff"),
            encode_delimited_field(2, &id),
        ]
        .concat();
        assert!(!allows_invalid_utf8(
            &schema,
            &encode_delimited_field(3, &entry)
        ));
    }
}

#[test]
fn defaults_are_open_enums_verified_strings_and_lengths() {
    for schema in
        compile_edition_variants("message M { E e = 1; string s = 2; M m = 3; } enum E { A = 0; }")
    {
        assert_validation_results(
            &schema,
            [
                (encode_varint_field(1, 9), "ok"),
                (encode_delimited_field(3, &[]), "ok"),
            ],
        );
        assert!(!allows_invalid_utf8(
            &schema,
            &encode_delimited_field(2, b"\xff")
        ));
    }
}

#[test]
fn features_of_a_message_or_oneof_apply_only_within_it() {
    let declarations = "message M {
        oneof choice { option features.message_encoding = DELIMITED; N grouped = 1; }
        N plain = 2;
        message N { option features.enum_type = CLOSED; enum E { A = 0; } E e = 1; F f = 2; }
        enum F { B = 0; }
    }";
    for schema in compile_edition_variants(declarations) {
        assert_validation_results(
            &schema,
            [
                (encode_group(1, &encode_varint_field(2, 9)), "ok"),
                (
                    encode_delimited_field(2, &encode_varint_field(1, 9)),
                    "M.plain.e: the number is not a value of E",
                ),
            ],
        );
    }
}

#[test]
fn java_and_cpp_features_make_a_field_stricter() {
    let declarations = r#"
        import "google/protobuf/java_features.proto";
        import "google/protobuf/cpp_features.proto";
        option features.utf8_validation = NONE;
        message M {
            E java = 1 [features.(pb.java).legacy_closed_enum = true];
            E cpp = 2 [features = { [pb.cpp] { legacy_closed_enum: true } }];
            string s = 3 [features.(pb.java).utf8_validation = VERIFY];
        }
        enum E { A = 0; }"#;
    for schema in compile_edition_variants(declarations) {
        assert_validation_results(
            &schema,
            [
                (
                    encode_varint_field(1, 9),
                    "M.java: the number is not a value of E",
                ),
                (
                    encode_varint_field(2, 9),
                    "M.cpp: the number is not a value of E",
                ),
            ],
        );
        assert!(!allows_invalid_utf8(
            &schema,
            &encode_delimited_field(3, b"\xff")
        ));
    }
    let proto2_schema = compile_proto2(
        "option java_string_check_utf8 = true; message M { optional string s = 1; }",
    );
    assert!(!allows_invalid_utf8(
        &proto2_schema,
        &encode_delimited_field(1, b"\xff")
    ));
}

#[test]
fn edition_2024_has_visibility_and_option_imports() {
    let text = r#"edition = "2024"; import option "options.proto";
        export message M { local enum E { A = 0; } local message N {} E e = 1; reserved old; }"#;
    assert_eq!(try_compile(text, &[]).unwrap().record_names(), ["M", "M.N"]);
}
