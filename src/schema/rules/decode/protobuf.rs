//! Decodes Protobuf payloads to values for rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use cel::common::types::CelString;
use prost::encoding::{WireType, decode_key};

use super::scalar::{self, NANOS_PER_SECOND};
use super::{
    CelMapEntry, CelValueDecoder, FieldProjection, MAX_DEPTH, RuleDecodeError, Value,
    ValueLocation, build_cel_list, build_cel_map,
};
use crate::schema::protobuf::types::{
    EnumType, FieldKind, MessageField, MessageType, ProtobufTypePool,
};
use crate::schema::protobuf::wire_value::WireValue;
use crate::schema::rules::decimal::CelDecimal;
use crate::schema::rules::meter;
use crate::schema::rules::value::FieldDefaults;

type DecodeResult = Result<Value, RuleDecodeError>;

/// The occurrences of each field, by number.
type FieldOccurrences<'b> = BTreeMap<u32, Vec<WireValue<'b>>>;

pub(in crate::schema::rules) fn decode_protobuf_payload(
    pool: &Arc<ProtobufTypePool>,
    message_id: usize,
    body: &[u8],
    projection: &FieldProjection,
    decoder: &mut CelValueDecoder,
) -> DecodeResult {
    let (occurrences, location) = ([WireValue::Bytes(body)], ValueLocation::default());
    ProtobufPayloadDecoder { pool, decoder }.decode_message(
        message_id,
        &occurrences,
        projection,
        &location,
    )
}

/// Returns the value of a field that is not set.
fn build_default_value(pool: &Arc<ProtobufTypePool>, field: &MessageField) -> Option<Value> {
    let decoder = &mut CelValueDecoder::new(None, false, MAX_DEPTH);
    ProtobufPayloadDecoder { pool, decoder }
        .decode_field(field, &[], &FieldProjection::All, &ValueLocation::default())
        .ok()
}

struct ProtobufPayloadDecoder<'a, 'd> {
    pool: &'a Arc<ProtobufTypePool>,
    decoder: &'a mut CelValueDecoder<'d>,
}

impl ProtobufPayloadDecoder<'_, '_> {
    /// Several occurrences of a message merge into one.
    fn decode_message(
        &mut self,
        message_id: usize,
        occurrences: &[WireValue],
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        let message = &self.pool.messages[message_id];
        let mut fields = group_values_by_field(message, occurrences, projection)?;
        if self.decoder.collects_field_values {
            // Per-field rules also see the zero values that fields without presence do not write.
            for field in &message.fields {
                meter::charge_cost_units(1)?;
                if !field.has_presence && !field.is_extension {
                    fields.entry(field.number).or_default();
                }
            }
        }
        let mut record = self.decoder.open_record();
        for (number, occurrences) in &fields {
            let field = message
                .find_field(*number)
                .ok_or(RuleDecodeError::Malformed)?;
            let projection = projection
                .select_field(&field.name)
                .unwrap_or(FieldProjection::All);
            let location = self.decoder.enter_field(location, &field.name, || {
                (
                    format!("{}.{}", message.full_name, field.name),
                    field.tags.clone(),
                )
            })?;
            let value = self.decode_field(field, occurrences, &projection, &location)?;
            record.add_field(
                &field.name,
                &location,
                value,
                is_present(field, occurrences),
            )?;
        }
        let defaults = FieldDefaults {
            pool: self.pool.clone(),
            message_id,
            build_value: build_default_value,
        };
        self.decoder.close_record(record, Some(defaults))
    }

    fn decode_field(
        &mut self,
        field: &MessageField,
        occurrences: &[WireValue],
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        if !field.is_repeated() {
            return self.decode_single_value(field, occurrences, projection, location);
        }
        if let Some(entry) = self
            .pool
            .get_message_type(field)
            .filter(|entry| entry.is_map_entry)
        {
            return self.decode_map(entry, occurrences, location);
        }
        let location = self.decoder.enter_collection(location, "[]")?;
        let wire_type = field.get_wire_type();
        let is_packable = !matches!(wire_type, WireType::LengthDelimited | WireType::StartGroup);
        let mut items = Vec::new();
        for &wire_value in occurrences {
            let mut add_item = |wire_value| {
                self.decode_single_value(field, &[wire_value], &FieldProjection::All, &location)
                    .map(|item| items.push(item))
            };
            match wire_value {
                WireValue::Bytes(mut packed) if is_packable => {
                    while !packed.is_empty() {
                        let item = WireValue::read_from(&mut packed, 0, wire_type);
                        add_item(item.ok_or(RuleDecodeError::Malformed)?)?;
                    }
                }
                wire_value => add_item(wire_value)?,
            }
        }
        build_cel_list(items)
    }

