//! Tests whether a string is ASCII, in which case it needs no UTF-8 validation. The tests mask
//! whole windows instead of looping over bytes, so they compile to vector instructions and do not
//! branch on the length.

use crate::schema::word_ops::{apply_mask, get_prefix_mask};

/// Lengths below this fit a one-byte varint.
pub(super) const SHORT_STRING_BYTES: usize = 64;

/// Whether the first `length` bytes of `window` are ASCII, and `length` is under
/// [`SHORT_STRING_BYTES`].
#[inline(always)]
pub(super) fn is_ascii_prefix(window: &[u8; SHORT_STRING_BYTES], length: usize) -> bool {
    length < SHORT_STRING_BYTES && apply_mask(window, get_prefix_mask(length)) == 0
}

/// Whether the in-bounds part of `body[start..start + length]` is known to be ASCII, using 16-byte
/// loads that stay inside `body`. Returns `false` if `length` exceeds 32.
#[inline(always)]
pub(super) fn is_ascii_range(body: &[u8], start: usize, length: usize) -> bool {
    let to_bits = |bytes: &[u8; 16]| u128::from_ne_bytes(*bytes);
    if length > 32 {
        return false;
    }
    if let Some(span) = body.get(start..start + length.max(16))
        && let (Some(head), Some(tail)) = (span.first_chunk(), span.last_chunk())
    {
        // `head` and `tail` are the same bytes unless the string covers both entirely.
        return (to_bits(head) | to_bits(tail)) & to_bits(get_prefix_mask(length)) == 0;
    }
    let (Some(last_chunk), Some(chunk_offset)) =
        (body.last_chunk(), (start + 16).checked_sub(body.len()))
    else {
        return false;
    };
    to_bits(last_chunk)
        & (to_bits(get_prefix_mask(chunk_offset + length)) ^ to_bits(get_prefix_mask(chunk_offset)))
        == 0
}

/// Whether `text` is ASCII and has at least 32 bytes. The last window overlaps the previous one,
/// because a byte-by-byte loop over the tail would be mispredicted.
#[inline(always)]
pub(super) fn is_long_ascii(text: &[u8]) -> bool {
    let is_ascii = |window: &[u8; 32]| apply_mask(window, &[0x80; 32]) == 0;
    text.last_chunk().is_some_and(is_ascii) && text.as_chunks().0.iter().all(is_ascii)
}
