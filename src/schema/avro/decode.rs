//! Decodes a validated payload into values for rules.

use super::AvroValidator;
use super::reader::{self, AvroErrorKind, CollectionBlock};
use super::types::{
    AvroType, AvroTypeGraph, LogicalType, NamedType, NamedTypeDefinition, Primitive, TimeUnit,
};
use crate::schema::rules::decode::scalar::{self, NANOS_PER_SECOND};
use crate::schema::rules::decode::{
    CelMapEntry, CelValueDecoder, FieldProjection, RuleDecodeError, Value, ValueLocation,
    build_cel_list, build_cel_map,
};

/// Skipping allocates nothing, but zero-width fields could make it take unbounded time, so skips
/// are limited.
const BASE_SKIP_LIMIT: usize = 1 << 20;
const SKIPS_PER_BYTE: usize = 16;

type DecodeResult = Result<Value, RuleDecodeError>;

impl From<AvroErrorKind> for RuleDecodeError {
    fn from(_: AvroErrorKind) -> RuleDecodeError {
        RuleDecodeError::Malformed
    }
}

impl AvroValidator {
    pub(in crate::schema) fn decode_payload(
        &self,
        body: &[u8],
        projection: &FieldProjection,
        decoder: &mut CelValueDecoder,
    ) -> DecodeResult {
        if self.graph.is_raw_bytes
            && let AvroType::Primitive(_, logical) = self.graph.root
        {
            return decode_binary(body, logical);
        }
        let mut payload_decoder = AvroPayloadDecoder {
            graph: &self.graph,
            remaining: body,
            remaining_skips: body
                .len()
                .saturating_mul(SKIPS_PER_BYTE)
                .saturating_add(BASE_SKIP_LIMIT),
            decoder,
        };
        payload_decoder.decode_value(&self.graph.root, projection, &ValueLocation::default())
    }

    /// Returns the name of the top-level type, or of the union branch that `body` selects.
    pub(in crate::schema) fn get_top_level_name(&self, body: &[u8]) -> &str {
        let root = &self.graph.root;
        let branch = match root {
            AvroType::Union(branches) => read_branch_or_symbol(&mut &*body, branches).ok(),
            _ => None,
        };
        self.graph.get_type_name(branch.unwrap_or(root))
    }
}

struct AvroPayloadDecoder<'a, 'd> {
    graph: &'a AvroTypeGraph,
    remaining: &'a [u8],
    remaining_skips: usize,
    decoder: &'a mut CelValueDecoder<'d>,
}

