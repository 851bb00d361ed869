//! Measures the common encodings of scalars with SWAR (SIMD within a register) and vector
//! operations. The proxy spends most of its validation time here.
//!
//! Each `measure_*` function inspects a word or a window of bytes at once and does not branch on
//! the content, since lengths and nulls are unpredictable. It returns a length only for a value
//! that is known to be valid, and leaves every other value to [`reader`](super::reader).

use std::hint::select_unpredictable as select;

use super::ascii::{self, SHORT_STRING_BYTES};
use super::program::AvroOp;
use super::reader;

/// The varint continuation bit of each byte.
const CONTINUATION_BITS: u64 = 0x8080_8080_8080_8080;

/// The bytes that a measurement may inspect: a union index, a length, and a short string.
pub(super) const WINDOW_BYTES: usize = 2 + SHORT_STRING_BYTES;

/// An `Optional*` operation covers itself, and the union and scalar operations after it.
pub(super) const OPTIONAL_OP_COUNT: usize = 3;

/// A loop that skips measured values. Each measurement is compiled into its own copy of
/// [`ValueSkipper::skip_value`].
pub(super) trait ValueSkipper<V> {
    /// `measure_value` replaces `op_count` operations, and returns the value's length in bytes.
    /// Returns whether the loop can continue.
    fn skip_value(&mut self, op_count: usize, measure_value: impl Fn(V) -> Option<usize>) -> bool;
}

/// Passes the measurement for `op` to `skipper`. Returns `None` if `op` has none.
#[inline(always)]
pub(super) fn dispatch_op_measurement<'a, V: ByteView<'a>>(
    op: &AvroOp,
    skipper: &mut impl ValueSkipper<V>,
) -> Option<bool> {
    macro_rules! skip_value {
        ($op_count:expr, |$view:ident| $measure:expr) => {
            skipper.skip_value(
                $op_count,
                #[inline(always)]
                |$view| $measure,
            )
        };
    }
    Some(match *op {
        AvroOp::Boolean => skip_value!(1, |view| (view.load_byte(0) <= 1).then_some(1)),
        AvroOp::Int => skip_value!(1, |view| measure_varint(view.load_word(), INT_BITS)),
        AvroOp::Long => skip_value!(1, |view| measure_varint(view.load_word(), LONG_BITS)),
        AvroOp::Skip { bytes } => skip_value!(1, |_view| Some(bytes as usize)),
        AvroOp::Bytes => skip_value!(1, |view| measure_length_prefixed(view, 0)),
        AvroOp::Decimal => skip_value!(1, |view| measure_length_prefixed(view, 1)),
        AvroOp::String | AvroOp::MapKey => {
            skip_value!(1, |view| measure_string(view)
                .or_else(|| measure_long_string(view.remaining_bytes())))
        }
        AvroOp::Uuid => skip_value!(1, |view| measure_uuid(view.remaining_bytes())),
        AvroOp::Enum { symbol_count, .. } => {
            skip_value!(1, |view| decode_choice_index(
                view.load_byte(0),
                symbol_count
            )
            .map(|_| 1))
        }

        AvroOp::OptionalBoolean { null_index } => {
            skip_value!(OPTIONAL_OP_COUNT, |view| measure_optional_boolean(
                view, null_index
            ))
        }
        AvroOp::OptionalInt { null_index } => skip_value!(OPTIONAL_OP_COUNT, |view| {
            measure_optional_varint(view.load_word(), null_index, 8 + INT_BITS)
        }),
        AvroOp::OptionalLong { null_index } => skip_value!(OPTIONAL_OP_COUNT, |view| {
            measure_optional_varint(view.load_word(), null_index, LONG_BITS)
        }),
        AvroOp::OptionalSkip { null_index, bytes } => {
            skip_value!(OPTIONAL_OP_COUNT, |view| measure_optional_fixed(
                view, null_index, bytes
            ))
        }
        AvroOp::OptionalString { null_index } => skip_value!(OPTIONAL_OP_COUNT, |view| {
            measure_optional_string(view, null_index)
                .or_else(|| measure_optional_long_string(view.remaining_bytes(), null_index))
        }),
        AvroOp::OptionalEnum {
            null_index,
            symbol_count,
        } => {
            skip_value!(OPTIONAL_OP_COUNT, |view| measure_optional_enum(
                view,
                null_index,
                symbol_count
            ))
        }
        AvroOp::OptionalBytes {
            null_index,
            min_length,
        } => {
            skip_value!(OPTIONAL_OP_COUNT, |view| measure_optional_length_prefixed(
                view, null_index, min_length
            ))
        }
        _ => return None,
    })
}

