//! Validates that a payload is one JSON value, and tokenizes it into a flat, reused buffer (the
//! tape).
//!
//! The grammar is RFC 8259's. Parsers disagree about duplicate keys in one object, unpaired
//! surrogates, and non-integer literals outside the range of a double, so those are rejected
//! too. So is a payload that exceeds a default limit of Jackson, the parser of Java's consumers.

use super::number::{MAX_NUMBER_DIGITS, has_valid_scale};
use super::reader::{
    JsonParseError, JsonParseErrorKind, compute_key_fingerprint, decode_escape, fail_at,
    find_unescaped_run_end, peek_non_whitespace, skip_digits,
};
use crate::schema::Leniency;

/// Bounds a tape at 48 MiB.
pub(super) const MAX_TOKENS: usize = 1 << 22;

/// Jackson's limits. A key is measured in UTF-8 bytes, and a string in UTF-16 code units.
pub(super) const MAX_PAYLOAD_DEPTH: usize = 1000;
pub(super) const MAX_KEY_BYTES: usize = 50_000;
pub(super) const MAX_STRING_LENGTH: usize = 20_000_000;

/// A thread retains its buffers between payloads only up to this many elements.
const MAX_RETAINED_CAPACITY: usize = 1 << 16;

/// Up to this many keys, a Bloom filter finds duplicates faster than sorting does.
const MAX_BLOOM_FILTER_KEYS: usize = 256;

