//! Tests of JSON Schemas and payloads, through the public interface.

mod differential;
mod formats;
mod leniency;
mod limits;
mod numbers;
mod patterns;
mod payloads;
mod schemas;

use schemagate::schema::{Schema, SchemaCompileError, SchemaFormat, ValidationOptions};
use serde_json::Value;

use crate::support::schema;
use crate::support::schema::describe_validation;

const DRAFT_4: &str = "http://json-schema.org/draft-04/schema#";
const DRAFT_6: &str = "http://json-schema.org/draft-06/schema#";
const DRAFT_7: &str = "http://json-schema.org/draft-07/schema#";
const DRAFT_2020: &str = "https://json-schema.org/draft/2020-12/schema";

fn try_compile(text: &str, references: &[(&str, &str)]) -> Result<Schema, SchemaCompileError> {
    schema::try_compile(SchemaFormat::Json, text, references)
}

fn compile_schema(schema: Value) -> Schema {
    try_compile(&schema.to_string(), &[]).unwrap()
}

fn get_compile_error(schema: Value) -> String {
    try_compile(&schema.to_string(), &[])
        .unwrap_err()
        .to_string()
}

#[track_caller]
fn assert_validation_results(schema: &Schema, cases: &[(&str, &str)]) {
    for (body, expected) in cases {
        assert_eq!(
            describe_validation(schema, body, &ValidationOptions::default()),
            *expected,
            "{body:.200}"
        );
    }
}

/// Asserts that `schema` accepts each of `valid`, and rejects each of `invalid` as a violation.
#[track_caller]
fn assert_verdicts(schema: impl ToString, valid: &[&str], invalid: &[&str]) {
    assert_verdicts_with_references(schema, &[], valid, invalid);
}

#[track_caller]
fn assert_verdicts_with_references(
    schema: impl ToString,
    references: &[(&str, &str)],
    valid: &[&str],
    invalid: &[&str],
) {
    let text = schema.to_string();
    let schema = try_compile(&text, references).expect(&text);
    for body in valid.iter().chain(invalid) {
        let result = describe_validation(&schema, body, &ValidationOptions::default());
        assert!(
            (result == "ok") == valid.contains(body) && !result.starts_with("limit"),
            "{text:.300} on {body:.200}: {result}"
        );
    }
}
