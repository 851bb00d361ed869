//! Validates a payload against a message's table, without building values or allocating.

use super::compile::{
    FieldOp, MAX_PRESENCE_SLOTS, MessageTable, NO_PRESENCE_SLOT, PackableType, TagEntry,
    ValidationTables,
};
use super::reader::{self, wire};
use crate::schema::{Leniency, RootType, ValidationOptions};

/// Java and C++ reject more than 100 levels below the root. This also bounds the recursion here.
const MAX_MESSAGE_DEPTH: usize = 101;

/// Enough presence slots for most messages, and cheap to clear.
const SMALL_PRESENCE_SLOTS: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(super) enum ProtobufErrorKind {
    Truncated,
    MalformedTag,
    MalformedLength,
    /// A varint is not a value of the field's type.
    OutOfRange,
    InvalidUtf8,
    PackedSizeMismatch,
    WireTypeMismatch(u8),
    UnknownField,
    UnmatchedGroupEnd,
    UnterminatedGroup,
    MissingRequiredField,
    /// Holds the number of an earlier field of the same oneof.
    OneofConflict(u32),
    TooDeep,
}

/// The kind and the location of a validation error.
pub(super) struct ErrorTrace {
    pub(super) kind: ProtobufErrorKind,
    /// The field numbers on the path to the error, innermost first.
    pub(super) field_numbers: Vec<u32>,
}

pub(super) fn get_max_depth(options: &ValidationOptions) -> usize {
    options.max_depth.min(MAX_MESSAGE_DEPTH)
}

#[inline]
pub(super) fn is_payload_valid(
    tables: &ValidationTables,
    root: RootType,
    body: &[u8],
    options: &ValidationOptions,
) -> bool {
    PayloadValidator::new(tables, options, None)
        .validate_root(root, body, options)
        .is_some()
}

/// Validates an invalid payload a second time, recording the error's kind and location.
pub(super) fn trace_error(
    tables: &ValidationTables,
    root: RootType,
    body: &[u8],
    options: &ValidationOptions,
) -> ErrorTrace {
    let mut trace = ErrorTrace {
        kind: ProtobufErrorKind::Truncated,
        field_numbers: Vec::new(),
    };
    PayloadValidator::new(tables, options, Some(&mut trace)).validate_root(root, body, options);
    trace
}

/// Its methods return the offset after what they read, or `None` after an error.
struct PayloadValidator<'a> {
    tables: &'a ValidationTables,
    leniency: Leniency,
    trace: Option<&'a mut ErrorTrace>,
}

/// The byte range and the nesting depth available to a message.
#[derive(Clone, Copy)]
struct MessageBounds {
    start: usize,
    end: usize,
    /// The number of the group whose end tag closes it, or 0 if it runs to `end`.
    group_number: u32,
    /// How many levels remain, this one included.
    remaining_depth: u32,
}

impl<'a> PayloadValidator<'a> {
    #[inline]
    fn new(
        tables: &'a ValidationTables,
        options: &ValidationOptions,
        trace: Option<&'a mut ErrorTrace>,
    ) -> Self {
        let leniency = options.leniency;
        PayloadValidator {
            tables,
            leniency,
            trace,
        }
    }

    #[inline]
    fn validate_root(
        &mut self,
        root: RootType,
        body: &[u8],
        options: &ValidationOptions,
    ) -> Option<usize> {
        let bounds = MessageBounds {
            start: 0,
            end: body.len(),
            group_number: 0,
            remaining_depth: get_max_depth(options) as u32,
        };
        self.validate_message(root.0, body, bounds)
    }

    #[inline(always)]
    fn validate_message(
        &mut self,
        index: u32,
        bytes: &[u8],
        bounds: MessageBounds,
    ) -> Option<usize> {
        let message = self.tables.messages.get(index as usize)?;
        if bounds.remaining_depth == 0 {
            return self.fail_with_error(ProtobufErrorKind::TooDeep, None);
        }
        match message.presence_slot_count {
            0 => self.validate_fields::<0>(message, bytes, bounds),
            1..=SMALL_PRESENCE_SLOTS => {
                self.validate_fields::<SMALL_PRESENCE_SLOTS>(message, bytes, bounds)
            }
            _ => self.validate_fields::<MAX_PRESENCE_SLOTS>(message, bytes, bounds),
        }
    }

