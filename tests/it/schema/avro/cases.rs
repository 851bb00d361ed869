//! Edge-case schemas and payloads, with expected results from the behaviour of Java, fastavro and
//! avsc.

use schemagate::schema::{Schema, ValidationOptions, canonicalize_json};
use serde::Deserialize;

use super::{build_record_schema, compile_schema, try_compile};

#[derive(Deserialize)]
struct AvroTestCase {
    name: String,
    schema: String,
    #[serde(default)]
    references: Vec<CaseSchemaReference>,
    hex: String,
    valid: Option<bool>,
}

#[derive(Deserialize)]
struct CaseSchemaReference {
    name: String,
    schema: String,
}

impl AvroTestCase {
    fn compile_with_references(&self, text: &str) -> Schema {
        let references = self
            .references
            .iter()
            .map(|reference| (reference.name.as_str(), reference.schema.as_str()));
        try_compile(text, &references.collect::<Vec<_>>())
            .unwrap_or_else(|error| panic!("{}: {error}", self.name))
    }

    fn decode_payload(&self) -> Vec<u8> {
        hex::decode(&self.hex).unwrap()
    }
}

fn parse_cases(lines: &str) -> Vec<AvroTestCase> {
    let cases: Vec<_> = lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(cases.len() > 100);
    cases
}

fn load_schema_cases() -> Vec<AvroTestCase> {
    parse_cases(include_str!("../../../cases/avro-schemas.jsonl"))
}

fn load_payload_cases() -> Vec<AvroTestCase> {
    parse_cases(include_str!("../../../cases/avro-payloads.jsonl"))
}

#[test]
fn every_schema_case_compiles_and_accepts_its_payload() {
    for case in load_schema_cases() {
        let result = case
            .compile_with_references(&case.schema)
            .validate(&case.decode_payload(), &ValidationOptions::default());
        assert!(result.is_ok(), "{}: {result:?}", case.name);
    }
}

#[test]
fn every_schema_case_keeps_its_types_in_canonical_form() {
    for case in load_schema_cases() {
        let canonical = canonicalize_json(&case.schema).unwrap();
        assert_eq!(
            canonicalize_json(&canonical).unwrap(),
            canonical,
            "{}",
            case.name
        );
        let has_same_types = case
            .compile_with_references(&canonical)
            .has_same_types(&case.compile_with_references(&case.schema));
        assert!(has_same_types, "{}", case.name);
    }
}

#[test]
fn outline_has_unresolved_names_only_if_schema_requires_references() {
    for case in load_schema_cases() {
        let unresolved_names = super::parse_outline(&case.schema).unwrap().unresolved_names;
        assert_eq!(
            unresolved_names.is_empty(),
            try_compile(&case.schema, &[]).is_ok(),
            "{}",
            case.name
        );
    }
}

#[test]
fn every_payload_case_has_expected_result() {
    for case in load_payload_cases() {
        let result = compile_schema(&case.schema)
            .validate(&case.decode_payload(), &ValidationOptions::default());
        assert_eq!(
            Some(result.is_ok()),
            case.valid,
            "{}: {result:?}",
            case.name
        );
        if let Err(error) = result {
            assert_eq!(
                error.exceeds_limit,
                case.name.starts_with("limit-"),
                "{}: {error}",
                case.name
            );
        }
    }
}

/// The fast path differs near the ends of a payload and inside a nullable union.
#[test]
fn valid_payload_cases_pass_as_optional_fields_at_any_offset() {
    for case in load_payload_cases()
        .iter()
        .filter(|case| case.valid == Some(true))
    {
        let (ty, index) = match case.schema.as_str() {
            union if union.starts_with('[') => (union.to_owned(), vec![]),
            schema => (format!(r#"["null",{schema}]"#), vec![2]),
        };
        for (leading_bytes, trailing_bytes) in [(0, 0), (0, 7), (0, 40), (9, 0), (40, 3), (40, 40)]
        {
            let build_padding =
                |name, size| format!(r#"{{"type":"fixed","name":"{name}","size":{size}}}"#);
            let fields = [
                ("a", &*build_padding("Before", leading_bytes)),
                ("b", &ty),
                ("c", &build_padding("After", trailing_bytes)),
            ];
            let body = [
                vec![0xff; leading_bytes],
                index.clone(),
                case.decode_payload(),
                vec![0xff; trailing_bytes],
            ]
            .concat();
            let result = compile_schema(&build_record_schema("Outer", &fields))
                .validate(&body, &ValidationOptions::default());
            assert!(
                result.is_ok(),
                "{} at {leading_bytes}: {result:?}",
                case.name
            );
        }
    }
}

#[test]
fn valid_records_allocate_nothing() {
    let cases = load_schema_cases().into_iter().chain(load_payload_cases());
    for case in cases.filter(|case| case.valid != Some(false)) {
        let (schema, payload) = (
            case.compile_with_references(&case.schema),
            case.decode_payload(),
        );
        let allocations = allocation_counter::measure(|| {
            assert!(
                schema
                    .validate(&payload, &ValidationOptions::default())
                    .is_ok()
            );
        });
        assert_eq!(allocations.count_total, 0, "{}", case.name);
    }
}

#[test]
fn allocation_counter_detects_error_allocation() {
    let schema = compile_schema(r#""int""#);
    let allocations = allocation_counter::measure(|| {
        assert!(schema.validate(&[], &ValidationOptions::default()).is_err());
    });
    assert!(allocations.count_total > 0);
}
