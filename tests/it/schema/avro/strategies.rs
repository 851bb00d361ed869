//! Proptest strategies for random schemas, valid payloads, and mutations of those payloads.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::encode_varint;

#[derive(Clone, Debug)]
pub(crate) enum AvroType {
    /// A primitive's name, and an optional logical type.
    Primitive(&'static str, Option<&'static str>),
    Enum(i64),
    Fixed(usize),
    Array(Box<AvroType>),
    Map(Box<AvroType>),
    Union(Vec<AvroType>),
    Record(Vec<AvroType>),
    /// A record with two fields of one type, which the second references by name if it is named.
    Pair(Box<AvroType>),
    /// A record that holds a value and, optionally, itself.
    LinkedList(Box<AvroType>),
}

const NULL: AvroType = AvroType::Primitive("null", None);

pub(crate) fn generate_types() -> impl Strategy<Value = AvroType> {
    let primitives = [
        "null", "boolean", "int", "long", "float", "double", "bytes", "string",
    ];
    let logical = [
        ("bytes", "decimal"),
        ("string", "uuid"),
        ("int", "date"),
        ("int", "time-millis"),
        ("long", "time-micros"),
        ("long", "timestamp-millis"),
    ];
    let scalar = prop_oneof![
        8 => select(primitives.to_vec()).prop_map(|name| AvroType::Primitive(name, None)),
        1 => Just(AvroType::Primitive("string", None)),
        3 => select(logical.to_vec()).prop_map(|(name, logical)| AvroType::Primitive(name, Some(logical))),
        1 => select(vec![1, 3, 64, 65, 200]).prop_map(AvroType::Enum),
        1 => (0..40usize).prop_map(AvroType::Fixed),
    ];
    let leaf = prop_oneof![
        2 => scalar.clone(),
        1 => scalar.clone().prop_map(|ty| build_union(vec![NULL, ty])),
        1 => scalar.prop_map(|ty| build_union(vec![ty, NULL])),
    ];
    let nested = leaf.prop_recursive(4, 24, 5, |inner| {
        prop_oneof![
            3 => vec(inner.clone(), 0..7).prop_map(AvroType::Record),
            1 => vec(inner.clone(), 1..5).prop_map(build_union),
            1 => inner.clone().prop_map(|ty| AvroType::Array(ty.into())),
            1 => inner.clone().prop_map(|ty| AvroType::Map(ty.into())),
            1 => inner.clone().prop_map(|ty| AvroType::Pair(ty.into())),
            1 => inner.prop_map(|ty| AvroType::LinkedList(ty.into())),
        ]
    });
    prop_oneof![
        // Top-level bytes are not Avro-encoded in Kafka, so no library would agree about them.
        nested
            .clone()
            .prop_filter("top-level bytes", |ty| !matches!(
                ty,
                AvroType::Primitive("bytes", _)
            )),
        // Values far from the end of a payload use a different fast path than those near it.
        (nested, 0..90usize).prop_map(|(ty, trailing_bytes)| AvroType::Record(vec![
            ty,
            AvroType::Fixed(trailing_bytes)
        ])),
    ]
}

/// Drops the branches that the specification forbids.
fn build_union(mut branches: Vec<AvroType>) -> AvroType {
    let mut seen = std::collections::HashSet::new();
    branches.retain(|branch| match branch {
        AvroType::Primitive(name, _) => seen.insert(*name),
        AvroType::Array(_) => seen.insert("array"),
        AvroType::Map(_) => seen.insert("map"),
        AvroType::Union(_) => false,
        _ => true,
    });
    AvroType::Union(if branches.is_empty() {
        vec![NULL]
    } else {
        branches
    })
}

impl AvroType {
    pub(crate) fn to_schema_text(&self) -> String {
        self.to_json(&mut 0).to_string()
    }