#[derive(Default)]
pub(super) struct JsonTape {
    /// In the order of the text. A member is its key, then its value.
    pub(super) tokens: Vec<TapeToken>,
    /// The strings that had escapes, decoded.
    pub(super) decoded: String,
    /// After an error, the containers that enclose its offset, outermost first.
    pub(super) open_containers: Vec<OpenContainer>,
    /// Whether `tokens` has a [`TapeTokenKind::ShadowedKey`].
    pub(super) has_shadowed_keys: bool,
    /// The fingerprint and token index of each key of the open objects.
    keys: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub(super) struct TapeToken {
    pub(super) kind: TapeTokenKind,
    /// For a scalar, the start offset of its text. For a container, its number of members or items.
    pub(super) start: u32,
    /// For a scalar, the end offset of its text. For a container, the index after its last token.
    pub(super) end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TapeTokenKind {
    Null,
    False,
    True,
    /// Written without a fraction or an exponent.
    Integer,
    Float,
    String,
    /// A string whose text is in [`JsonTape::decoded`].
    DecodedString,
    /// A key that occurs again later in its object. `duplicate_keys` removes it before evaluation.
    ShadowedKey,
    Array,
    Object,
}

#[derive(Clone, Copy)]
pub(super) struct OpenContainer {
    pub(super) token_index: u32,
    /// The token index of the key of the current member, or 0 if there is none.
    pub(super) key_index: u32,
}

impl TapeToken {
    #[inline(always)]
    pub(super) fn is_container(self) -> bool {
        matches!(self.kind, TapeTokenKind::Array | TapeTokenKind::Object)
    }

    /// Returns the index after the last token of the value that starts with this one, at `index`.
    #[inline(always)]
    pub(super) fn get_next_index(self, index: usize) -> usize {
        if self.is_container() {
            self.end as usize
        } else {
            index + 1
        }
    }

    #[inline(always)]
    pub(super) fn get_text<'a>(self, text: &'a str, decoded: &'a str) -> &'a str {
        let source = if self.kind == TapeTokenKind::DecodedString {
            decoded
        } else {
            text
        };
        source
            .get(self.start as usize..self.end as usize)
            .unwrap_or("")
    }
}

impl JsonTape {
    /// Tokenizes `text`, and returns the offset where the value ends.
    pub(super) fn parse(
        &mut self,
        text: &str,
        max_depth: usize,
        leniency: Leniency,
    ) -> Result<usize, JsonParseError> {
        self.tokens.clear();
        self.decoded.clear();
        self.open_containers.clear();
        self.keys.clear();
        self.has_shadowed_keys = false;
        if u32::try_from(text.len()).is_err() {
            return fail_at(0, JsonParseErrorKind::TooLarge);
        }
        let end = self.parse_value(text, max_depth, leniency)?;
        if end > MAX_STRING_LENGTH && self.has_too_long_string(text) {
            return fail_at(0, JsonParseErrorKind::StringTooLong);
        }
        let (_, offset) = peek_non_whitespace(text.as_bytes(), end);
        // Parsers read `083` or `nullx` as one invalid token, not as a value and trailing text.
        let is_delimited =
            offset > end || matches!(text.as_bytes()[..end], [.., b'}' | b']' | b'"']);
        if offset < text.len() && !(leniency.trailing_bytes && is_delimited) {
            return fail_at(offset, JsonParseErrorKind::TrailingText);
        }
        Ok(end)
    }

    #[cold]
    fn has_too_long_string(&self, text: &str) -> bool {
        let strings = self.tokens.iter().filter(|token| !token.is_container());
        strings
            .map(|token| token.get_text(text, &self.decoded))
            .any(|string| {
                string.len() > MAX_STRING_LENGTH
                    && string.encode_utf16().count() > MAX_STRING_LENGTH
            })
    }

    /// Frees the buffers if a large payload grew them beyond `MAX_RETAINED_CAPACITY`.
    #[inline]
    pub(super) fn release_large_buffers(&mut self) {
        if self.tokens.capacity() > MAX_RETAINED_CAPACITY
            || self.decoded.capacity() > 16 * MAX_RETAINED_CAPACITY
        {
            *self = JsonTape::default();
        }
    }

    fn parse_value(
        &mut self,
        text: &str,
        max_depth: usize,
        leniency: Leniency,
    ) -> Result<usize, JsonParseError> {
        let bytes = text.as_bytes();
        let mut offset = 0;
        // For the innermost open container: whether it is an object, and its child count so far.
        let (mut in_object, mut child_count) = (false, 0_u32);
        loop {
            if in_object {
                offset = self.parse_key(text, offset, leniency)?;
            }
            if self.tokens.len() >= MAX_TOKENS {
                return fail_at(offset, JsonParseErrorKind::TooLarge);
            }
            child_count += 1;
            let (first_byte, start) = peek_non_whitespace(bytes, offset);
            offset = match first_byte {
                b'"' => self.parse_string(text, start + 1, leniency)?,
                b'-' | b'0'..=b'9' => self.parse_number(text, start)?,
                b'{' | b'[' => {
                    if self.open_containers.len() >= max_depth {
                        return fail_at(start, JsonParseErrorKind::TooDeep);
                    }
                    in_object = first_byte == b'{';
                    let token_index = self.tokens.len() as u32;
                    self.open_containers.push(OpenContainer {
                        token_index,
                        key_index: 0,
                    });
                    // Until it closes, a container's token stores its parent's child count.
                    let kind = if in_object {
                        TapeTokenKind::Object
                    } else {
                        TapeTokenKind::Array
                    };
                    self.push_token(kind, child_count as usize, 0);
                    child_count = 0;
                    let (next_byte, content_offset) = peek_non_whitespace(bytes, start + 1);
                    // Each closing bracket is two above its opening one in ASCII.
                    if next_byte != first_byte + 2 {
                        offset = content_offset;
                        continue;
                    }
                    content_offset
                }
                b'n' => self.parse_literal(bytes, start, b"null", TapeTokenKind::Null)?,
                b't' => self.parse_literal(bytes, start, b"true", TapeTokenKind::True)?,
                b'f' => self.parse_literal(bytes, start, b"false", TapeTokenKind::False)?,
                _ => return fail_at(start, JsonParseErrorKind::Expected("a value")),
            };
            loop {
                if self.open_containers.is_empty() {
                    return Ok(offset);
                }
                let (next_byte, delimiter_offset) = peek_non_whitespace(bytes, offset);
                offset = delimiter_offset + 1;
                match next_byte {
                    b',' => break,
                    b'}' if in_object => self.validate_unique_keys(
                        text,
                        delimiter_offset,
                        child_count as usize,
                        leniency,
                    )?,
                    b']' if !in_object => {}
                    _ if in_object => {
                        return fail_at(
                            delimiter_offset,
                            JsonParseErrorKind::Expected("`,` or `}`"),
                        );
                    }
                    _ => {
                        return fail_at(
                            delimiter_offset,
                            JsonParseErrorKind::Expected("`,` or `]`"),
                        );
                    }
                }
                (in_object, child_count) = self.close_container(child_count);
            }
        }
    }

    /// Closes the innermost container. Returns whether its parent is an object, and the parent's
    /// child count.
    #[inline(always)]
    fn close_container(&mut self, child_count: u32) -> (bool, u32) {
        let end = self.tokens.len() as u32;
        let token_index = self
            .open_containers
            .pop()
            .map_or(0, |container| container.token_index);
        let token = &mut self.tokens[token_index as usize];
        token.end = end;
        let parent_child_count = std::mem::replace(&mut token.start, child_count);
        (
            self.open_containers
                .last()
                .is_some_and(|container| container.key_index != 0),
            parent_child_count,
        )
    }

    #[inline(always)]
    fn push_token(&mut self, kind: TapeTokenKind, start: usize, end: usize) {
        let (start, end) = (start as u32, end as u32);
        self.tokens.push(TapeToken { kind, start, end });
    }

    #[inline(always)]
    fn set_current_key(&mut self, key_index: u32) {
        if let Some(container) = self.open_containers.last_mut() {
            container.key_index = key_index;
        }
    }

    /// Parses a key and its colon.
    #[inline(always)]
    fn parse_key(
        &mut self,
        text: &str,
        offset: usize,
        leniency: Leniency,
    ) -> Result<usize, JsonParseError> {
        let bytes = text.as_bytes();
        self.set_current_key(0);
        let (first_byte, offset) = peek_non_whitespace(bytes, offset);
        if first_byte != b'"' {
            return fail_at(
                offset,
                JsonParseErrorKind::Expected("a key in double quotes"),
            );
        }
        let index = self.tokens.len();
        let end = self.parse_string(text, offset + 1, leniency)?;
        let token = self.tokens[index];
        if (token.end - token.start) as usize > MAX_KEY_BYTES {
            return fail_at(offset, JsonParseErrorKind::KeyTooLong);
        }
        let source = if token.kind == TapeTokenKind::DecodedString {
            self.decoded.as_bytes()
        } else {
            bytes
        };
        let fingerprint = compute_key_fingerprint(source, token.start as usize, token.end as usize);
        self.keys.push((fingerprint, index as u32));
        self.set_current_key(index as u32);
        match peek_non_whitespace(bytes, end) {
            (b':', offset) => Ok(offset + 1),
            (_, offset) => fail_at(offset, JsonParseErrorKind::Expected("`:`")),
        }
    }

    /// Rejects or marks duplicates among the last `key_count` keys, then removes those keys from
    /// `self.keys`.
    fn validate_unique_keys(
        &mut self,
        text: &str,
        offset: usize,
        key_count: usize,
        leniency: Leniency,
    ) -> Result<(), JsonParseError> {
        let first_index = self.keys.len() - key_count;
        let keys = &mut self.keys[first_index..];
        let sort_key = |&(fingerprint, token_index): &(u32, u32)| {
            (
                fingerprint,
                self.tokens[token_index as usize].get_text(text, &self.decoded),
            )
        };
        let duplicate_index = if key_count <= MAX_BLOOM_FILTER_KEYS {
            let mut filter = [0_u64; 32];
            let mut is_duplicate = |index: usize, key: &(u32, u32)| {
                let (word, bit) = (&mut filter[key.0 as usize >> 27], 1 << (key.0 >> 21 & 63));
                let was_set = *word & bit != 0;
                *word |= bit;
                was_set
                    && keys[..index].iter().any(|earlier_key| {
                        earlier_key.0 == key.0 && sort_key(earlier_key) == sort_key(key)
                    })
            };
            let duplicate = keys
                .iter()
                .enumerate()
                .find(|(index, key)| is_duplicate(*index, key));
            duplicate.map(|(_, key)| key.1)
        } else {
            keys.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| sort_key(a).cmp(&sort_key(b))));
            let duplicate = keys
                .windows(2)
                .find(|pair| sort_key(&pair[0]) == sort_key(&pair[1]));
            duplicate.map(|pair| pair[0].1)
        };
        if let Some(key_index) = duplicate_index {
            if !leniency.duplicate_keys {
                self.set_current_key(key_index);
                return fail_at(offset, JsonParseErrorKind::DuplicateKey);
            }
            self.mark_shadowed_keys(text, first_index);
        }
        self.keys.truncate(first_index);
        Ok(())
    }

