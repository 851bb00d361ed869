//! The exact rules for each Avro encoding. Every function takes the unread bytes, and returns the
//! bytes after one value, or an error.
//!
//! An encoding is rejected if common readers fail on it or decode it to different values.

use super::program::AvroOp;
use crate::schema::Leniency;

/// The kind of error in a payload. It contains no text, so returning one does not allocate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AvroErrorKind {
    Truncated,
    InvalidBoolean,
    IntOverflow,
    LongOverflow,
    NegativeLength,
    LengthPastEnd,
    InvalidUtf8,
    IndexOutOfRange(i32),
    CountPastEnd,
    BlockSizeMismatch,
    EmptyDecimal,
    InvalidBigDecimal,
    InvalidUuid,
    TimeOutOfRange,
    TrailingBytes { bytes: u32 },
    TooDeep,
    TooManyZeroWidth,
}

pub(super) type SkipResult<'a> = Result<&'a [u8], AvroErrorKind>;
type ReadResult<'a, T> = Result<(T, &'a [u8]), AvroErrorKind>;

const MILLIS_PER_DAY: i64 = 86_400_000;

/// Validates the value that `op` reads by itself. Control-flow operations consume no bytes here.
#[inline(always)]
pub(super) fn validate_value(op: AvroOp, bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    match op {
        AvroOp::Boolean => validate_boolean(bytes),
        AvroOp::Int => Ok(read_int(bytes)?.1),
        AvroOp::Long => Ok(read_long(bytes)?.1),
        AvroOp::Skip { bytes: len } => bytes.get(len as usize..).ok_or(AvroErrorKind::Truncated),
        AvroOp::Bytes => Ok(read_length_prefixed(bytes)?.1),
        AvroOp::String | AvroOp::MapKey => validate_string(bytes, leniency),
        AvroOp::Enum { symbol_count, .. } => Ok(read_choice_index(bytes, symbol_count)?.1),
        AvroOp::Decimal => validate_decimal(bytes, leniency),
        AvroOp::BigDecimal => validate_big_decimal(bytes, leniency),
        AvroOp::Uuid => validate_uuid(bytes, leniency),
        AvroOp::TimeMillis => validate_time_millis(bytes, leniency),
        AvroOp::TimeMicros => validate_time_micros(bytes, leniency),
        AvroOp::SkipArray { item_bytes } => Ok(skip_fixed_width_array(bytes, item_bytes)?.1),

        AvroOp::OptionalBoolean { .. }
        | AvroOp::OptionalInt { .. }
        | AvroOp::OptionalLong { .. }
        | AvroOp::OptionalSkip { .. }
        | AvroOp::OptionalString { .. }
        | AvroOp::OptionalEnum { .. }
        | AvroOp::OptionalBytes { .. }
        | AvroOp::ZeroWidth(_)
        | AvroOp::ZeroWidthArray(_)
        | AvroOp::Union { .. }
        | AvroOp::Jump { .. }
        | AvroOp::OpenCollection { .. }
        | AvroOp::NextItem { .. }
        | AvroOp::Call { .. }
        | AvroOp::Return
        | AvroOp::End
        | AvroOp::AcceptAny => Ok(bytes),
    }
}

#[inline]
pub(super) fn validate_boolean(bytes: &[u8]) -> SkipResult<'_> {
    match bytes {
        [0 | 1, rest @ ..] => Ok(rest),
        // Java reads any other byte as false, and fastavro and avsc read it as true.
        [_, ..] => Err(AvroErrorKind::InvalidBoolean),
        [] => Err(AvroErrorKind::Truncated),
    }
}

/// Reads a zigzag varint of at most `BITS` bits. It may be padded, but not beyond the bytes that
/// `BITS` could need. Other readers silently drop excess bits, so those return `overflow_error`.
#[inline]
fn read_varint<const BITS: usize>(
    bytes: &[u8],
    overflow_error: AvroErrorKind,
) -> ReadResult<'_, i64> {
    let last_index = BITS / 7;
    let mut zigzag = 0;
    for index in 0..=last_index {
        let &byte = bytes.get(index).ok_or(AvroErrorKind::Truncated)?;
        if index == last_index && byte >> (BITS % 7) != 0 {
            break;
        }
        zigzag |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((
                (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64),
                &bytes[index + 1..],
            ));
        }
    }
    Err(overflow_error)
}

pub(super) fn read_int(bytes: &[u8]) -> ReadResult<'_, i64> {
    read_varint::<32>(bytes, AvroErrorKind::IntOverflow)
}

#[inline(always)]
pub(super) fn read_long(bytes: &[u8]) -> ReadResult<'_, i64> {
    read_varint::<64>(bytes, AvroErrorKind::LongOverflow)
}

/// Reads the index of an enum's symbol or a union's branch.
pub(super) fn read_choice_index(bytes: &[u8], choice_count: u32) -> ReadResult<'_, usize> {
    match read_int(bytes)? {
        (index, rest) if (0..choice_count.into()).contains(&index) => Ok((index as usize, rest)),
        (index, _) => Err(AvroErrorKind::IndexOutOfRange(index as i32)),
    }
}

/// Reads a length, and then that many bytes.
#[inline]
pub(super) fn read_length_prefixed(bytes: &[u8]) -> ReadResult<'_, &[u8]> {
    let (length, rest) = read_long(bytes)?;
    if length < 0 {
        return Err(AvroErrorKind::NegativeLength);
    }
    let split = usize::try_from(length)
        .ok()
        .and_then(|length| rest.split_at_checked(length));
    split.ok_or(AvroErrorKind::LengthPastEnd)
}