    fn decode_map(
        &mut self,
        entry: &MessageType,
        occurrences: &[WireValue],
        location: &ValueLocation,
    ) -> DecodeResult {
        let [key_field, value_field] = &entry.fields[..] else {
            return Err(RuleDecodeError::Malformed);
        };
        let value_location = self.decoder.enter_collection(location, "{}")?;
        let key_location = value_location.without_field();
        let mut entries = Vec::new();
        for wire_value in occurrences {
            let entry_fields = group_values_by_field(entry, &[*wire_value], &FieldProjection::All)?;
            let mut decode_entry_field = |field: &MessageField, location| {
                let occurrences = entry_fields
                    .get(&field.number)
                    .map_or(&[][..], Vec::as_slice);
                self.decode_single_value(field, occurrences, &FieldProjection::All, location)
            };
            let key = decode_entry_field(key_field, &key_location)?;
            entries.push(CelMapEntry::new(
                key,
                decode_entry_field(value_field, &value_location)?,
            ));
        }
        build_cel_map(entries)
    }

    /// Decodes one value of `field` from its `occurrences`.
    fn decode_single_value(
        &mut self,
        field: &MessageField,
        occurrences: &[WireValue],
        projection: &FieldProjection,
        location: &ValueLocation,
    ) -> DecodeResult {
        let wire_value = match (field.kind, occurrences.last(), &field.declared_default) {
            (FieldKind::Message(id), ..) => {
                return match self.decode_well_known_type(id, occurrences, location)? {
                    Some(value) => Ok(value),
                    None => self.decode_message(id, occurrences, projection, location),
                };
            }
            (_, Some(&last), _) => last,
            (_, None, Some(default)) => default.as_borrowed(),
            (FieldKind::Enum(id), ..) => WireValue::Bits(self.pool.enums[id].default_number as u64),
            _ => WireValue::Bits(0),
        };
        match decode_primitive(self.pool, field.kind, wire_value) {
            ("ENUM", value) => value,
            (type_name, value) => self.decoder.register_primitive(location, type_name, value?),
        }
    }

    /// Decodes the well-known messages that represent a single value. Returns `None` for any other
    /// message.
    fn decode_well_known_type(
        &mut self,
        message_id: usize,
        occurrences: &[WireValue],
        location: &ValueLocation,
    ) -> Result<Option<Value>, RuleDecodeError> {
        let message = &self.pool.messages[message_id];
        if !matches!(
            &*message.package,
            "google.protobuf" | "google.type" | "confluent.type"
        ) {
            return Ok(None);
        }
        let fields = group_values_by_field(message, occurrences, &FieldProjection::All)?;
        let get_occurrences = |number| fields.get(&number).map_or(&[][..], Vec::as_slice);
        let get_last = |number| {
            get_occurrences(number)
                .last()
                .copied()
                .unwrap_or(WireValue::Bits(0))
        };
        let get_nanos = || {
            i128::from(get_last(1).as_bits() as i64) * NANOS_PER_SECOND
                + i128::from(get_last(2).as_bits() as i32)
        };
        let mut decode_inner_field = |number| {
            let field = message
                .find_field(number)
                .ok_or(RuleDecodeError::Malformed)?;
            let location = self.decoder.enter_collection(location, "")?;
            self.decode_field(
                field,
                get_occurrences(number),
                &FieldProjection::All,
                &location,
            )
        };
        let value = match (&*message.package, message.name.as_str()) {
            ("google.protobuf", "Timestamp") => {
                scalar::box_with_cost(scalar::build_timestamp(get_nanos()))
            }
            ("google.protobuf", "Duration") => {
                scalar::box_with_cost(scalar::build_duration(get_nanos()))
            }
            ("google.protobuf", "Struct" | "ListValue") => decode_inner_field(1),
            // Field 1 is `null_value`.
            ("google.protobuf", "Value") => match fields.keys().next() {
                Some(&number @ 2..) => decode_inner_field(number),
                _ => scalar::build_null(),
            },
            ("google.protobuf", name) if is_wrapper_type(name) && occurrences.is_empty() => {
                scalar::build_null()
            }
            ("google.protobuf", name) if is_wrapper_type(name) => decode_inner_field(1),
            ("confluent.type", "Decimal") => scalar::build_decimal(
                get_last(1).as_bytes(),
                (get_last(3).as_bits() as i32).into(),
            ),
            ("google.type", "Decimal") => decode_decimal_text(get_last(1).as_bytes()),
            _ => return Ok(None),
        };
        value.map(Some)
    }
}

