//! Byte-level primitives for Protobuf's wire format.
//!
//! These functions take the whole payload and an offset, and return the offset after the value.
//! They read zeros past the end of the payload and ignore the end of a nested message, so that they
//! can load whole words. The caller compares the returned offset with its own end offset.

use crate::schema::word_ops::{apply_mask, get_prefix_mask, load_word};

/// The wire types: the low three bits of a tag.
pub(super) mod wire {
    pub(in super::super) const VARINT: u32 = 0;
    pub(in super::super) const FIXED64: u32 = 1;
    pub(in super::super) const LENGTH_DELIMITED: u32 = 2;
    pub(in super::super) const START_GROUP: u32 = 3;
    pub(in super::super) const END_GROUP: u32 = 4;
    pub(in super::super) const FIXED32: u32 = 5;
}

const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

#[inline(always)]
fn get_byte(bytes: &[u8], offset: usize) -> u8 {
    bytes.get(offset).copied().unwrap_or(0)
}

/// Rejects more than 64 bits, which some parsers truncate and others reject.
#[inline(never)]
pub(super) fn read_varint(bytes: &[u8], offset: usize) -> Option<(u64, usize)> {
    let mut value = 0;
    for i in 0..10 {
        let byte = get_byte(bytes, offset + i);
        value |= u64::from(byte & 0x7f) << (7 * i);
        if byte < 0x80 {
            return (i < 9 || byte <= 1).then_some((value, offset + i + 1));
        }
    }
    None
}

/// Reads a tag or a length. C++ reads at most five bytes of either.
#[inline(always)]
pub(super) fn read_varint32(bytes: &[u8], offset: usize) -> Option<(u32, usize)> {
    let first_byte = u32::from(get_byte(bytes, offset));
    if first_byte < 0x80 {
        return Some((first_byte, offset + 1));
    }
    let second_byte = u32::from(get_byte(bytes, offset + 1));
    if second_byte < 0x80 {
        return Some((first_byte & 0x7f | second_byte << 7, offset + 2));
    }
    let (value, end) = read_varint(bytes, offset).filter(|(_, end)| end - offset <= 5)?;
    Some((value.try_into().ok()?, end))
}

/// Skips a varint whose value satisfies `is_in_range`. Any varint of up to `SAFE_BYTES` bytes does,
/// so those are not decoded.
#[inline(always)]
pub(super) fn skip_varint<const SAFE_BYTES: usize>(
    bytes: &[u8],
    offset: usize,
    is_in_range: impl Fn(u64) -> bool,
) -> Option<usize> {
    let continuation_count =
        ((!load_word(bytes, offset) & HIGH_BITS).trailing_zeros() / 8) as usize;
    if continuation_count < SAFE_BYTES {
        return Some(offset + continuation_count + 1);
    }
    let (value, end) = read_varint(bytes, offset)?;
    is_in_range(value).then_some(end)
}

/// Whether `bytes[start..end]` exists and is UTF-8.
#[inline(always)]
pub(super) fn is_utf8(bytes: &[u8], start: usize, end: usize) -> bool {
    const BLOCK_BYTES: usize = 32;
    // Testing a whole block takes no branch on the length, which a processor could not predict.
    let len = end - start;
    if len <= BLOCK_BYTES
        && let Some(block) = bytes
            .get(start..start + BLOCK_BYTES)
            .and_then(<[u8]>::first_chunk::<BLOCK_BYTES>)
        && apply_mask(block, get_prefix_mask(len)) == 0
    {
        return true;
    }
    bytes.get(start..end).is_some_and(is_utf8_slow)
}

#[inline(never)]
fn is_utf8_slow(text: &[u8]) -> bool {
    text.is_ascii() || simdutf8::basic::from_utf8(text).is_ok()
}
