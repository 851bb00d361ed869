//! Bounds the memory that validating one payload can take, before any of it is allocated.

use super::tape::MAX_TOKENS;
use crate::schema::work::{self, AllowanceShortage, WorkAllowance};

/// A token on the tape, its entries for duplicate keys and `uniqueItems`, and its view while two
/// containers are compared.
const BYTES_PER_TOKEN: usize = 40;
/// The decoded strings, and the normalized text for rules.
const BYTES_PER_VALID_BYTE: usize = 2;
/// Replacing invalid UTF-8 can triple the text, which is then one more copy.
const BYTES_PER_INVALID_BYTE: usize = 9;

/// Whether the thread's [`WorkAllowance`] covers the worst case for `body`. If not, reports a shortage.
#[inline]
pub(super) fn check_memory_allowance(body: &[u8], is_valid_utf8: bool) -> bool {
    let allowed_bytes = WorkAllowance::get_remaining().memory_bytes;
    let text_bytes = body.len().saturating_mul(match is_valid_utf8 {
        true => BYTES_PER_VALID_BYTE,
        false => BYTES_PER_INVALID_BYTE,
    });
    let estimate_bytes = |token_count: usize| {
        text_bytes.saturating_add(token_count.min(MAX_TOKENS) * BYTES_PER_TOKEN)
    };
    if estimate_bytes(body.len()) <= allowed_bytes {
        return true;
    }
    let min_bytes = estimate_bytes(count_max_tokens(body));
    if min_bytes > allowed_bytes {
        work::report_shortage(AllowanceShortage::Memory { min_bytes });
    }
    min_bytes <= allowed_bytes
}

/// Every token but the first follows one of four characters. The sum of a chunk fits in a byte, which
/// lets the compiler vectorize it.
fn count_max_tokens(body: &[u8]) -> usize {
    let count_in_chunk = |chunk: &[u8]| {
        let is_separator = |&byte: &u8| (byte == b',') | (byte == b':') | (byte | 0x20 == b'{');
        usize::from(
            chunk
                .iter()
                .map(|byte| u8::from(is_separator(byte)))
                .sum::<u8>(),
        )
    };
    1 + body.chunks(128).map(count_in_chunk).sum::<usize>()
}