fn is_present(field: &MessageField, occurrences: &[WireValue]) -> bool {
    occurrences.last().is_some_and(|last| {
        field.has_presence
            || field.is_repeated()
            || !matches!(last, WireValue::Bits(0) | WireValue::Bytes([]))
    })
}

/// Omits extensions, which a rule cannot name.
fn group_values_by_field<'b>(
    message: &MessageType,
    occurrences: &[WireValue<'b>],
    projection: &FieldProjection,
) -> Result<FieldOccurrences<'b>, RuleDecodeError> {
    let mut fields = FieldOccurrences::new();
    // The member of each oneof that was written last.
    let mut last_oneof_members = BTreeMap::new();
    for occurrence in occurrences {
        let mut remaining_bytes = occurrence.as_bytes();
        while !remaining_bytes.is_empty() {
            let (number, wire_type) =
                decode_key(&mut remaining_bytes).map_err(|_| RuleDecodeError::Malformed)?;
            if wire_type == WireType::EndGroup {
                break;
            }
            let wire_value = WireValue::read_from(&mut remaining_bytes, number, wire_type)
                .ok_or(RuleDecodeError::Malformed)?;
            let Some(field) = (message.find_field(number))
                .filter(|field| !field.is_extension && accepts_wire_type(field, wire_type))
            else {
                continue;
            };
            if let Some(oneof_index) = field.oneof_index
                && let Some(earlier_number) = last_oneof_members.insert(oneof_index, number)
                && earlier_number != number
            {
                fields.remove(&earlier_number);
            }
            if projection.select_field(&field.name).is_some() {
                meter::charge_cost_units(1)?;
                fields.entry(number).or_default().push(wire_value);
            }
        }
    }
    Ok(fields)
}

/// Parsers treat a field of the wrong wire type as unknown.
fn accepts_wire_type(field: &MessageField, wire_type: WireType) -> bool {
    let is_packed = field.is_repeated() && wire_type == WireType::LengthDelimited;
    wire_type == field.get_wire_type() || is_packed && !field.is_group
}

/// Returns Confluent's name for the type, and the value.
fn decode_primitive(
    pool: &ProtobufTypePool,
    kind: FieldKind,
    wire_value: WireValue,
) -> (&'static str, DecodeResult) {
    let bits = wire_value.as_bits();
    let decode_zigzag = |bits: u64| (bits >> 1) as i64 ^ -((bits & 1) as i64);
    match kind {
        FieldKind::Bool => ("BOOLEAN", scalar::build_boolean(bits != 0)),
        FieldKind::Int32 | FieldKind::Sfixed32 => ("INT", scalar::build_int((bits as i32).into())),
        FieldKind::Sint32 => (
            "INT",
            scalar::build_int(decode_zigzag((bits as u32).into())),
        ),
        FieldKind::Uint32 | FieldKind::Fixed32 => ("INT", scalar::build_uint((bits as u32).into())),
        FieldKind::Int64 | FieldKind::Sfixed64 => ("LONG", scalar::build_int(bits as i64)),
        FieldKind::Sint64 => ("LONG", scalar::build_int(decode_zigzag(bits))),
        FieldKind::Uint64 | FieldKind::Fixed64 => ("LONG", scalar::build_uint(bits)),
        FieldKind::Float => (
            "FLOAT",
            scalar::build_double(f32::from_bits(bits as u32).into()),
        ),
        FieldKind::Double => ("DOUBLE", scalar::build_double(f64::from_bits(bits))),
        FieldKind::String => ("STRING", scalar::build_string(wire_value.as_bytes())),
        FieldKind::Bytes | FieldKind::Message(_) => {
            ("BYTES", scalar::build_bytes(wire_value.as_bytes()))
        }
        FieldKind::Enum(id) => ("ENUM", decode_enum(&pool.enums[id], bits as i32)),
    }
}

fn decode_enum(enum_type: &EnumType, number: i32) -> DecodeResult {
    let Some(name) = enum_type.find_name(number) else {
        return scalar::build_int(number.into());
    };
    meter::charge_bytes(name.len())?;
    scalar::build_dual_value(number.into(), CelString::from(name.to_owned()))
}

fn is_wrapper_type(name: &str) -> bool {
    let wrapped_types = [
        "Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes",
    ];
    name.strip_suffix("Value")
        .is_some_and(|prefix| wrapped_types.contains(&prefix))
}

/// Non-numeric text stays a string, so only a rule that uses it as a number fails.
fn decode_decimal_text(text: &[u8]) -> DecodeResult {
    meter::charge_bytes(text.len())?;
    let digits = if text.is_empty() { b"0" } else { text };
    let parsed = str::from_utf8(digits).ok().and_then(CelDecimal::parse);
    parsed.map_or_else(|| scalar::build_string(text), scalar::box_with_cost)
}