pub(super) fn validate_string(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    let (text, rest) = read_length_prefixed(bytes)?;
    if leniency.invalid_utf8 || is_utf8(text) {
        return Ok(rest);
    }
    Err(AvroErrorKind::InvalidUtf8)
}

/// Pads text under 64 bytes, for which simdutf8 would use a loop that branches on each character.
fn is_utf8(text: &[u8]) -> bool {
    let mut padded = [0; 64];
    let Some(prefix) = padded.get_mut(..text.len()) else {
        return simdutf8::basic::from_utf8(text).is_ok();
    };
    prefix.copy_from_slice(text);
    simdutf8::basic::from_utf8(&padded).is_ok()
}

/// Precision is not enforced: Java and Kafka Connect read a longer value exactly.
pub(super) fn validate_decimal(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    match read_length_prefixed(bytes)? {
        ([], _) if !leniency.logical_values => Err(AvroErrorKind::EmptyDecimal),
        (_, rest) => Ok(rest),
    }
}

/// Bytes that hold the unscaled value as bytes, then the scale as an int.
pub(super) fn validate_big_decimal(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    let (inner, rest) = read_length_prefixed(bytes)?;
    if leniency.logical_values || validate_decimal(inner, leniency).and_then(read_int).is_ok() {
        return Ok(rest);
    }
    Err(AvroErrorKind::InvalidBigDecimal)
}

pub(super) fn validate_uuid(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    if leniency.logical_values {
        return validate_string(bytes, leniency);
    }
    let (text, rest) = read_length_prefixed(bytes)?;
    if text.try_into().is_ok_and(is_uuid) {
        return Ok(rest);
    }
    Err(AvroErrorKind::InvalidUuid)
}

/// Whether `text` is 8-4-4-4-12 hex digits, in either case. With no early exit the loop is
/// vectorised, and random digits cost no mispredictions.
#[inline(always)]
pub(super) fn is_uuid(text: &[u8; 36]) -> bool {
    let mut mismatch = 0;
    for (&byte, &pattern) in text.iter().zip(b"00000000-0000-0000-0000-000000000000") {
        let is_hex = (byte.wrapping_sub(b'0') < 10) | ((byte | 0x20).wrapping_sub(b'a') < 6);
        mismatch |= u8::from(!((is_hex & (pattern == b'0')) | (byte == pattern)));
    }
    mismatch == 0
}

pub(super) fn validate_time_millis(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    validate_time_of_day(read_int(bytes)?, MILLIS_PER_DAY, leniency)
}

pub(super) fn validate_time_micros(bytes: &[u8], leniency: Leniency) -> SkipResult<'_> {
    validate_time_of_day(read_long(bytes)?, MILLIS_PER_DAY * 1000, leniency)
}

fn validate_time_of_day(
    (time, rest): (i64, &[u8]),
    units_per_day: i64,
    leniency: Leniency,
) -> SkipResult<'_> {
    if leniency.logical_values || (0..units_per_day).contains(&time) {
        return Ok(rest);
    }
    Err(AvroErrorKind::TimeOutOfRange)
}

/// A block of an array's or a map's items. An empty block ends the array or map.
#[derive(Clone, Copy, Default)]
pub(super) struct CollectionBlock {
    pub(super) item_count: u64,
    /// If the block declares its size, one more than the number of bytes that must remain after it.
    /// Otherwise 0.
    end_marker: usize,
}

impl CollectionBlock {
    #[inline(always)]
    pub(super) fn open(bytes: &[u8]) -> ReadResult<'_, CollectionBlock> {
        let (count, rest) = read_long(bytes)?;
        let item_count = count.unsigned_abs();
        if count >= 0 {
            return Ok((
                CollectionBlock {
                    item_count,
                    end_marker: 0,
                },
                rest,
            ));
        }
        let (content, after_block) =
            read_length_prefixed(rest).map_err(|_| AvroErrorKind::BlockSizeMismatch)?;
        let from_content = &rest[rest.len() - after_block.len() - content.len()..];
        Ok((
            CollectionBlock {
                item_count,
                end_marker: after_block.len() + 1,
            },
            from_content,
        ))
    }

    /// A reader that skips the field relies on the declared size, so it must match the items.
    #[inline]
    pub(super) fn close(self, rest: &[u8]) -> Result<(), AvroErrorKind> {
        if self.end_marker == 0 || self.end_marker == rest.len() + 1 {
            return Ok(());
        }
        Err(AvroErrorKind::BlockSizeMismatch)
    }
}

/// Skips a whole array of fixed-width items that need no validation. Returns the item count,
/// saturating.
pub(super) fn skip_fixed_width_array(mut bytes: &[u8], item_bytes: u32) -> ReadResult<'_, u64> {
    let mut total_items = 0u64;
    loop {
        let (block, rest) = CollectionBlock::open(bytes)?;
        if block.item_count == 0 {
            return Ok((total_items, rest));
        }
        total_items = total_items.saturating_add(block.item_count);
        let size = usize::try_from(block.item_count.saturating_mul(item_bytes.into()));
        bytes = size
            .ok()
            .and_then(|size| rest.get(size..))
            .ok_or(AvroErrorKind::CountPastEnd)?;
        block.close(bytes)?;
    }
}