    #[inline(never)]
    fn validate_fields<const SLOT_COUNT: usize>(
        &mut self,
        message: &MessageTable,
        bytes: &[u8],
        bounds: MessageBounds,
    ) -> Option<usize> {
        // The number of the field that filled each presence slot, or 0.
        let mut presence_slots = [0_u32; SLOT_COUNT];
        let MessageBounds {
            end, group_number, ..
        } = bounds;
        let mut offset = bounds.start;
        loop {
            if offset >= end {
                if group_number != 0 {
                    return self.fail_with_error(ProtobufErrorKind::UnterminatedGroup, None);
                }
                break;
            }
            let Some((tag, start)) = reader::read_varint32(bytes, offset) else {
                return self.fail_with_error(ProtobufErrorKind::MalformedTag, None);
            };
            let number = tag >> 3;
            let entry = message.get_entry(tag);
            if SLOT_COUNT > 0 && entry.presence_slot != NO_PRESENCE_SLOT {
                let earlier_number = std::mem::replace(
                    &mut presence_slots[usize::from(entry.presence_slot)],
                    number,
                );
                if earlier_number != 0 && earlier_number != number {
                    return self.fail_with_error(
                        ProtobufErrorKind::OneofConflict(earlier_number),
                        Some(number),
                    );
                }
            }
            let next_offset = match entry.op {
                FieldOp::Varint64 => {
                    self.validate_scalar(PackableType::Varint64, entry, bytes, start)
                }
                FieldOp::Int32 => self.validate_scalar(PackableType::Int32, entry, bytes, start),
                FieldOp::Uint32 => self.validate_scalar(PackableType::Uint32, entry, bytes, start),
                FieldOp::Bool => self.validate_scalar(PackableType::Bool, entry, bytes, start),
                FieldOp::ClosedEnum => {
                    self.validate_scalar(PackableType::ClosedEnum, entry, bytes, start)
                }
                FieldOp::Fixed32 => {
                    self.validate_scalar(PackableType::Fixed32, entry, bytes, start)
                }
                FieldOp::Fixed64 => {
                    self.validate_scalar(PackableType::Fixed64, entry, bytes, start)
                }
                FieldOp::Bytes => self
                    .read_length_delimited(bytes, start, end)
                    .map(|(_, end)| end),
                FieldOp::String | FieldOp::UnverifiedString => {
                    self.validate_string(entry.op, bytes, start, end)
                }
                FieldOp::Message => self.validate_nested_message(entry, bytes, start, bounds),
                FieldOp::Group => self.validate_message(
                    entry.target_index,
                    bytes,
                    bounds.enter_group(number, start),
                ),
                FieldOp::Packed(scalar_type) => {
                    self.validate_packed_field(scalar_type, entry, bytes, start, end)
                }
                FieldOp::Undeclared if start > end => {
                    return self.fail_with_error(ProtobufErrorKind::MalformedTag, None);
                }
                FieldOp::Undeclared if bounds.is_closed_by(tag) => {
                    offset = start;
                    break;
                }
                FieldOp::Undeclared => {
                    self.validate_undeclared_field(message, tag, bytes, start, bounds)
                }
            };
            offset = match next_offset {
                Some(next_offset) if next_offset <= end => next_offset,
                Some(_) => return self.fail_with_error(ProtobufErrorKind::Truncated, Some(number)),
                None => return self.propagate_error(number),
            };
        }
        let mut required_slots = message.required_numbers.iter().zip(&presence_slots);
        match required_slots.find(|(_, slot)| **slot == 0) {
            Some((&number, _)) => {
                self.fail_with_error(ProtobufErrorKind::MissingRequiredField, Some(number))
            }
            None => Some(offset),
        }
    }

