//! JSON Schemas and Protobuf schemas that Confluent's registry accepts, with the results of its Java
//! or Python consumer.

use schemagate::schema::{SchemaFormat, ValidationOptions};
use serde::Deserialize;

use crate::support::schema::try_compile;

#[derive(Deserialize)]
struct SchemaTestCase {
    name: String,
    format: String,
    schema: String,
    references: Vec<CaseSchemaReference>,
    payload_hex: String,
    expected: String,
}

#[derive(Deserialize)]
struct CaseSchemaReference {
    name: String,
    schema: String,
}

impl SchemaTestCase {
    /// Returns the error if the result is not the expected one.
    fn find_mismatch(&self, format: SchemaFormat) -> Option<String> {
        let references = self.references.iter();
        let references: Vec<_> = references
            .map(|reference| (&*reference.name, &*reference.schema))
            .collect();
        let schema = match try_compile(format, &self.schema, &references) {
            Ok(schema) => schema,
            Err(error) => return Some(error.to_string()),
        };
        let payload = hex::decode(&self.payload_hex).unwrap();
        match (
            schema.validate(&payload, &ValidationOptions::default()),
            &*self.expected,
        ) {
            (Ok(()), "valid") => None,
            (Err(error), "invalid") if !error.exceeds_limit => None,
            (result, expected) => Some(format!("expected {expected}, found {result:?}")),
        }
    }
}

fn run_cases(format: SchemaFormat) {
    let lines = include_str!("../../cases/json-protobuf-schemas.jsonl").lines();
    let cases = lines.map(|line| serde_json::from_str::<SchemaTestCase>(line).unwrap());
    let cases: Vec<_> = cases
        .filter(|case| case.format.eq_ignore_ascii_case(format.schema_type()))
        .collect();
    assert!(cases.len() > 10);
    let mismatches: Vec<_> = (cases.iter())
        .filter_map(|case| Some(format!("{}: {}", case.name, case.find_mismatch(format)?)))
        .collect();
    assert!(mismatches.is_empty(), "{mismatches:#?}");
}

#[test]
fn every_json_case_has_its_expected_result() {
    run_cases(SchemaFormat::Json);
}

#[test]
fn every_protobuf_case_has_its_expected_result() {
    run_cases(SchemaFormat::Protobuf);
}
