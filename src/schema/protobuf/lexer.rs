//! Splits `.proto` text into tokens, and distinguishes it from a Base64 descriptor.

use std::ops::Range;

use super::error::{MAX_TOKENS, ProtobufSchemaError};
use crate::schema::compile::find_line_and_column_after;

/// The two encodings in which registries store a schema.
pub(super) enum SchemaEncoding<'a> {
    Text(&'a str),
    Base64(&'a str),
}

impl<'a> SchemaEncoding<'a> {
    /// Every statement has a character outside the Base64 alphabet, so only a lone comment could be
    /// mistaken for a descriptor.
    pub(super) fn from_text(text: &'a str) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let trimmed = text.trim_ascii();
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
        if !trimmed.is_empty() && !trimmed.starts_with('/') && trimmed.bytes().all(is_base64) {
            SchemaEncoding::Base64(trimmed)
        } else {
            SchemaEncoding::Text(text)
        }
    }
}

/// Whether a string can contain a line feed. Wire's parser allows it, but the canonical form does
/// not.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum StringNewlineMode {
    SingleLine,
    MultiLine,
}

/// The canonical form is built from these tokens, so their boundaries must never change.
pub(super) fn split_tokens(
    text: &str,
    string_mode: StringNewlineMode,
) -> Result<Vec<Range<usize>>, ProtobufSchemaError> {
    let mut tokens = Vec::new();
    let mut offset = 0;
    while let Some(first_char) = text[offset..].chars().next() {
        let remaining_text = &text[offset..];
        let (len, is_token) = match remaining_text.as_bytes() {
            [b'\t'..=b'\r' | b' ', ..] => (1, false),
            [b'/', b'/', ..] => (
                remaining_text.find('\n').unwrap_or(remaining_text.len()),
                false,
            ),
            [b'/', b'*', ..] => match remaining_text[2..].find("*/") {
                Some(comment_len) => (comment_len + 4, false),
                None => {
                    return Err(build_error_at_offset(
                        text,
                        offset,
                        ProtobufSchemaError::UnterminatedComment,
                    ));
                }
            },
            [b'"' | b'\'', ..] => match scan_string_len(remaining_text.as_bytes(), string_mode) {
                Some(len) => (len, true),
                None => {
                    return Err(build_error_at_offset(
                        text,
                        offset,
                        ProtobufSchemaError::UnterminatedString,
                    ));
                }
            },
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
                (scan_number_len(remaining_text.as_bytes()), true)
            }
            [byte, ..] if is_identifier_byte(*byte) => (
                remaining_text
                    .bytes()
                    .take_while(|b| is_identifier_byte(*b))
                    .count(),
                true,
            ),
            _ => (first_char.len_utf8(), true),
        };
        if is_token {
            if tokens.len() == MAX_TOKENS {
                return Err(ProtobufSchemaError::TooManyTokens);
            }
            tokens.push(offset..offset + len);
        }
        offset += len;
    }
    Ok(tokens)
}

fn is_identifier_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn scan_string_len(bytes: &[u8], mode: StringNewlineMode) -> Option<usize> {
    let mut offset = 1;
    loop {
        match *bytes.get(offset)? {
            b'\n' if mode == StringNewlineMode::SingleLine => return None,
            b'\\' => offset += 2,
            byte if byte == bytes[0] => return Some(offset + 1),
            _ => offset += 1,
        }
    }
}

fn scan_number_len(bytes: &[u8]) -> usize {
    let continues_number = |pair: &&[u8]| {
        is_identifier_byte(pair[1]) || matches!(pair, [_, b'.'] | [b'e' | b'E', b'+' | b'-'])
    };
    1 + bytes.windows(2).take_while(continues_number).count()
}

fn build_error_at_offset(
    text: &str,
    offset: usize,
    cause: ProtobufSchemaError,
) -> ProtobufSchemaError {
    cause.with_position(find_line_and_column_after(&text[..offset]))
}
