//! Fuzzes the payload validators. The input is one byte each for the format, the schema and the
//! options, then a payload.

use std::sync::LazyLock;

use prost_reflect::DynamicMessage;
use schemagate::schema::{Leniency, RootType, Schema, SchemaFormat, ValidationOptions};

use super::samples::{self, SchemaSample};
use super::select_item;
use crate::support::schema::load_message_descriptor;

static SAMPLES: LazyLock<[Vec<SchemaSample>; 3]> =
    LazyLock::new(|| SchemaFormat::ALL.map(samples::build_all_samples));

pub(super) static SCHEMAS: LazyLock<[Vec<Schema>; 3]> = LazyLock::new(|| {
    let compile_all =
        |samples: &Vec<SchemaSample>| samples.iter().map(SchemaSample::compile).collect();
    SAMPLES.each_ref().map(compile_all)
});

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&[format, schema, option_bits], body) = input.split_first_chunk()?;
    let schemas = select_item(&*SCHEMAS, format);
    fuzz_payload(select_item(schemas, schema), option_bits, body)
}

/// Decodes the leniency flags and a small depth limit from `option_bits`.
pub(super) fn decode_validation_options(option_bits: u8) -> ValidationOptions {
    let is_set = |bit_index: u8| option_bits >> bit_index & 1 == 1;
    ValidationOptions {
        leniency: Leniency {
            trailing_bytes: is_set(0),
            invalid_utf8: is_set(1),
            logical_values: is_set(2),
            unknown_fields: is_set(3),
            formats: is_set(4),
            // No format has both this and `unknown_fields`.
            duplicate_keys: is_set(3),
        },
        max_depth: usize::from(option_bits >> 5) + 1,
    }
}

/// Validates `body` with the default options, and with those in `option_bits`.
pub(super) fn fuzz_payload(schema: &Schema, option_bits: u8, body: &[u8]) -> Option<()> {
    let options = decode_validation_options(option_bits);
    let roots = [
        schema.read_message_indexes(body),
        schema.read_sorted_message_index(body),
    ];
    for (root, rest) in roots.into_iter().flatten() {
        if root != RootType::default() {
            assert!(schema.get_root_message_name(root).is_some());
            _ = schema.validate_as(root, rest, &options);
        }
    }

    let lenient_result = schema.validate(body, &options);
    schema.validate(body, &ValidationOptions::default()).ok()?;
    // A small depth limit also disables Avro's fast program, so this compares it with the exact
    // one. If `format` is not validated, a `not` or a `oneOf` can reject more payloads.
    if let (Err(error), false) = (lenient_result, options.leniency.formats) {
        assert!(
            error.exceeds_limit,
            "only the stricter options accept: {error}"
        );
    }
    assert_reference_library_decodes(schema, body);
    Some(())
}

/// Avro is compared with Java in the differential tests instead.
fn assert_reference_library_decodes(schema: &Schema, body: &[u8]) {
    let error = match schema.format() {
        SchemaFormat::Avro => None,
        SchemaFormat::Json => {
            (serde_json::from_slice::<serde_json::Value>(body).err()).map(|error| error.to_string())
        }
        SchemaFormat::Protobuf => (load_message_descriptor(schema, RootType::default()))
            .and_then(|message| DynamicMessage::decode(message, body).err())
            .map(|error| error.to_string()),
    };
    // Both libraries have a lower depth limit than the proxy. prost-reflect ignores the feature that
    // makes a message a group, and serde_json reads no integer beyond the range of a double.
    if let Some(error) = error {
        let mut digit_runs = body.split(|byte| !byte.is_ascii_digit());
        let has_long_integer = digit_runs.any(|digits| digits.len() > f64::MAX_10_EXP as usize);
        assert!(
            error.contains("recursion limit")
                || error.contains("StartGroup")
                || has_long_integer && error.contains("out of range"),
            "only schemagate accepts: {error}"
        );
    }
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let seeds = (0..).zip(&*SAMPLES).flat_map(|(format, samples)| {
        let samples = (0..).zip(samples);
        samples.map(move |(schema, sample)| [&[format, schema, 0], &sample.payload[..]].concat())
    });
    // These options allow duplicate keys, and changing one byte produces one.
    let similar_keys = [
        &[1, 1, 0xe8][..],
        br#"{"a":[{"b":1,"c":{}}],"c":2,"\u0062":[3]}"#,
    ]
    .concat();
    seeds.chain([similar_keys]).collect()
}
