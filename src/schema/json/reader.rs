//! Byte-level primitives for JSON text. Strings and digits are scanned eight bytes at a time.

use crate::schema::Leniency;
use crate::schema::word_ops::load_word;

const LOW_BITS: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * LOW_BITS;

#[derive(Clone, Copy)]
pub(super) struct JsonParseError {
    pub(super) offset: usize,
    pub(super) kind: JsonParseErrorKind,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum JsonParseErrorKind {
    Expected(&'static str),
    InvalidEscape,
    UnescapedControl,
    InvalidUtf8,
    UnpairedSurrogate,
    NumberOutOfRange,
    ExponentOutOfRange,
    DuplicateKey,
    TrailingText,
    TooDeep,
    TooLarge,
    NumberTooLong,
    KeyTooLong,
    StringTooLong,
}

#[cold]
pub(super) fn fail_at<T>(offset: usize, kind: JsonParseErrorKind) -> Result<T, JsonParseError> {
    Err(JsonParseError { offset, kind })
}

/// Returns the first non-whitespace byte at or after `offset` (0 at the end of input), and its
/// offset.
#[inline(always)]
pub(super) fn peek_non_whitespace(bytes: &[u8], mut offset: usize) -> (u8, usize) {
    loop {
        let byte = bytes.get(offset).copied().unwrap_or(0);
        if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            return (byte, offset);
        }
        offset += 1;
    }
}

/// Returns the offset of the first byte whose high bit `match_terminators` sets. The bits of later
/// bytes may be wrong.
#[inline(always)]
fn find_run_end(bytes: &[u8], mut offset: usize, match_terminators: impl Fn(u64) -> u64) -> usize {
    loop {
        let terminator_bits = match_terminators(load_word(bytes, offset)) & HIGH_BITS;
        if terminator_bits != 0 {
            return offset + terminator_bits.trailing_zeros() as usize / 8;
        }
        offset += 8;
    }
}

/// Returns the offset of the next quote, backslash or control character, or of the end of input.
#[inline(always)]
pub(super) fn find_unescaped_run_end(bytes: &[u8], offset: usize) -> usize {
    find_run_end(bytes, offset, |word| {
        // Flipping bit 1 moves the quote to 0x20, just above the control characters.
        let quote_or_control = (word ^ (2 * LOW_BITS)).wrapping_sub(0x21 * LOW_BITS);
        let backslash = (word ^ (u64::from(b'\\') * LOW_BITS)).wrapping_sub(LOW_BITS);
        (quote_or_control | backslash) & !word
    })
}

/// Skips one or more digits, and returns the offset after them.
#[inline(always)]
pub(super) fn skip_digits(bytes: &[u8], offset: usize) -> Result<usize, JsonParseError> {
    let end = find_run_end(bytes, offset, |word| {
        word.wrapping_add((0x7f - u64::from(b'9')) * LOW_BITS)
            | word.wrapping_sub(u64::from(b'0') * LOW_BITS)
    });
    if end == offset {
        return fail_at(offset, JsonParseErrorKind::Expected("a digit"));
    }
    Ok(end)
}

/// Hashes the key `bytes[start..end]`. Equal keys have equal fingerprints; different keys rarely
/// do.
#[inline(always)]
pub(super) fn compute_key_fingerprint(bytes: &[u8], start: usize, end: usize) -> u32 {
    const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let len = end - start;
    let excess_bits = 64 - 8 * len.min(8) as u32;
    let word_offsets = [start, start + len.saturating_sub(8)];
    let [head, tail] = word_offsets.map(|offset| {
        load_word(bytes, offset)
            .unbounded_shl(excess_bits)
            .unbounded_shr(excess_bits)
    });
    let mixed = (head ^ len as u64).wrapping_mul(MULTIPLIER).rotate_left(29) ^ tail;
    (mixed.wrapping_mul(MULTIPLIER) >> 32) as u32
}

/// Decodes the escape whose backslash is at `offset`. Also returns the offset after it.
pub(super) fn decode_escape(
    bytes: &[u8],
    offset: usize,
    leniency: Leniency,
) -> Result<(char, usize), JsonParseError> {
    let character = match bytes.get(offset + 1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => {
            let Some(first_unit) = parse_code_unit(bytes, offset) else {
                return fail_at(offset, JsonParseErrorKind::InvalidEscape);
            };
            let units = [first_unit, parse_code_unit(bytes, offset + 6).unwrap_or(0)];
            return match char::decode_utf16(units).next() {
                Some(Ok(decoded)) => Ok((decoded, offset + 6 * decoded.len_utf16())),
                _ if leniency.invalid_utf8 => Ok((char::REPLACEMENT_CHARACTER, offset + 6)),
                _ => fail_at(offset, JsonParseErrorKind::UnpairedSurrogate),
            };
        }
    };
    Ok((character, offset + 2))
}

fn parse_code_unit(bytes: &[u8], offset: usize) -> Option<u16> {
    let mut hex_digits = bytes.get(offset..offset + 6)?.strip_prefix(b"\\u")?.iter();
    hex_digits.try_fold(0, |unit, byte| {
        Some(unit << 4 | char::from(*byte).to_digit(16)? as u16)
    })
}
