//! Tests of which message Confluent's message indexes and Glue's message index select.

use schemagate::schema::{RootType, Schema, SchemaFormat, ValidationOptions};

use super::{
    compile_proto2, compile_proto3, encode_delimited_field, encode_varint_field, try_compile,
};
use crate::support::schema;
use crate::support::schema::load_message_descriptor;

const NO_MESSAGE_ERROR: &str = "message: the message indexes select no message of the schema";

/// Returns the name of the message that `indexes` select when they precede `body`, or the error
/// text.
fn describe_selected_message(schema: &Schema, indexes: &[u8], body: &[u8]) -> String {
    match schema.read_message_indexes(&[indexes, body].concat()) {
        Ok((root, remaining_bytes)) => {
            assert_eq!(remaining_bytes, body);
            schema.get_root_message_name(root).unwrap().into()
        }
        Err(error) => error.to_string(),
    }
}

fn compile_schema_with_map() -> Schema {
    compile_proto3(
        "message A {
            map<string, string> tags = 1;
            message B { string text = 1; }
            message C { int32 number = 1; }
        }",
    )
}

#[test]
fn indexes_count_messages_in_the_order_of_declaration() {
    let schema = compile_proto3(
        "package p; enum E { X = 0; } message Z {}
        message A { enum F { Y = 0; } message N { message M { bool on = 1; } } }",
    );
    assert_eq!(schema.record_names(), ["p.Z", "p.A", "p.A.N", "p.A.N.M"]);
    let cases: [(&[u8], _); 7] = [
        (&[0], "p.Z"),
        (&[2, 0], "p.Z"),
        (&[2, 2], "p.A"),
        (&[4, 2, 0], "p.A.N"),
        (&[6, 2, 0, 0], "p.A.N.M"),
        (&[2, 4], NO_MESSAGE_ERROR),
        (&[0xfe, 0xff, 0xff, 0xff, 0x07, 0, 0], NO_MESSAGE_ERROR),
    ];
    for (indexes, expected) in cases {
        assert_eq!(
            describe_selected_message(&schema, indexes, b"body"),
            expected
        );
    }
    let (root, _) = schema.read_message_indexes(&[6, 2, 0, 0]).unwrap();
    assert_eq!(
        load_message_descriptor(&schema, root).unwrap().full_name(),
        "p.A.N.M"
    );
    assert!(
        schema
            .validate_as(
                root,
                &encode_varint_field(1, 1),
                &ValidationOptions::default()
            )
            .is_ok()
    );
    assert!(
        schema
            .validate(&encode_varint_field(1, 1), &ValidationOptions::default())
            .is_err()
    );
}

#[test]
fn negative_or_truncated_indexes_are_rejected() {
    for indexes in [&[][..], &[1], &[2, 1], &[2], &[4, 0], &[0x80], &[0x80; 12]] {
        let expected_error = "message: the message indexes are missing or malformed";
        assert_eq!(
            describe_selected_message(&compile_schema_with_map(), indexes, &[]),
            expected_error,
            "{indexes:?}"
        );
    }
}

#[test]
fn text_schema_uses_java_numbering_without_map_entries_and_groups() {
    assert_eq!(
        describe_selected_message(&compile_schema_with_map(), &[4, 0, 0], &[]),
        "A.B"
    );
    assert_eq!(
        describe_selected_message(&compile_schema_with_map(), &[4, 0, 2], &[]),
        "A.C"
    );
    let group_schema = compile_proto2("message A { optional group G = 1 {} message B {} }");
    assert_eq!(
        describe_selected_message(&group_schema, &[4, 0, 0], &[]),
        "A.B"
    );
}

#[test]
fn python_numbering_applies_when_only_it_is_valid() {
    assert_eq!(
        describe_selected_message(&compile_schema_with_map(), &[4, 0, 4], &[]),
        "A.C"
    );
    assert_eq!(
        describe_selected_message(
            &compile_schema_with_map(),
            &[4, 0, 2],
            &encode_delimited_field(1, b"x")
        ),
        "A.B"
    );
    assert_eq!(
        describe_selected_message(
            &compile_schema_with_map(),
            &[4, 0, 2],
            &encode_varint_field(1, 1)
        ),
        "A.C"
    );
    assert_eq!(
        describe_selected_message(&compile_schema_with_map(), &[4, 0, 2], b"\xff"),
        "A.C"
    );
}

#[test]
fn explicit_map_entry_occupies_an_index() {
    let explicit_schema = compile_proto3(
        "message A {
            repeated TagsEntry tags = 1;
            message TagsEntry { option map_entry = true; string key = 1; string value = 2; }
            message B { string text = 1; }
            message C { int32 number = 1; }
        }",
    );
    let serialized = try_compile(
        &compile_schema_with_map().to_base64_descriptor().unwrap(),
        &[],
    )
    .unwrap();
    for schema in [explicit_schema, serialized] {
        assert!(schema.has_same_types(&compile_schema_with_map()));
        assert_eq!(
            describe_selected_message(&schema, &[4, 0, 0], &[]),
            NO_MESSAGE_ERROR
        );
        assert_eq!(describe_selected_message(&schema, &[4, 0, 2], &[]), "A.B");
    }
}

#[test]
fn file_that_only_reexports_another_is_indexed_through_it() {
    let references = [("inner.proto", "message First {} message Second {}")];
    let public = try_compile(r#"import public "inner.proto";"#, &references).unwrap();
    assert_eq!(describe_selected_message(&public, &[2, 2], &[]), "Second");
    let private = try_compile(r#"import "inner.proto";"#, &references).unwrap();
    assert_eq!(
        describe_selected_message(&private, &[0], &[]),
        NO_MESSAGE_ERROR
    );
    assert!(
        private
            .validate(&[], &ValidationOptions::default())
            .is_err()
    );
}

#[test]
fn glue_index_orders_all_messages_by_full_name() {
    let schema = compile_proto3("message Z {} message A { map<int32, int32> m = 1; message N {} }");
    let get_name = |bytes: &[u8]| {
        schema.get_root_message_name(schema.read_sorted_message_index(bytes).ok()?.0)
    };
    let names = [0, 1, 2, 3, 4, 0x80].map(|index| get_name(&[index]));
    assert_eq!(names, [Some("A"), None, Some("A.N"), Some("Z"), None, None]);
    assert_eq!(
        schema.read_sorted_message_index(&[3, 9]).unwrap(),
        (RootType::default(), &[9][..])
    );
}

#[test]
fn other_formats_have_no_indexes() {
    for (format, text) in [(SchemaFormat::Avro, r#""int""#), (SchemaFormat::Json, "{}")] {
        let schema = schema::try_compile(format, text, &[]).unwrap();
        let expected = (RootType::default(), &[2, 2][..]);
        assert_eq!(schema.format(), format);
        assert_eq!(schema.read_message_indexes(&[2, 2]).unwrap(), expected);
        assert_eq!(schema.read_sorted_message_index(&[2, 2]).unwrap(), expected);
        assert!(
            schema.get_root_message_name(RootType::default()).is_none()
                && schema.to_base64_descriptor().is_none()
        );
    }
}