    #[inline(always)]
    fn validate_scalar(
        &mut self,
        scalar_type: PackableType,
        entry: TagEntry,
        bytes: &[u8],
        offset: usize,
    ) -> Option<usize> {
        // A negative int32 or enum is written with all 64 bits.
        let to_int32 = |value: u64| i32::try_from(value as i64).ok();
        let is_byte_at_most = |limit: u8| bytes.get(offset).is_some_and(|byte| *byte <= limit);
        let end = match scalar_type {
            PackableType::Fixed32 => Some(offset + 4),
            PackableType::Fixed64 => Some(offset + 8),
            PackableType::Varint64 => reader::skip_varint::<8>(bytes, offset, |_| true),
            PackableType::Int32 => {
                reader::skip_varint::<4>(bytes, offset, |value| to_int32(value).is_some())
            }
            PackableType::Uint32 => {
                reader::skip_varint::<4>(bytes, offset, |value| value >> 32 == 0)
            }
            PackableType::Bool if is_byte_at_most(1) => Some(offset + 1),
            PackableType::Bool => reader::skip_varint::<0>(bytes, offset, |value| value <= 1),
            PackableType::ClosedEnum => reader::skip_varint::<0>(bytes, offset, |value| {
                let numbers = &self.tables.enums[entry.target_index as usize];
                to_int32(value).is_some_and(|number| numbers.binary_search(&number).is_ok())
            }),
        };
        end.or_else(|| self.fail_with_error(ProtobufErrorKind::OutOfRange, None))
    }

    /// Reads a length prefix, and returns the start and end offsets of the value.
    #[inline(always)]
    fn read_length_delimited(
        &mut self,
        bytes: &[u8],
        offset: usize,
        limit: usize,
    ) -> Option<(usize, usize)> {
        match reader::read_varint32(bytes, offset) {
            Some((len, start)) if start as u64 + u64::from(len) <= limit as u64 => {
                Some((start, start + len as usize))
            }
            Some(_) => self.fail_with_error(ProtobufErrorKind::Truncated, None),
            None => self.fail_with_error(ProtobufErrorKind::MalformedLength, None),
        }
    }

    #[inline(always)]
    fn validate_string(
        &mut self,
        op: FieldOp,
        bytes: &[u8],
        offset: usize,
        limit: usize,
    ) -> Option<usize> {
        let (start, end) = self.read_length_delimited(bytes, offset, limit)?;
        if reader::is_utf8(bytes, start, end)
            || op == FieldOp::UnverifiedString && self.leniency.invalid_utf8
        {
            return Some(end);
        }
        self.fail_with_error(ProtobufErrorKind::InvalidUtf8, None)
    }

    #[inline(always)]
    fn validate_nested_message(
        &mut self,
        entry: TagEntry,
        bytes: &[u8],
        offset: usize,
        parent_bounds: MessageBounds,
    ) -> Option<usize> {
        let (start, end) = self.read_length_delimited(bytes, offset, parent_bounds.end)?;
        let bounds = MessageBounds {
            start,
            end,
            group_number: 0,
            remaining_depth: parent_bounds.remaining_depth - 1,
        };
        self.validate_message(entry.target_index, bytes, bounds)?;
        // `end` is already known, which lets the processor start on the next field early.
        Some(end)
    }

    #[inline(never)]
    fn validate_packed_field(
        &mut self,
        scalar_type: PackableType,
        entry: TagEntry,
        bytes: &[u8],
        offset: usize,
        limit: usize,
    ) -> Option<usize> {
        let (mut offset, end) = self.read_length_delimited(bytes, offset, limit)?;
        match scalar_type {
            PackableType::Fixed32 => offset = end - (end - offset) % 4,
            PackableType::Fixed64 => offset = end - (end - offset) % 8,
            _ => {
                while offset < end {
                    offset = self.validate_scalar(scalar_type, entry, bytes, offset)?;
                }
            }
        }
        if offset != end {
            return self.fail_with_error(ProtobufErrorKind::PackedSizeMismatch, None);
        }
        Some(end)
    }

