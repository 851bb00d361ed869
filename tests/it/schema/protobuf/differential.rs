//! Differential tests of the validator against prost-reflect, on generated schemas, messages and
//! corrupted copies.

use std::collections::BTreeMap;

use prost_reflect::{Cardinality, DynamicMessage, Kind, MessageDescriptor};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemagate::schema::{RootType, Schema, ValidationOptions};

use super::{
    build_varint, compile_proto2, compile_proto3, encode_delimited_field, encode_field,
    encode_group,
};
use crate::support::schema::{build_options_with_leniency, load_message_descriptor, mutate_bytes};

/// Errors for payloads that prost-reflect decodes. In each case some parser loses data or decodes
/// it differently.
const KNOWN_DIFFERENCES: [&str; 6] = [
    // Parsers truncate these to the field's type.
    "does not fit in 32 bits",
    "a bool must be 0 or 1",
    // prost-reflect has no closed enums and no required fields.
    "is not a value of",
    "a required field is missing",
    // Parsers keep the last member.
    "holds only one field",
    // prost-reflect ignores the wire type of a map entry.
    "expected a map entry",
];

const TYPES: [&str; 18] = [
    "double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32",
    "fixed64", "sfixed32", "sfixed64", "bool", "string", "bytes", "E", "M0", "M1",
];

fn generate_schema(rng: &mut StdRng) -> Schema {
    let is_proto2 = rng.random();
    let mut text = String::from("enum E { A = 0; B = 1; C = -7; D = 300; }");
    for message_index in 0..2 {
        text += &format!("message M{message_index} {{");
        let mut field_number = 0;
        for _ in 0..rng.random_range(1..12) {
            field_number += [2, 2, 2, 9, 1000][rng.random_range(0..5)];
            let field_type = TYPES[rng.random_range(0..TYPES.len())];
            text += &match rng.random_range(0..8) {
                0 | 1 => format!("repeated {field_type} f{field_number} = {field_number};"),
                2 => format!("map<string, {field_type}> f{field_number} = {field_number};"),
                3 => format!(
                    "oneof o{field_number} {{ {field_type} f{field_number} = {field_number}; string g{field_number} = {}; }}",
                    field_number + 1
                ),
                4 if is_proto2 && !field_type.starts_with('M') => {
                    format!("required {field_type} f{field_number} = {field_number};")
                }
                5 if is_proto2 => format!(
                    "repeated group G{field_number} = {field_number} {{ optional {field_type} f = 1; }}"
                ),
                _ => format!("optional {field_type} f{field_number} = {field_number};"),
            };
        }
        text += "}";
    }
    if is_proto2 {
        compile_proto2(&text)
    } else {
        compile_proto3(&text)
    }
}

fn generate_message(rng: &mut StdRng, descriptor: &MessageDescriptor, depth: u32) -> Vec<u8> {
    let mut parts: Vec<Vec<u8>> = Vec::new();
    let mut last_oneof = None;
    for field in descriptor.fields() {
        let count = match field.cardinality() {
            _ if descriptor.is_map_entry() => 1,
            Cardinality::Required => 1,
            _ if depth > 2
                || field.containing_oneof().is_some() && field.containing_oneof() == last_oneof =>
            {
                0
            }
            Cardinality::Repeated => rng.random_range(0..4),
            Cardinality::Optional => rng.random_range(0..2),
        };
        if count > 0 {
            last_oneof = field.containing_oneof();
        }
        let values: Vec<_> = (0..count)
            .map(|_| generate_value(rng, &field.kind(), depth))
            .collect();
        let number = field.number();
        if field.is_list()
            && values.first().is_some_and(|(wire_type, _)| *wire_type != 2)
            && rng.random()
        {
            let packed: Vec<_> = values.into_iter().flat_map(|(_, bytes)| bytes).collect();
            parts.push(encode_delimited_field(number, &packed));
            continue;
        }
        for (wire_type, bytes) in values {
            let part = match wire_type {
                2 if field.is_group() => encode_group(number, &bytes),
                2 => encode_delimited_field(number, &bytes),
                _ => encode_field(number, wire_type, &bytes),
            };
            parts.insert(rng.random_range(0..=parts.len()), part);
        }
    }
    parts.concat()
}

/// Returns the wire type and the encoded value, without a length prefix.
fn generate_value(rng: &mut StdRng, kind: &Kind, depth: u32) -> (u32, Vec<u8>) {
    let bits = rng.random::<u64>() >> rng.random_range(0..64);
    match kind {
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => (1, bits.to_le_bytes().into()),
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => (5, (bits as u32).to_le_bytes().into()),
        Kind::Int64 | Kind::Uint64 | Kind::Sint64 => (0, build_varint(bits)),
        Kind::Int32 => (0, build_varint(bits as i32 as u64)),
        Kind::Uint32 | Kind::Sint32 => (0, build_varint((bits as u32).into())),
        Kind::Bool => (0, build_varint(bits & 1)),
        Kind::Enum(_) => (
            0,
            build_varint([0_i64, 1, -7, 300][bits as usize % 4] as u64),
        ),
        Kind::String => (
            2,
            ["a", "é", "text ", "🎉"][rng.random_range(0..4)]
                .repeat(bits as usize % 10)
                .into(),
        ),
        Kind::Bytes => (2, (0..bits % 9).map(|_| rng.random()).collect()),
        Kind::Message(descriptor) => (2, generate_message(rng, descriptor, depth + 1)),
    }
}

#[test]
fn validator_matches_prost_reflect_except_for_known_differences() {
    let lenient_options = build_options_with_leniency(|leniency| leniency.unknown_fields = true);
    let mut outcomes = BTreeMap::<_, usize>::new();
    for seed in 0..100 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let schema = generate_schema(rng);
        let descriptor = load_message_descriptor(&schema, RootType::default()).unwrap();
        let is_decodable = |body: &[u8]| DynamicMessage::decode(descriptor.clone(), body).is_ok();
        for _ in 0..20 {
            let valid_body = generate_message(rng, &descriptor, 0);
            assert!(is_decodable(&valid_body), "seed {seed}: {valid_body:02x?}");
            schema
                .validate(&valid_body, &ValidationOptions::default())
                .unwrap();
            for _ in 0..20 {
                let mut body = valid_body.clone();
                mutate_bytes(
                    rng,
                    &mut body,
                    &[0, 1, 2, 0x10, 0x12, 0x13, 0x14, 0x80, 0xff],
                );
                let outcome = match (
                    schema.validate(&body, &lenient_options),
                    is_decodable(&body),
                ) {
                    (Ok(()), true) => "both accept",
                    (Err(_), false) => "both reject",
                    (Ok(()), false) => panic!("seed {seed}: only we accept {body:02x?}"),
                    (Err(error), true) => {
                        let known_difference = KNOWN_DIFFERENCES
                            .into_iter()
                            .find(|difference| error.message.contains(difference));
                        known_difference
                            .unwrap_or_else(|| panic!("seed {seed}: {error}: {body:02x?}"))
                    }
                };
                *outcomes.entry(outcome).or_default() += 1;
            }
        }
    }
    assert_eq!(
        outcomes.len(),
        2 + KNOWN_DIFFERENCES.len(),
        "a listed difference never showed: {outcomes:?}"
    );
    let (accepted_count, rejected_count) = (outcomes["both accept"], outcomes["both reject"]);
    assert!(
        accepted_count > 5000 && rejected_count > 5000 && accepted_count + rejected_count > 36_000,
        "{outcomes:?}"
    );
}
