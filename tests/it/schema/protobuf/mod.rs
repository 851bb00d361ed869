//! Tests of Protobuf schemas and payloads, through the public interface.

mod differential;
mod directory;
mod editions;
mod grammar;
mod message_indexes;
mod payloads;
mod schemas;

use prost::encoding::encode_varint;
use schemagate::schema::{Schema, SchemaCompileError, SchemaFormat, ValidationOptions};

use crate::support::schema;

fn try_compile(text: &str, references: &[(&str, &str)]) -> Result<Schema, SchemaCompileError> {
    schema::try_compile(SchemaFormat::Protobuf, text, references)
}

fn compile_proto2(body: &str) -> Schema {
    try_compile(&format!(r#"syntax = "proto2"; {body}"#), &[]).unwrap()
}

fn compile_proto3(body: &str) -> Schema {
    try_compile(&format!(r#"syntax = "proto3"; {body}"#), &[]).unwrap()
}

/// Asserts the result of each payload under the default options: `ok` or the error message.
#[track_caller]
fn assert_validation_results<const N: usize>(schema: &Schema, cases: [(Vec<u8>, &str); N]) {
    for (body, expected) in cases {
        let actual = schema::describe_validation(schema, &body, &ValidationOptions::default());
        assert_eq!(actual, expected, "{body:02x?}");
    }
}

fn build_varint(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_varint(value, &mut bytes);
    bytes
}

fn encode_field(number: u32, wire_type: u32, value: &[u8]) -> Vec<u8> {
    [&build_varint((number << 3 | wire_type).into()), value].concat()
}

fn encode_varint_field(number: u32, value: i64) -> Vec<u8> {
    encode_field(number, 0, &build_varint(value as u64))
}

fn encode_delimited_field(number: u32, value: &[u8]) -> Vec<u8> {
    encode_field(
        number,
        2,
        &[&build_varint(value.len() as u64), value].concat(),
    )
}

fn encode_group(number: u32, fields: &[u8]) -> Vec<u8> {
    [
        encode_field(number, 3, fields),
        encode_field(number, 4, &[]),
    ]
    .concat()
}
