//! Rewrites a valid payload so that serde_json, which decodes it for rules, reads the value that
//! validation saw.

use std::borrow::Cow;

use super::duplicate_keys::remove_shadowed_members;
use super::reader::decode_escape;
use super::tape::{JsonTape, MAX_PAYLOAD_DEPTH, TapeTokenKind};
use super::tape_view::{JsonValueView, TapeDocument};
use crate::schema::Leniency;
use crate::schema::json_text::write_canonical_string;

/// A longer integer may exceed the range of a double, and is then clamped to it.
const MAX_DOUBLE_DIGITS: usize = f64::MAX_10_EXP as usize;

pub(in crate::schema) fn normalize_json_payload(body: &[u8], leniency: Leniency) -> Cow<'_, str> {
    let text = decode_utf8_lossy(body, leniency);
    // A long integer covers a whole chunk. Most other chunks are ruled out by their first byte.
    let mut chunks = body.as_chunks::<{ MAX_DOUBLE_DIGITS / 2 }>().0.iter();
    let may_have_long_integer = chunks.any(|chunk| chunk.iter().all(u8::is_ascii_digit));
    if !may_have_long_integer && !leniency.duplicate_keys {
        return text;
    }
    let mut tape = JsonTape::default();
    let is_parsed = tape.parse(&text, MAX_PAYLOAD_DEPTH, leniency).is_ok();
    if !is_parsed || !(may_have_long_integer || tape.has_shadowed_keys) {
        return text;
    }
    remove_shadowed_members(&mut tape.tokens);
    let mut output = String::with_capacity(text.len());
    write_normalized_value(TapeDocument::new(&text, &tape).get_root(), &mut output);
    output.into()
}

/// Replaces invalid UTF-8 and unpaired surrogates with U+FFFD.
fn decode_utf8_lossy(body: &[u8], leniency: Leniency) -> Cow<'_, str> {
    let mut text = String::from_utf8_lossy(body);
    let mut search_start = 0;
    while leniency.invalid_utf8
        && let Some(relative_offset) = text
            .as_bytes()
            .get(search_start..)
            .and_then(|remaining_bytes| memchr::memchr(b'\\', remaining_bytes))
        && let Ok((decoded, escape_end)) =
            decode_escape(text.as_bytes(), search_start + relative_offset, leniency)
    {
        if decoded == char::REPLACEMENT_CHARACTER {
            text.to_mut()
                .replace_range(search_start + relative_offset..escape_end, "\\ufffd");
        }
        search_start = escape_end;
    }
    text
}

fn write_normalized_value(value: JsonValueView, output: &mut String) {
    match value.get_kind() {
        TapeTokenKind::Null => output.push_str("null"),
        TapeTokenKind::False => output.push_str("false"),
        TapeTokenKind::True => output.push_str("true"),
        TapeTokenKind::Integer if value.get_text().len() > MAX_DOUBLE_DIGITS => {
            let nearest_double = value.get_text().parse().unwrap_or(f64::MAX);
            output.push_str(&format!("{:e}", nearest_double.clamp(f64::MIN, f64::MAX)));
        }
        TapeTokenKind::Integer | TapeTokenKind::Float => output.push_str(value.get_text()),
        TapeTokenKind::String | TapeTokenKind::DecodedString | TapeTokenKind::ShadowedKey => {
            write_canonical_string(value.get_text(), output);
        }
        TapeTokenKind::Array => {
            output.push('[');
            for (index, item) in value.iter_items().enumerate() {
                output.extend((index > 0).then_some(','));
                write_normalized_value(item, output);
            }
            output.push(']');
        }
        TapeTokenKind::Object => {
            output.push('{');
            for (index, (key, member)) in value.iter_members().enumerate() {
                output.extend((index > 0).then_some(','));
                write_normalized_value(key, output);
                output.push(':');
                write_normalized_value(member, output);
            }
            output.push('}');
        }
    }
}
