//! Agreement with apache-avro on generated schemas and payloads.

use apache_avro::reader::datum::GenericDatumReader;
use proptest::collection::vec;
use proptest::prelude::*;
use schemagate::schema::{ValidationError, ValidationOptions, canonicalize_json};

use super::compile_schema;
use super::strategies::{AvroType, generate_mutation, generate_types};

/// Payloads that schemagate deliberately rejects although apache-avro reads them, as pairs of a
/// reason and the suffix of the error message.
const DELIBERATE_REJECTIONS: [(&str, &str); 8] = [
    (
        "Java reads at most five bytes of an int, padding included",
        "an int does not fit in 32 bits",
    ),
    ("likewise for an index", "index does not fit in 32 bits"),
    (
        "likewise for a time",
        "a time of day does not fit in 32 bits",
    ),
    (
        "apache-avro drops the bits of a tenth byte",
        "does not fit in 64 bits",
    ),
    (
        "a reader that skips the field trusts the size",
        "stated size does not match its items",
    ),
    (
        "Java's conversion wants the hyphens",
        "8-4-4-4-12 hex digits",
    ),
    ("Java's conversion throws", "just before 24:00"),
    ("they exhaust consumers", "that take no bytes"),
];

fn is_deliberate_rejection(error: &ValidationError) -> bool {
    DELIBERATE_REJECTIONS
        .iter()
        .any(|(_, suffix)| error.message.ends_with(suffix))
}

/// apache-avro ignores trailing bytes, so this function checks for them.
fn decode_with_apache_avro(reader: &GenericDatumReader, mut payload: &[u8]) -> Result<(), String> {
    reader
        .read_value(&mut payload)
        .map_err(|error| error.to_string())?;
    if payload.is_empty() {
        Ok(())
    } else {
        Err("trailing bytes".into())
    }
}

fn parse_with_apache_avro(text: &str) -> apache_avro::Schema {
    // By default it stops at ten nodes of a linked list, and would allocate 512 MB for a corrupt
    // length.
    apache_avro::util::max_decode_recursion_depth(100);
    apache_avro::util::max_allocation_bytes(32 << 20);
    apache_avro::Schema::parse_str(text).unwrap()
}

fn generate_type_and_payloads() -> impl Strategy<Value = (AvroType, Vec<Vec<u8>>)> {
    generate_types().prop_flat_map(|ty| (Just(ty.clone()), vec(ty.generate_payloads(), 4)))
}

proptest! {
    #![proptest_config(crate::support::build_proptest_config(256))]

    #[test]
    fn generated_payloads_pass_both_validators((ty, payloads) in generate_type_and_payloads()) {
        let (schema, apache_schema) = (compile_schema(&ty.to_schema_text()), parse_with_apache_avro(&ty.to_schema_text()));
        let reader = GenericDatumReader::builder(&apache_schema).build().unwrap();
        for payload in payloads {
            prop_assert_eq!(decode_with_apache_avro(&reader, &payload), Ok(()));
            let result = schema.validate(&payload, &ValidationOptions::default());
            prop_assert!(result.is_ok(), "{result:?}");
        }
    }

    #[test]
    fn mutated_payloads_have_same_result_as_apache_avro(
        (ty, payloads) in generate_type_and_payloads(),
        mutations in vec(generate_mutation(), 40),
    ) {
        let (schema, apache_schema) = (compile_schema(&ty.to_schema_text()), parse_with_apache_avro(&ty.to_schema_text()));
        let reader = GenericDatumReader::builder(&apache_schema).build().unwrap();
        for payload in payloads.iter().flat_map(|original| mutations.iter().map(|mutation| mutation.apply_to(original))) {
            let results = (schema.validate(&payload, &ValidationOptions::default()), decode_with_apache_avro(&reader, &payload));
            let results_agree = match &results {
                (Ok(()), Ok(())) | (Err(_), Err(_)) => true,
                (Err(error), Ok(())) => is_deliberate_rejection(error),
                (Ok(()), Err(_)) => false,
            };
            prop_assert!(results_agree, "{results:?} for {} in {}", hex::encode(&payload), ty.to_schema_text());
        }
    }

    #[test]
    fn no_proper_prefix_of_a_payload_passes((ty, payloads) in generate_type_and_payloads()) {
        let (schema, payload) = (compile_schema(&ty.to_schema_text()), &payloads[0]);
        for length in 0..payload.len() {
            prop_assert!(schema.validate(&payload[..length], &ValidationOptions::default()).is_err());
        }
    }

    #[test]
    fn schema_reserialized_by_apache_avro_has_same_types(ty in generate_types()) {
        let reserialized = serde_json::to_string(&parse_with_apache_avro(&ty.to_schema_text())).unwrap();
        prop_assert!(compile_schema(&reserialized).has_same_types(&compile_schema(&ty.to_schema_text())), "{reserialized}");
    }

    #[test]
    fn mutated_json_parses_like_serde_json(ty in generate_types(), mutations in vec(generate_mutation(), 20)) {
        let parse_value = |text: &str| serde_json::from_str::<serde_json::Value>(text).ok();
        for mutation in mutations {
            let text = String::from_utf8_lossy(&mutation.apply_to(ty.to_schema_text().as_bytes())).into_owned();
            // Comments are the only difference from serde_json that a mutation can produce.
            if !text.contains("//") {
                let canonical = canonicalize_json(&text).ok();
                prop_assert_eq!(canonical.as_deref().map(parse_value), parse_value(&text).map(Some), "{}", text);
            }
        }
    }
}