impl<'a> AvroPayloadDecoder<'a, '_> {
    fn decode_value(
        &mut self,
        ty: &AvroType,
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        match self.read_union_branch(ty)? {
            AvroType::Primitive(base, logical) => self.decode_primitive(*base, *logical, location),
            AvroType::Array(items) => self.decode_array(items, location),
            AvroType::Map(values) => self.decode_map(values, projection, location),
            AvroType::Named(id) => {
                self.decode_named_type(&self.graph.named_types[*id], projection, location)
            }
            AvroType::Union(_) => Err(RuleDecodeError::Malformed),
        }
    }

    fn read_union_branch<'t>(&mut self, ty: &'t AvroType) -> Result<&'t AvroType, RuleDecodeError> {
        match ty {
            AvroType::Union(branches) => read_branch_or_symbol(&mut self.remaining, branches),
            _ => Ok(ty),
        }
    }

    fn decode_array(&mut self, ty: &AvroType, location: &ValueLocation) -> DecodeResult {
        let location = self.decoder.enter_collection(location, "[]")?;
        let (mut items, mut remaining_items) = (Vec::new(), 0);
        while self.advance_to_next_item(&mut remaining_items)? {
            items.push(self.decode_value(ty, &FieldProjection::All, &location)?);
        }
        build_cel_list(items)
    }

    fn decode_map(
        &mut self,
        ty: &AvroType,
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        let location = self.decoder.enter_collection(location, "{}")?;
        let (mut entries, mut remaining_items) = (Vec::new(), 0);
        while self.advance_to_next_item(&mut remaining_items)? {
            let key = self.read_length_prefixed()?;
            match projection.select_field(&String::from_utf8_lossy(key)) {
                Some(projection) => entries.push(CelMapEntry::new(
                    scalar::build_string(key)?,
                    self.decode_value(ty, &projection, &location)?,
                )),
                None => self.skip_value(ty, location.depth())?,
            }
        }
        build_cel_map(entries)
    }

    fn decode_named_type(
        &mut self,
        named_type: &NamedType,
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        let fields = match &named_type.definition {
            NamedTypeDefinition::Record(fields) => fields,
            NamedTypeDefinition::Enum(symbols) => {
                return scalar::build_string(
                    read_branch_or_symbol(&mut self.remaining, symbols)?.as_bytes(),
                );
            }
            NamedTypeDefinition::Fixed(size, logical) => {
                return decode_binary(self.read_bytes(*size as usize)?, *logical);
            }
        };
        let mut record = self.decoder.open_record();
        for field in fields {
            let Some(projection) = projection.select_field(&field.name) else {
                self.skip_value(&field.ty, self.decoder.increment_depth(location.depth())?)?;
                continue;
            };
            let describe_field = || {
                (
                    format!("{}.{}", named_type.name, field.name),
                    field.tags.clone(),
                )
            };
            let location = self
                .decoder
                .enter_field(location, &field.name, describe_field)?;
            let value = self.decode_value(&field.ty, &projection, &location)?;
            let is_present = !scalar::is_null(&value);
            record.add_field(&field.name, &location, value, is_present)?;
        }
        self.decoder.close_record(record, None)
    }

    fn decode_primitive(
        &mut self,
        base: Primitive,
        logical: Option<LogicalType>,
        location: &ValueLocation,
    ) -> DecodeResult {
        let (type_name, value) = match base {
            Primitive::Null => return scalar::build_null(),
            Primitive::Boolean => ("BOOLEAN", scalar::build_boolean(self.read_fixed()? != [0])),
            Primitive::Int => ("INT", decode_integer(self.read_long()?, logical)),
            Primitive::Long => ("LONG", decode_integer(self.read_long()?, logical)),
            Primitive::Float => (
                "FLOAT",
                scalar::build_double(f32::from_le_bytes(self.read_fixed()?).into()),
            ),
            Primitive::Double => (
                "DOUBLE",
                scalar::build_double(f64::from_le_bytes(self.read_fixed()?)),
            ),
            Primitive::Bytes => (
                "BYTES",
                decode_binary(self.read_length_prefixed()?, logical),
            ),
            Primitive::String => ("STRING", scalar::build_string(self.read_length_prefixed()?)),
        };
        self.decoder.register_primitive(location, type_name, value?)
    }

    fn skip_value(&mut self, ty: &AvroType, depth: usize) -> Result<(), RuleDecodeError> {
        self.remaining_skips = self
            .remaining_skips
            .checked_sub(1)
            .ok_or(RuleDecodeError::CostLimitExceeded)?;
        match self.read_union_branch(ty)? {
            AvroType::Primitive(base, _) => match base {
                Primitive::Null => Ok(()),
                Primitive::Boolean | Primitive::Int | Primitive::Long => self.read_long().map(drop),
                Primitive::Float => self.read_bytes(4).map(drop),
                Primitive::Double => self.read_bytes(8).map(drop),
                Primitive::Bytes | Primitive::String => self.read_length_prefixed().map(drop),
            },
            collection @ (AvroType::Array(inner) | AvroType::Map(inner)) => {
                let (depth, mut remaining_items) = (self.decoder.increment_depth(depth)?, 0);
                while self.advance_to_next_item(&mut remaining_items)? {
                    if let AvroType::Map(_) = collection {
                        self.read_length_prefixed()?;
                    }
                    self.skip_value(inner, depth)?;
                }
                Ok(())
            }
            AvroType::Named(id) => match &self.graph.named_types[*id].definition {
                NamedTypeDefinition::Record(fields) => {
                    let depth = self.decoder.increment_depth(depth)?;
                    for field in fields {
                        self.skip_value(&field.ty, depth)?;
                    }
                    Ok(())
                }
                NamedTypeDefinition::Enum(_) => self.read_long().map(drop),
                NamedTypeDefinition::Fixed(size, _) => self.read_bytes(*size as usize).map(drop),
            },
            AvroType::Union(_) => Err(RuleDecodeError::Malformed),
        }
    }

    /// Advances to the next item, if there is one. `remaining_items` counts those in the current
    /// block.
    fn advance_to_next_item(&mut self, remaining_items: &mut u64) -> Result<bool, RuleDecodeError> {
        if *remaining_items == 0 {
            let (block, rest) = CollectionBlock::open(self.remaining)?;
            (*remaining_items, self.remaining) = (block.item_count, rest);
        }
        Ok(remaining_items
            .checked_sub(1)
            .map(|decremented| *remaining_items = decremented)
            .is_some())
    }

    fn read_long(&mut self) -> Result<i64, RuleDecodeError> {
        let value;
        (value, self.remaining) = reader::read_long(self.remaining)?;
        Ok(value)
    }

    fn read_length_prefixed(&mut self) -> Result<&'a [u8], RuleDecodeError> {
        let content;
        (content, self.remaining) = reader::read_length_prefixed(self.remaining)?;
        Ok(content)
    }

    fn read_bytes(&mut self, size_bytes: usize) -> Result<&'a [u8], RuleDecodeError> {
        self.remaining
            .split_off(..size_bytes)
            .ok_or(RuleDecodeError::Malformed)
    }

    fn read_fixed<const BYTES: usize>(&mut self) -> Result<[u8; BYTES], RuleDecodeError> {
        self.read_bytes(BYTES)?
            .try_into()
            .map_err(|_| RuleDecodeError::Malformed)
    }
}

