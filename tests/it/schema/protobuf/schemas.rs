//! Tests of schema compilation: imports, errors, equivalence, outlines and the canonical form.

use rand::SeedableRng;
use rand::rngs::StdRng;
use schemagate::schema::{
    RootType, SchemaFormat, ValidationOptions, canonicalize_schema, parse_schema_outline,
};

use super::{
    assert_validation_results, compile_proto3, encode_delimited_field, encode_varint_field,
    try_compile,
};
use crate::support::schema::{
    describe_validation, load_message_descriptor, mutate_bytes, run_on_2_mib_stack,
};

const ORDER: &str = r#"syntax = "proto2";
package shop;
import "google/protobuf/timestamp.proto";
option java_package = "com.example";
message Order {
  required string order_id = 1;
  optional double rate = 2 [default = 1e3];
  map<string, Kind> kinds = 3;
  oneof when { google.protobuf.Timestamp at = 4; bool never = 5; }
  repeated int32 sizes = 6 [packed = true];
  optional float share = 7 [default = 0.10];
  optional bytes mark = 8 [default = "\xff'a"];
  enum Kind { A = 0; B = 1; }
}
message Other {}
"#;

/// The descriptor that protoc generates for [`ORDER`], as Python's serializer registers it.
const ORDER_PROTOC_DESCRIPTOR: &str = "\
    CgtvcmRlci5wcm90bxIEc2hvcBofZ29vZ2xlL3Byb3RvYnVmL3RpbWVzdGFtcC5wcm90byKrAgoFT3JkZXISEAoIb3Jk\
    ZXJfaWQYASACKAkSEgoEcmF0ZRgCIAEoAToEMTAwMBIlCgVraW5kcxgDIAMoCzIWLnNob3AuT3JkZXIuS2luZHNFbnRy\
    eRIoCgJhdBgEIAEoCzIaLmdvb2dsZS5wcm90b2J1Zi5UaW1lc3RhbXBIABIPCgVuZXZlchgFIAEoCEgAEhEKBXNpemVz\
    GAYgAygFQgIQARISCgVzaGFyZRgHIAEoAjoDMC4xEhUKBG1hcmsYCCABKAw6B1wzNzdcJ2EaPgoKS2luZHNFbnRyeRIL\
    CgNrZXkYASABKAkSHwoFdmFsdWUYAiABKA4yEC5zaG9wLk9yZGVyLktpbmQ6AjgBIhQKBEtpbmQSBQoBQRAAEgUKAUIQ\
    AUIGCgR3aGVuIgcKBU90aGVyQg0KC2NvbS5leGFtcGxl";

fn get_compile_error(text: &str, references: &[(&str, &str)]) -> String {
    try_compile(text, references).unwrap_err().to_string()
}

#[test]
fn descriptor_from_protoc_has_the_same_types_as_its_text() {
    let text_schema = try_compile(ORDER, &[]).unwrap();
    for descriptor in [
        ORDER_PROTOC_DESCRIPTOR,
        &text_schema.to_base64_descriptor().unwrap(),
    ] {
        let schema = try_compile(descriptor, &[]).unwrap();
        assert!(schema.has_same_types(&text_schema));
        assert_eq!(
            describe_validation(&schema, [], &ValidationOptions::default()),
            "Order.order_id: a required field is missing"
        );
    }
}

#[test]
fn type_equality_ignores_options() {
    let original = try_compile(ORDER, &[]).unwrap();
    let changes = [
        ("com.example", "org.example", true),
        ("1e3", "1000", true),
        (
            "google.protobuf.Timestamp",
            ".google.protobuf.Timestamp",
            true,
        ),
        ("1e3", "1e4", false),
        ("package shop", "package store", false),
        ("order_id", "id", false),
        ("required", "optional", false),
        ("never = 5", "never = 9", false),
        ("int32", "sint32", false),
        ("B = 1", "B = 2", false),
        ("oneof when", "oneof then", false),
        ("message Other {}", "", false),
    ];
    for (from, to, is_same) in changes {
        let changed = try_compile(&ORDER.replace(from, to), &[]).unwrap();
        assert_eq!(changed.has_same_types(&original), is_same, "{from} to {to}");
    }
    assert!(
        !compile_proto3("message A {} message B {}")
            .has_same_types(&compile_proto3("message B {} message A {}"))
    );
}