    /// Marks all but the last occurrence of each key in `self.keys[first_index..]`.
    #[cold]
    fn mark_shadowed_keys(&mut self, text: &str, first_index: usize) {
        let keys = &mut self.keys[first_index..];
        let get_key =
            |tokens: &[TapeToken], index: u32| tokens[index as usize].get_text(text, &self.decoded);
        keys.sort_unstable_by_key(|&(_, index)| (get_key(&self.tokens, index), index));
        for &[(_, index), (_, next_index)] in keys.array_windows() {
            if get_key(&self.tokens, index) == get_key(&self.tokens, next_index) {
                self.tokens[index as usize].kind = TapeTokenKind::ShadowedKey;
            }
        }
        self.has_shadowed_keys = true;
    }

    /// `start` is just after the opening quote.
    #[inline(always)]
    fn parse_string(
        &mut self,
        text: &str,
        start: usize,
        leniency: Leniency,
    ) -> Result<usize, JsonParseError> {
        let end = find_unescaped_run_end(text.as_bytes(), start);
        if text.as_bytes().get(end) != Some(&b'"') {
            return self.parse_escaped_string(text, start, leniency);
        }
        self.push_token(TapeTokenKind::String, start, end);
        Ok(end + 1)
    }

    #[inline(never)]
    fn parse_escaped_string(
        &mut self,
        text: &str,
        mut offset: usize,
        leniency: Leniency,
    ) -> Result<usize, JsonParseError> {
        let bytes = text.as_bytes();
        let start = self.decoded.len();
        loop {
            let end = find_unescaped_run_end(bytes, offset);
            self.decoded.push_str(text.get(offset..end).unwrap_or(""));
            match bytes.get(end) {
                Some(b'"') => {
                    self.push_token(TapeTokenKind::DecodedString, start, self.decoded.len());
                    return Ok(end + 1);
                }
                Some(b'\\') => {
                    let character;
                    (character, offset) = decode_escape(bytes, end, leniency)?;
                    self.decoded.push(character);
                }
                Some(_) => return fail_at(end, JsonParseErrorKind::UnescapedControl),
                None => return fail_at(end, JsonParseErrorKind::Expected("a closing quote")),
            }
        }
    }