/// Reads the index of a union's branch or an enum's symbol.
fn read_branch_or_symbol<'t, T>(
    rest: &mut &[u8],
    choices: &'t [T],
) -> Result<&'t T, RuleDecodeError> {
    let index;
    (index, *rest) = reader::read_choice_index(rest, choices.len() as u32)?;
    choices.get(index).ok_or(RuleDecodeError::Malformed)
}

fn decode_integer(number: i64, logical: Option<LogicalType>) -> DecodeResult {
    let to_nanos = |unit| {
        i128::from(number)
            * match unit {
                TimeUnit::Millis => 1_000_000,
                TimeUnit::Micros => 1_000,
                TimeUnit::Nanos => 1,
            }
    };
    match logical {
        Some(LogicalType::Date) => {
            let midnight_nanos = i128::from(number) * 86_400 * NANOS_PER_SECOND;
            scalar::build_dual_value(number, scalar::build_timestamp(midnight_nanos))
        }
        Some(LogicalType::Timestamp(unit) | LogicalType::LocalTimestamp(unit)) => {
            scalar::build_dual_value(number, scalar::build_timestamp(to_nanos(unit)))
        }
        Some(LogicalType::Time(unit)) => {
            scalar::build_dual_value(number, scalar::build_duration(to_nanos(unit)))
        }
        _ => scalar::build_int(number),
    }
}

/// Bytes that are invalid for their logical type, which a policy may allow, are decoded as bytes.
fn decode_binary(content: &[u8], logical: Option<LogicalType>) -> DecodeResult {
    match logical {
        Some(LogicalType::Decimal { scale }) if !content.is_empty() => {
            scalar::build_decimal(content, scale.into())
        }
        Some(LogicalType::BigDecimal)
            if let Ok((unscaled @ [_, ..], rest)) = reader::read_length_prefixed(content)
                && let Ok((scale, _)) = reader::read_int(rest) =>
        {
            scalar::build_decimal(unscaled, scale)
        }
        Some(LogicalType::Uuid) if content.len() == 16 => {
            let groups =
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&content[range]));
            scalar::build_string(groups.join("-").as_bytes())
        }
        _ => scalar::build_bytes(content),
    }
}