#[test]
fn references_are_found_by_import_path_as_text_or_base64() {
    let main = r#"syntax = "proto3"; import "a/item.proto"; message Cart { Item item = 1; }"#;
    let item = r#"syntax = "proto3"; message Item { string sku = 1; }"#;
    let serialized = try_compile(item, &[])
        .unwrap()
        .to_base64_descriptor()
        .unwrap();
    let compile_with_item = |item: &str| try_compile(main, &[("a/item.proto", item)]).unwrap();
    assert!(compile_with_item(item).has_same_types(&compile_with_item(&serialized)));
    assert!(
        !compile_with_item(item)
            .has_same_types(&compile_with_item(&item.replace("string", "bytes")))
    );
    assert_eq!(
        describe_validation(
            &compile_with_item(&serialized),
            encode_delimited_field(1, &encode_varint_field(1, 1)),
            &ValidationOptions::default()
        ),
        "Cart.item.sku: expected a string, found a varint"
    );
}

#[test]
fn every_built_in_import_needs_no_reference() {
    let directories = [
        (
            "google/protobuf",
            "any api descriptor duration empty field_mask source_context struct timestamp type wrappers compiler/plugin",
        ),
        (
            "google/type",
            "calendar_period color date datetime dayofweek decimal expr fraction interval latlng money month phone_number postal_address quaternion timeofday",
        ),
        ("confluent", "meta type/decimal type/variant types/decimal"),
    ];
    let mut text = String::new();
    for (directory, names) in directories {
        text.extend(
            names
                .split(' ')
                .map(|name| format!(r#"import "{directory}/{name}.proto";"#)),
        );
    }
    text += "message M { google.type.Money price = 1; confluent.type.Decimal rate = 2; }";
    assert!(
        parse_schema_outline(
            SchemaFormat::Protobuf,
            &format!(r#"syntax = "proto3"; {text}"#)
        )
        .unwrap()
        .unresolved_names
        .is_empty()
    );
    let cases = [
        (
            [
                encode_delimited_field(1, &encode_varint_field(2, 5)),
                encode_delimited_field(2, &encode_varint_field(3, -2)),
            ]
            .concat(),
            "ok",
        ),
        (
            encode_delimited_field(1, &encode_varint_field(1, 5)),
            "M.price.currency_code: expected a string, found a varint",
        ),
    ];
    let schema = compile_proto3(&text);
    for (body, expected) in cases {
        assert_eq!(
            describe_validation(&schema, body, &ValidationOptions::default()),
            expected
        );
    }
}

#[test]
fn glue_and_feature_imports_are_built_in_unless_a_reference_replaces_them() {
    let text = r#"syntax = "proto3";
        import "metadata/metadata.proto"; import "additionalTypes/decimal.proto";
        import "google/type/localized_text.proto"; import "wire/extensions.proto";
        import "google/protobuf/cpp_features.proto"; import "google/protobuf/go_features.proto";
        import "google/protobuf/java_features.proto"; import "google/protobuf/descriptor.proto";
        message M {
            additionalTypes.Decimal price = 1 [(metadata.metadata_key) = "k", (wire.since) = "1"];
            google.type.LocalizedText title = 2;
            google.protobuf.FileDescriptorProto file = 3;
            pb.CppFeatures cpp = 4; pb.GoFeatures go = 5; pb.JavaFeatures java = 6;
        }"#;
    let schema = try_compile(text, &[]).unwrap();
    let scale = encode_delimited_field(1, &encode_varint_field(4, 2));
    assert_validation_results(
        &schema,
        [
            (scale.clone(), "ok"),
            (
                encode_delimited_field(2, &encode_varint_field(2, 1)),
                "M.title.language_code: expected a string, found a varint",
            ),
            (
                encode_delimited_field(3, &encode_varint_field(14, 1001)),
                "ok",
            ),
        ],
    );
    let descriptor = load_message_descriptor(&schema, RootType::default()).unwrap();
    assert_eq!(
        descriptor
            .get_field(1)
            .unwrap()
            .options()
            .extensions()
            .count(),
        2
    );

    let own_decimal = "package additionalTypes; message Decimal { optional string text = 4; }";
    assert_validation_results(
        &try_compile(text, &[("additionalTypes/decimal.proto", own_decimal)]).unwrap(),
        [(scale, "M.price.text: expected a string, found a varint")],
    );
    // A directory that has these files must keep referencing them, or its ids would change.
    let outline = parse_schema_outline(SchemaFormat::Protobuf, text).unwrap();
    assert_eq!(outline.unresolved_names.len(), 7);
}

#[test]
fn custom_options_survive_serializing_and_unresolved_ones_are_dropped() {
    let tagged_schema = compile_proto3(
        r#"import "confluent/meta.proto";
        message M { string ssn = 1 [(confluent.field_meta) = { tags: ["PII"], params: [{key: "a", value: "b"}] }]; }"#,
    );
    let recompiled = try_compile(&tagged_schema.to_base64_descriptor().unwrap(), &[]).unwrap();
    let field = load_message_descriptor(&recompiled, RootType::default())
        .unwrap()
        .get_field(1)
        .unwrap();
    assert_eq!(field.options().extensions().count(), 1);
    let unresolved =
        compile_proto3("message M { option (a.b) = 1; string ssn = 1 [(c).d = true]; }");
    assert!(unresolved.has_same_types(&tagged_schema));
}

#[test]
fn compile_errors_name_location_and_cause() {
    assert!(
        get_compile_error("// note\nmessage M {\n  optional int32 = 1;\n}", &[])
            .starts_with("line 3, column 18: expected")
    );
    assert_eq!(
        get_compile_error("message M {\n  optional N n = 1;\n}", &[]),
        "M.n: the type N is not defined in this file or its imports"
    );
    assert_eq!(
        get_compile_error("message M {} /* ", &[]),
        "line 1, column 14: this comment is never closed"
    );
    assert_eq!(
        get_compile_error(r#"import "x.proto"; message M { optional X x = 1; }"#, &[]),
        "M.x: the type X is not defined, and the import x.proto is neither a reference nor built in"
    );
    assert_eq!(
        get_compile_error("AAAA", &[]),
        "neither .proto text nor a Base64 FileDescriptorProto"
    );
    assert_eq!(
        get_compile_error(r#"edition = "2099";"#, &[]),
        r#"the syntax or edition "2099" is not supported; use proto2, proto3, 2023 or 2024"#
    );
    assert_eq!(
        get_compile_error(
            r#"import "a";"#,
            &[("a", "message A { optional B b = 1; }")]
        ),
        "in reference a: A.b: the type B is not defined in this file or its imports"
    );
    let cycle = [("a", r#"import "b";"#), ("b", r#"import "a";"#)];
    assert_eq!(
        get_compile_error(r#"import "a";"#, &cycle),
        "in reference b: a imports itself"
    );
}

#[test]
fn deep_nesting_is_rejected_without_stack_overflow() {
    run_on_2_mib_stack(|| {
        for (prefix, opening) in [
            ("", "message M {"),
            ("message M {", "optional group G = 1 {"),
            ("option (o) = ", "{ a "),
            ("option (o) = ", "{ a: [ < b "),
            ("option (o) = ", "["),
            ("option (o)", ".a"),
        ] {
            assert!(
                get_compile_error(&format!("{prefix}{}", opening.repeat(20_000)), &[])
                    .contains("nested more than 100 levels")
            );
        }
        let chain: Vec<_> = (0..5000)
            .map(|n| (format!("f{n}"), format!(r#"import "f{}";"#, n + 1)))
            .collect();
        let chain: Vec<_> = chain
            .iter()
            .map(|(name, text)| (&**name, &**text))
            .collect();
        assert!(
            get_compile_error(r#"import "f0";"#, &chain)
                .ends_with("imports are nested more than 100 deep")
        );
        let messages: Vec<_> = (0..5000)
            .map(|n| format!("message M{n} {{ M{} next = 1; }}", (n + 1) % 5000))
            .collect();
        assert_eq!(
            compile_proto3(&messages.concat()).record_names().len(),
            5000
        );
    });
}

#[test]
fn corrupted_descriptors_never_crash_the_compiler() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let original = BASE64_STANDARD.decode(ORDER_PROTOC_DESCRIPTOR).unwrap();
    let mut rng = StdRng::seed_from_u64(1);
    let mut compiled_count = 0;
    for _ in 0..1500 {
        let mut bytes = original.clone();
        mutate_bytes(&mut rng, &mut bytes, &[0, 1, 2, 3, 10, 11, 14]);
        match try_compile(&BASE64_STANDARD.encode(&bytes), &[]) {
            Ok(schema) => {
                compiled_count += usize::from(
                    schema
                        .validate(&[0], &ValidationOptions::default())
                        .is_err(),
                )
            }
            Err(error) => assert!(
                !error.to_string().contains("compiler panicked"),
                "{bytes:02x?}"
            ),
        }
    }
    assert!(compiled_count > 50, "{compiled_count}");
}

#[test]
fn canonical_form_is_pinned() {
    let text = "\u{feff}// head\r\nsyntax='proto2';/* a /* b */\tmessage\u{c}A_1{\r\n optional .p . B b=0x1F\
                [default=-1.5e+3,(o)=\"x \\\" // y\"];optional float c=2[default=.5];}é//";
    assert_eq!(
        canonicalize_schema(SchemaFormat::Protobuf, text).unwrap(),
        r#"syntax = 'proto2' ; message A_1 { optional . p . B b = 0x1F [ default = - 1.5e+3 , ( o ) = "x \" // y" ] ; optional float c = 2 [ default = .5 ] ; } é"#
    );
    assert_eq!(
        canonicalize_schema(SchemaFormat::Protobuf, "\u{feff} CgF4+/==\r\n").unwrap(),
        "CgF4+/=="
    );
    assert_eq!(
        canonicalize_schema(SchemaFormat::Protobuf, "//abc").unwrap(),
        ""
    );
}

#[test]
fn whitespace_and_comments_do_not_change_the_schema() {
    let formatted_text = format!(
        "\u{feff}/* see a/*.proto */{}",
        ORDER.replace('\n', " // é\r\n")
    );
    let canonical_text = canonicalize_schema(SchemaFormat::Protobuf, ORDER).unwrap();
    assert_eq!(
        canonicalize_schema(SchemaFormat::Protobuf, &formatted_text).unwrap(),
        canonical_text
    );
    for text in [formatted_text, canonical_text] {
        assert_eq!(
            try_compile(&text, &[]).unwrap().to_base64_descriptor(),
            try_compile(ORDER, &[]).unwrap().to_base64_descriptor()
        );
    }
}

#[test]
fn outline_lists_imports_that_are_not_built_in() {
    let text = r#"import "a/b.proto"; import "google/type/date.proto"; import public "google/api/c.proto";"#;
    let schema_outline = parse_schema_outline(SchemaFormat::Protobuf, text).unwrap();
    assert!(schema_outline.defined_names.is_empty());
    assert_eq!(
        schema_outline.unresolved_names,
        [["a/b.proto"], ["google/api/c.proto"]]
    );
}

#[test]
fn long_name_with_many_children_is_rejected() {
    let messages: Vec<_> = (0..1000).map(|n| format!("message M{n} {{}}")).collect();
    let texts = [
        format!(
            "message {} {{ {} }}",
            "A".repeat(100_000),
            messages.concat()
        ),
        format!("package {}a;", "a.".repeat(100_000)),
        format!(
            "package {}a; {}",
            "a.".repeat(2000),
            "option (o) = 1;".repeat(90_000)
        ),
    ];
    for text in texts {
        assert!(
            get_compile_error(&text, &[])
                .starts_with("the full names of the schema's parts add up")
        );
    }
}

#[test]
fn descriptor_with_unknown_syntax_is_rejected() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let descriptor = BASE64_STANDARD.encode(b"\x0a\x01a\x62\x06proto4");
    let error = try_compile(&descriptor, &[]).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"the syntax or edition "proto4" is not supported; use proto2, proto3, 2023 or 2024"#
    );
}
