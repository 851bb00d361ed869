//! Fuzzes the bulk validation of Avro payloads. The input is one byte each for the schema and the
//! options, then payloads, each with a one-byte length prefix.

use std::sync::LazyLock;

use schemagate::schema::{Schema, SchemaFormat};

use super::samples::{self, SchemaSample};
use super::{payloads, select_item};
use crate::support::schema::are_valid_in_bulk;

static SAMPLES: LazyLock<Vec<SchemaSample>> =
    LazyLock::new(|| samples::build_all_samples(SchemaFormat::Avro));
static SCHEMAS: LazyLock<Vec<Schema>> =
    LazyLock::new(|| SAMPLES.iter().map(SchemaSample::compile).collect());

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    let (&[schema, option_bits], mut rest) = input.split_first_chunk()?;
    let (schema, options) = (
        select_item(&SCHEMAS, schema),
        payloads::decode_validation_options(option_bits),
    );
    let mut bodies = Vec::new();
    while let Some((&len, after_length)) = rest.split_first() {
        let body;
        (body, rest) = after_length.split_at(after_length.len().min(len.into()));
        bodies.push(body.to_vec());
    }
    let (mut valid, invalid): (Vec<_>, Vec<_>) =
        (bodies.into_iter()).partition(|body| schema.validate(body, &options).is_ok());
    assert!(are_valid_in_bulk(schema, &valid, &options));
    for body in invalid.iter().take(4) {
        valid.insert(0, body.clone());
        assert!(!are_valid_in_bulk(schema, &valid, &options));
        valid.remove(0);
    }
    invalid.is_empty().then_some(())
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    const MAX_DEPTH_BITS: u8 = 0xe0;
    let seeds = (0..).zip(&*SAMPLES).filter_map(|(schema, sample)| {
        let len = u8::try_from(sample.payload.len()).ok()?;
        let bodies = [&[len], &sample.payload[..]].concat().repeat(4);
        Some([vec![schema, MAX_DEPTH_BITS], bodies].concat())
    });
    seeds.collect()
}
