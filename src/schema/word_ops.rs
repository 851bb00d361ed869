//! Loads and masks several payload bytes at once, for the validators of every format.

/// Loads eight bytes from `offset` as a little-endian word. Bytes past the end read as zero.
#[inline(always)]
pub(super) fn load_word(bytes: &[u8], offset: usize) -> u64 {
    match bytes
        .get(offset..offset.wrapping_add(8))
        .and_then(<[u8]>::first_chunk)
    {
        Some(chunk) => u64::from_le_bytes(*chunk),
        None => load_partial_word(bytes, offset),
    }
}

#[inline]
fn load_partial_word(bytes: &[u8], offset: usize) -> u64 {
    match bytes.last_chunk() {
        Some(chunk) if offset < bytes.len() => {
            u64::from_le_bytes(*chunk) >> (8 * (offset + 8 - bytes.len()))
        }
        _ => {
            let rest = bytes.get(offset..).unwrap_or(&[]).iter().rev();
            rest.fold(0, |word, byte| word << 8 | u64::from(*byte))
        }
    }
}

const MAX_MASK_BYTES: usize = 64;

/// [`MAX_MASK_BYTES`] bytes with the high bit set, then as many zeros. Its slices select the first
/// bytes of a window.
static PREFIX_MASK_TABLE: [u8; 2 * MAX_MASK_BYTES] = {
    let mut mask = [0; 2 * MAX_MASK_BYTES];
    let mut index = 0;
    while index < MAX_MASK_BYTES {
        mask[index] = 0x80;
        index += 1;
    }
    mask
};

/// Returns a mask with the high bit set in each of its first `count` bytes, up to
/// [`MAX_MASK_BYTES`].
#[inline(always)]
pub(super) fn get_prefix_mask<const N: usize>(count: usize) -> &'static [u8; N] {
    PREFIX_MASK_TABLE[MAX_MASK_BYTES.saturating_sub(count)..]
        .first_chunk()
        .unwrap_or(&[0x80; N])
}

/// Returns zero if and only if `window` has none of the bits of `mask` set.
#[inline(always)]
pub(super) fn apply_mask<const N: usize>(window: &[u8; N], mask: &[u8; N]) -> u64 {
    let words = window.as_chunks().0.iter().zip(mask.as_chunks().0);
    words.fold(0, |bits, (word, mask)| {
        bits | u64::from_ne_bytes(*word) & u64::from_ne_bytes(*mask)
    })
}