/// A view of the bytes from one offset. Bytes past the payload may have any value, because a value
/// that includes them is never skipped.
pub(super) trait ByteView<'a>: Copy {
    /// Returns `None` if this kind of view cannot be used at `offset`.
    fn at_offset(body: &'a [u8], offset: usize) -> Option<Self>;
    /// Loads the next eight bytes as a little-endian word.
    fn load_word(self) -> u64;
    /// `index` is 0 or 1.
    fn load_byte(self, index: usize) -> u8;
    /// Whether `length` bytes from `start`, which is at most 2, are known to be ASCII.
    fn is_ascii(self, start: usize, length: usize) -> bool;
    /// All bytes from the offset to the end of the buffer.
    fn remaining_bytes(self) -> &'a [u8];
}

/// A view for offsets with a whole window remaining, which takes one bounds check per operation.
#[derive(Clone, Copy)]
pub(super) struct WindowView<'a> {
    window: &'a [u8; WINDOW_BYTES],
    remaining: &'a [u8],
}

impl<'a> WindowView<'a> {
    /// Like [`ByteView::at_offset`], but faster when `offset` does not increase monotonically in a
    /// loop.
    #[inline(always)]
    pub(super) fn at_arbitrary_offset(bytes: &'a [u8], offset: u32) -> Option<Self> {
        let offset = offset as usize;
        let window = bytes
            .get(offset..offset.checked_add(WINDOW_BYTES)?)?
            .first_chunk()?;
        let remaining = &bytes[offset..];
        Some(WindowView { window, remaining })
    }
}

impl<'a> ByteView<'a> for WindowView<'a> {
    #[inline(always)]
    fn at_offset(body: &'a [u8], offset: usize) -> Option<Self> {
        if offset > body.len().checked_sub(WINDOW_BYTES)? {
            return None;
        }
        let remaining = body.get(offset..)?;
        remaining
            .first_chunk()
            .map(|window| WindowView { window, remaining })
    }

    #[inline(always)]
    fn load_word(self) -> u64 {
        self.window
            .first_chunk()
            .map_or(0, |word| u64::from_le_bytes(*word))
    }

    #[inline(always)]
    fn load_byte(self, index: usize) -> u8 {
        self.window[index]
    }

    #[inline(always)]
    fn is_ascii(self, start: usize, length: usize) -> bool {
        self.window[start..]
            .first_chunk()
            .is_some_and(|window| ascii::is_ascii_prefix(window, length))
    }

    #[inline(always)]
    fn remaining_bytes(self) -> &'a [u8] {
        self.remaining
    }
}

/// A view for the end of a payload, and so for all of a small one. Loads are clamped to stay in
/// bounds.
#[derive(Clone, Copy)]
pub(super) struct ClampedView<'a> {
    body: &'a [u8],
    offset: usize,
}

impl ClampedView<'_> {
    pub(super) const MIN_BODY_BYTES: usize = 16;
}

impl<'a> ByteView<'a> for ClampedView<'a> {
    #[inline(always)]
    fn at_offset(body: &'a [u8], offset: usize) -> Option<Self> {
        (body.len() >= Self::MIN_BODY_BYTES && offset < body.len())
            .then_some(ClampedView { body, offset })
    }

    #[inline(always)]
    fn load_word(self) -> u64 {
        let start = self.offset.min(self.body.len() - 8);
        let word = self.body[start..]
            .first_chunk()
            .map_or(0, |word| u64::from_le_bytes(*word));
        word.wrapping_shr(8 * (self.offset - start) as u32)
    }

    #[inline(always)]
    fn load_byte(self, index: usize) -> u8 {
        self.body[(self.offset + index).min(self.body.len() - 1)]
    }

    #[inline(always)]
    fn is_ascii(self, start: usize, length: usize) -> bool {
        ascii::is_ascii_range(self.body, self.offset + start, length)
    }

    #[inline(always)]
    fn remaining_bytes(self) -> &'a [u8] {
        &self.body[self.offset..]
    }
}

// Each `measure_*` function returns the length of the value in bytes.

/// An int's 32 bits end at the fourth bit of its fifth byte.
const INT_BITS: u32 = 36;
/// A long is always valid if it ends within the word.
const LONG_BITS: u32 = 64;

#[inline(always)]
fn measure_varint(word: u64, max_bits: u32) -> Option<usize> {
    measure_to_stop_bit(word, !word & CONTINUATION_BITS, max_bits)
}

#[inline(always)]
fn measure_optional_varint(word: u64, null_index: u8, max_bits: u32) -> Option<usize> {
    decode_presence(word as u8, null_index)?;
    // The union index is one more possible terminator: its second bit is set here if it selects
    // null.
    let stop_bits = (word ^ (CONTINUATION_BITS << 8 | u64::from(null_index ^ 2)))
        & (CONTINUATION_BITS << 8 | 2);
    measure_to_stop_bit(word, stop_bits, max_bits)
}