    fn to_json(&self, name_count: &mut usize) -> Value {
        *name_count += 1;
        let name = format!("T{name_count}");
        let build_record = |types: Vec<Value>| {
            let fields = types
                .iter()
                .enumerate()
                .map(|(index, ty)| json!({"name": format!("f{index}"), "type": ty}));
            json!({"type": "record", "name": name, "fields": fields.collect::<Vec<_>>()})
        };
        match self {
            AvroType::Primitive(name, None) => json!(name),
            AvroType::Primitive(name, logical) => {
                json!({"type": name, "logicalType": logical, "precision": 9})
            }
            AvroType::Enum(count) => {
                let symbols: Vec<_> = (0..*count).map(|index| format!("S{index}")).collect();
                json!({"type": "enum", "name": name, "symbols": symbols})
            }
            AvroType::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
            AvroType::Array(items) => json!({"type": "array", "items": items.to_json(name_count)}),
            AvroType::Map(values) => json!({"type": "map", "values": values.to_json(name_count)}),
            AvroType::Union(branches) => branches.iter().map(|ty| ty.to_json(name_count)).collect(),
            AvroType::Record(fields) => {
                build_record(fields.iter().map(|ty| ty.to_json(name_count)).collect())
            }
            AvroType::Pair(ty) => {
                let first = ty.to_json(name_count);
                let second = first
                    .get("name")
                    .cloned()
                    .unwrap_or_else(|| ty.to_json(name_count));
                build_record(vec![first, second])
            }
            AvroType::LinkedList(ty) => {
                build_record(vec![ty.to_json(name_count), json!(["null", name])])
            }
        }
    }

    /// Valid encodings, unusual ones included: padded varints, and split and sized blocks.
    pub(crate) fn generate_payloads(&self) -> BoxedStrategy<Vec<u8>> {
        match self {
            AvroType::Primitive(name, logical) => generate_primitive_payload(name, *logical),
            AvroType::Enum(count) => generate_varint(0..*count, 5),
            AvroType::Fixed(size) => vec(any::<u8>(), *size).boxed(),
            AvroType::Array(items) => generate_blocks(items.generate_payloads()),
            AvroType::Map(values) => generate_blocks(concat_strategies(vec![
                generate_primitive_payload("string", None),
                values.generate_payloads(),
            ])),
            AvroType::Union(branches) => {
                let indexed = (0..).zip(branches).map(|(index, ty)| {
                    concat_strategies(vec![
                        generate_varint(Just(index), 5),
                        ty.generate_payloads(),
                    ])
                });
                proptest::strategy::Union::new(indexed).boxed()
            }
            AvroType::Record(fields) => {
                concat_strategies(fields.iter().map(AvroType::generate_payloads).collect())
            }
            AvroType::Pair(ty) => concat_strategies(vec![ty.generate_payloads(); 2]),
            AvroType::LinkedList(ty) => vec(ty.generate_payloads(), 1..4)
                .prop_map(|values| [values.join(&2), vec![0]].concat())
                .boxed(),
        }
    }
}

fn generate_primitive_payload(name: &str, logical: Option<&str>) -> BoxedStrategy<Vec<u8>> {
    match (name, logical) {
        (_, Some("decimal")) => generate_length_prefixed(vec(any::<u8>(), 1..6)),
        (_, Some("uuid")) => generate_length_prefixed(
            "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}".prop_map(String::into_bytes),
        ),
        (_, Some("time-millis")) => generate_varint(0..86_400_000i64, 5),
        (_, Some("time-micros")) => generate_varint(0..86_400_000_000i64, 10),
        ("null", _) => Just(vec![]).boxed(),
        ("boolean", _) => vec(0..2u8, 1).boxed(),
        ("int", _) => generate_varint(
            (any::<i64>(), 32..64).prop_map(|(value, shift)| value >> shift),
            5,
        ),
        ("long", _) => generate_varint(
            (any::<i64>(), 0..64).prop_map(|(value, shift)| value >> shift),
            10,
        ),
        ("float", _) => vec(any::<u8>(), 4).boxed(),
        ("double", _) => vec(any::<u8>(), 8).boxed(),
        ("bytes", _) => generate_length_prefixed(vec(any::<u8>(), 0..70)),
        _ => generate_length_prefixed(prop_oneof![
            3 => vec(0..0x80u8, 0..20),
            2 => vec(0..0x80u8, 0..140),
            1 => vec(any::<char>(), 0..20).prop_map(|text| String::from_iter(text).into_bytes()),
        ]),
    }
}