    #[inline(always)]
    fn parse_number(&mut self, text: &str, start: usize) -> Result<usize, JsonParseError> {
        /// Fewer digits than this cannot exceed any limit without an exponent.
        const SAFE_DIGITS: usize = 300;
        let bytes = text.as_bytes();
        let mut offset = start + usize::from(bytes.get(start) == Some(&b'-'));
        offset = if bytes.get(offset) == Some(&b'0') {
            offset + 1
        } else {
            skip_digits(bytes, offset)?
        };
        let mut kind = TapeTokenKind::Integer;
        if bytes.get(offset) == Some(&b'.') {
            (kind, offset) = (TapeTokenKind::Float, skip_digits(bytes, offset + 1)?);
        }
        let has_exponent = matches!(bytes.get(offset), Some(b'e' | b'E'));
        if has_exponent {
            offset += 1 + usize::from(matches!(bytes.get(offset + 1), Some(b'+' | b'-')));
            (kind, offset) = (TapeTokenKind::Float, skip_digits(bytes, offset)?);
        }
        if (has_exponent || offset - start > SAFE_DIGITS)
            && let Some(error_kind) = find_number_error(&text[start..offset], kind)
        {
            return fail_at(start, error_kind);
        }
        self.push_token(kind, start, offset);
        Ok(offset)
    }

    #[inline(always)]
    fn parse_literal(
        &mut self,
        bytes: &[u8],
        offset: usize,
        keyword: &[u8],
        kind: TapeTokenKind,
    ) -> Result<usize, JsonParseError> {
        if !bytes[offset..].starts_with(keyword) {
            return fail_at(offset, JsonParseErrorKind::Expected("a value"));
        }
        self.push_token(kind, offset, offset);
        Ok(offset + keyword.len())
    }
}

/// Java and Python read an integer literal exactly. Python reads any other number as a double.
fn find_number_error(literal: &str, kind: TapeTokenKind) -> Option<JsonParseErrorKind> {
    if literal.len() > MAX_NUMBER_DIGITS
        && literal.bytes().filter(u8::is_ascii_digit).count() > MAX_NUMBER_DIGITS
    {
        return Some(JsonParseErrorKind::NumberTooLong);
    }
    match literal.parse::<f64>() {
        _ if kind == TapeTokenKind::Integer => None,
        Ok(value) if value.is_normal() => None,
        Ok(value) if value.is_finite() => {
            (!has_valid_scale(literal)).then_some(JsonParseErrorKind::ExponentOutOfRange)
        }
        _ => Some(JsonParseErrorKind::NumberOutOfRange),
    }
}