/// Counts the bytes of `word` up to the lowest bit of `stop_bits`, if they use only the lowest
/// `max_bits`.
#[inline(always)]
fn measure_to_stop_bit(word: u64, stop_bits: u64, max_bits: u32) -> Option<usize> {
    let used_bits = word & (stop_bits ^ stop_bits.checked_sub(1)?);
    (used_bits.unbounded_shr(max_bits) == 0).then_some(stop_bits.trailing_zeros() as usize / 8 + 1)
}

#[inline(always)]
fn measure_length_prefixed<'a>(view: impl ByteView<'a>, min_length: usize) -> Option<usize> {
    let length = decode_one_byte_varint(view.load_byte(0))?;
    (length >= min_length).then_some(1 + length)
}

#[inline(always)]
fn measure_string<'a>(view: impl ByteView<'a>) -> Option<usize> {
    let length = decode_one_byte_varint(view.load_byte(0))?;
    view.is_ascii(1, length).then_some(1 + length)
}

/// Measures a string that is too long for a window, with a length prefix of one or two bytes.
#[inline(always)]
fn measure_long_string(bytes: &[u8]) -> Option<usize> {
    let (&[first, second], _) = bytes.split_first_chunk()?;
    let (prefix_bytes, high_bits) = select(first < 0x80, (1, 0), (2, usize::from(second)));
    let length = high_bits << 6 | usize::from(first & 0x7f) >> 1;
    let text = bytes.get(prefix_bytes..prefix_bytes + length)?;
    (first & 1 == 0 && high_bits < 0x80 && ascii::is_long_ascii(text))
        .then_some(prefix_bytes + length)
}

#[inline(always)]
fn measure_uuid(bytes: &[u8]) -> Option<usize> {
    let (&length, rest) = bytes.split_first()?;
    let text = rest.first_chunk()?;
    (decode_one_byte_varint(length) == Some(text.len()) && reader::is_uuid(text))
        .then_some(1 + text.len())
}

#[inline(always)]
fn measure_optional_boolean<'a>(view: impl ByteView<'a>, null_index: u8) -> Option<usize> {
    let value_bytes = usize::from(decode_presence(view.load_byte(0), null_index)?);
    // The compiler would turn a choice between the two tests into a branch.
    (usize::from(view.load_byte(1)) >> (8 - 7 * value_bytes) == 0).then_some(1 + value_bytes)
}

#[inline(always)]
fn measure_optional_fixed<'a>(
    view: impl ByteView<'a>,
    null_index: u8,
    bytes: u32,
) -> Option<usize> {
    Some(select(
        decode_presence(view.load_byte(0), null_index)?,
        1 + bytes as usize,
        1,
    ))
}

#[inline(always)]
fn measure_optional_string<'a>(view: impl ByteView<'a>, null_index: u8) -> Option<usize> {
    let (is_present, length_byte) = (
        decode_presence(view.load_byte(0), null_index)?,
        view.load_byte(1),
    );
    let length = decode_one_byte_varint(select(is_present, length_byte, 0))?;
    view.is_ascii(2, length)
        .then_some(select(is_present, 2 + usize::from(length_byte) / 2, 1))
}

#[inline(always)]
fn measure_optional_long_string(bytes: &[u8], null_index: u8) -> Option<usize> {
    let (&index, rest) = bytes.split_first()?;
    decode_presence(index, null_index).filter(|&is_present| is_present)?;
    Some(1 + measure_long_string(rest)?)
}

#[inline(always)]
fn measure_optional_enum<'a>(
    view: impl ByteView<'a>,
    null_index: u8,
    symbol_count: u32,
) -> Option<usize> {
    let is_present = decode_presence(view.load_byte(0), null_index)?;
    decode_choice_index(select(is_present, view.load_byte(1), 0), symbol_count)
        .map(|_| 1 + usize::from(is_present))
}

#[inline(always)]
fn measure_optional_length_prefixed<'a>(
    view: impl ByteView<'a>,
    null_index: u8,
    min_length: u8,
) -> Option<usize> {
    let is_present = decode_presence(view.load_byte(0), null_index)?;
    let length = decode_one_byte_varint(select(is_present, view.load_byte(1), 2))?;
    (length >= min_length.into()).then_some(select(is_present, 2 + length, 1))
}

/// Returns whether a two-branch union is non-null, or `None` unless `index` is a valid one-byte
/// index.
#[inline(always)]
fn decode_presence(index: u8, null_index: u8) -> Option<bool> {
    (index & !2 == 0).then_some(index != null_index)
}

#[inline(always)]
pub(super) fn decode_choice_index(byte: u8, choice_count: u32) -> Option<usize> {
    decode_one_byte_varint(byte).filter(|&index| index < choice_count as usize)
}

/// Decodes a non-negative one-byte varint.
#[inline(always)]
pub(super) fn decode_one_byte_varint(byte: u8) -> Option<usize> {
    (byte & 0x81 == 0).then_some(usize::from(byte) / 2)
}