fn generate_varint(
    values: impl Strategy<Value = i64> + 'static,
    max_bytes: usize,
) -> BoxedStrategy<Vec<u8>> {
    let width = prop_oneof![9 => Just(0), 1 => 2..=max_bytes];
    let padded = (values, width).prop_map(|(value, width)| {
        let mut bytes = encode_varint(value);
        while bytes.len() < width {
            *bytes.last_mut().unwrap() |= 0x80;
            bytes.push(0);
        }
        bytes
    });
    padded.boxed()
}

fn generate_length_prefixed(
    content: impl Strategy<Value = Vec<u8>> + 'static,
) -> BoxedStrategy<Vec<u8>> {
    content
        .prop_map(|content| [encode_varint(content.len() as i64), content].concat())
        .boxed()
}

fn concat_strategies(parts: Vec<BoxedStrategy<Vec<u8>>>) -> BoxedStrategy<Vec<u8>> {
    parts.prop_map(|parts| parts.concat()).boxed()
}

fn generate_blocks(item: BoxedStrategy<Vec<u8>>) -> BoxedStrategy<Vec<u8>> {
    let block = (vec(item, 1..4), proptest::bool::weighted(0.2)).prop_map(|(items, has_size)| {
        let (count, content) = (items.len() as i64, items.concat());
        if has_size {
            [
                encode_varint(-count),
                encode_varint(content.len() as i64),
                content,
            ]
            .concat()
        } else {
            [encode_varint(count), content].concat()
        }
    });
    vec(block, 0..3)
        .prop_map(|blocks| [blocks.concat(), vec![0]].concat())
        .boxed()
}

#[derive(Clone, Debug)]
pub(crate) enum PayloadMutation {
    SetByte(Index, u8),
    FlipBit(Index, u8),
    Insert(Index, u8, usize),
    Remove(Index),
    Truncate(Index),
}

pub(crate) fn generate_mutation() -> impl Strategy<Value = PayloadMutation> {
    let generate_byte = || {
        prop_oneof![
            any::<u8>(),
            select(vec![0, 1, 2, 4, 0x0f, 0x10, 0x7f, 0x80, 0xff])
        ]
    };
    prop_oneof![
        (any::<Index>(), generate_byte())
            .prop_map(|(index, byte)| PayloadMutation::SetByte(index, byte)),
        (any::<Index>(), 0..8u8).prop_map(|(index, bit)| PayloadMutation::FlipBit(index, bit)),
        (any::<Index>(), generate_byte(), 1..10usize)
            .prop_map(|(index, byte, count)| PayloadMutation::Insert(index, byte, count)),
        any::<Index>().prop_map(PayloadMutation::Remove),
        any::<Index>().prop_map(PayloadMutation::Truncate),
    ]
}

impl PayloadMutation {
    pub(crate) fn apply_to(&self, payload: &[u8]) -> Vec<u8> {
        let (mut bytes, length) = (payload.to_vec(), payload.len());
        match self {
            PayloadMutation::Insert(index, byte, count) => {
                let index = index.index(length + 1);
                bytes.splice(index..index, vec![*byte; *count]);
            }
            _ if length == 0 => {}
            PayloadMutation::SetByte(index, byte) => bytes[index.index(length)] = *byte,
            PayloadMutation::FlipBit(index, bit) => bytes[index.index(length)] ^= 1 << bit,
            PayloadMutation::Remove(index) => _ = bytes.remove(index.index(length)),
            PayloadMutation::Truncate(index) => bytes.truncate(index.index(length)),
        }
        bytes
    }
}