    /// Parsers treat a known field with the wrong wire type as unknown, and a consumer then reads
    /// its default value. So no policy allows that.
    #[inline(never)]
    fn validate_undeclared_field(
        &mut self,
        message: &MessageTable,
        tag: u32,
        bytes: &[u8],
        offset: usize,
        bounds: MessageBounds,
    ) -> Option<usize> {
        let kind = match tag & 7 {
            _ if !is_well_formed_tag(tag) => ProtobufErrorKind::MalformedTag,
            wire::END_GROUP => ProtobufErrorKind::UnmatchedGroupEnd,
            wire_type if self.tables.get_type(message).find_field(tag >> 3).is_some() => {
                ProtobufErrorKind::WireTypeMismatch(wire_type as u8)
            }
            _ if self.leniency.unknown_fields => {
                return self.skip_unknown_value(tag, bytes, offset, bounds);
            }
            _ => ProtobufErrorKind::UnknownField,
        };
        self.fail_with_error(kind, None)
    }

    /// Skips the value of an unknown field.
    fn skip_unknown_value(
        &mut self,
        tag: u32,
        bytes: &[u8],
        offset: usize,
        bounds: MessageBounds,
    ) -> Option<usize> {
        match tag & 7 {
            wire::VARINT => reader::skip_varint::<8>(bytes, offset, |_| true)
                .or_else(|| self.fail_with_error(ProtobufErrorKind::OutOfRange, None)),
            wire::FIXED64 => Some(offset + 8),
            wire::FIXED32 => Some(offset + 4),
            wire::LENGTH_DELIMITED => self
                .read_length_delimited(bytes, offset, bounds.end)
                .map(|(_, end)| end),
            wire::START_GROUP => self.skip_group(bytes, bounds.enter_group(tag >> 3, offset)),
            _ => self.fail_with_error(ProtobufErrorKind::UnmatchedGroupEnd, None),
        }
    }

    fn skip_group(&mut self, bytes: &[u8], bounds: MessageBounds) -> Option<usize> {
        if bounds.remaining_depth == 0 {
            return self.fail_with_error(ProtobufErrorKind::TooDeep, None);
        }
        let mut offset = bounds.start;
        while offset < bounds.end {
            offset = match reader::read_varint32(bytes, offset) {
                Some((tag, start)) if bounds.is_closed_by(tag) => return Some(start),
                Some((tag, start)) if is_well_formed_tag(tag) => {
                    self.skip_unknown_value(tag, bytes, start, bounds)?
                }
                _ => return self.fail_with_error(ProtobufErrorKind::MalformedTag, None),
            };
        }
        self.fail_with_error(ProtobufErrorKind::UnterminatedGroup, None)
    }

    /// Fails with `kind`. `number` is the invalid field's, or `None` if the caller will add it.
    #[inline(always)]
    fn fail_with_error<T>(&mut self, kind: ProtobufErrorKind, number: Option<u32>) -> Option<T> {
        self.update_trace(Some(kind), number);
        None
    }

    /// Propagates an error out of field `number`, adding that field to the trace.
    #[inline(always)]
    fn propagate_error(&mut self, number: u32) -> Option<usize> {
        self.update_trace(None, Some(number));
        None
    }

    #[cold]
    #[inline(never)]
    fn update_trace(&mut self, kind: Option<ProtobufErrorKind>, number: Option<u32>) {
        if let Some(trace) = &mut self.trace {
            trace.kind = kind.unwrap_or(trace.kind);
            trace.field_numbers.extend(number);
        }
    }
}

impl MessageBounds {
    #[inline(always)]
    fn enter_group(self, number: u32, start: usize) -> MessageBounds {
        MessageBounds {
            start,
            end: self.end,
            group_number: number,
            remaining_depth: self.remaining_depth - 1,
        }
    }

    #[inline(always)]
    fn is_closed_by(self, tag: u32) -> bool {
        self.group_number != 0 && tag == self.group_number << 3 | wire::END_GROUP
    }
}

fn is_well_formed_tag(tag: u32) -> bool {
    tag >> 3 != 0 && tag & 7 <= wire::FIXED32
}
