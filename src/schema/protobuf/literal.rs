//! Converts the literals of `.proto` text to values.

use super::types::{FieldKind, ProtobufTypePool};
use super::wire_value::OwnedWireValue;

/// Parses a decimal, hexadecimal or octal integer. `08` is decimal, as in Confluent's parser.
pub(super) fn parse_integer(text: &str) -> Option<i128> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let magnitude = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => u64::from_str_radix(digits, 8).or_else(|_| digits.parse()),
        _ => digits.parse(),
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    Some(sign * i128::from(magnitude.ok()?))
}

/// Returns the value of type `kind` that `literal` denotes, as it is encoded in a payload.
pub(super) fn parse_scalar_literal(
    pool: &ProtobufTypePool,
    kind: FieldKind,
    literal: &[u8],
) -> Option<OwnedWireValue> {
    if matches!(kind, FieldKind::String | FieldKind::Bytes) {
        return Some(OwnedWireValue::Bytes(literal.into()));
    }
    let text = str::from_utf8(literal).ok()?;
    let parse_double = || {
        (text.parse::<f64>().ok())
            .or_else(|| text.strip_suffix(['f', 'F'])?.parse().ok())
            .or_else(|| Some(parse_integer(text)? as f64))
    };
    Some(OwnedWireValue::Bits(match kind {
        FieldKind::Message(_) => return None,
        FieldKind::Double => parse_double()?.to_bits(),
        FieldKind::Float => (parse_double()? as f32).to_bits().into(),
        FieldKind::Bool => text.eq_ignore_ascii_case("true").into(),
        FieldKind::Enum(id) => match pool.enums[id].numbers_by_name.get(text) {
            Some(&number) => i64::from(number) as u64,
            None => parse_integer(text)? as u64,
        },
        FieldKind::Sint32 | FieldKind::Sint64 => {
            let value = parse_integer(text)? as i64;
            ((value << 1) ^ (value >> 63)) as u64
        }
        _ => parse_integer(text)? as u64,
    }))
}

/// Decodes the escapes in the contents of a string. An unknown escape denotes its own character,
/// because some registries print backslashes without escaping them.
pub(super) fn unescape_string(mut remaining: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(remaining.len());
    while let Some(&byte) = remaining.split_off_first() {
        if byte != b'\\' {
            output.push(byte);
        } else if let Some(value) = take_digits(&mut remaining, 8, 3) {
            output.push(value as u8);
        } else if let Some(&escape) = remaining.split_off_first() {
            decode_escape(escape, &mut remaining, &mut output);
        }
    }
    output
}

fn decode_escape(escape: u8, remaining: &mut &[u8], output: &mut Vec<u8>) {
    output.push(match escape {
        b'a' => 0x07,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'v' => 0x0b,
        b'x' | b'X' => take_digits(remaining, 16, 2).map_or(escape, |value| value as u8),
        b'u' | b'U' if let Some(character) = take_code_point(escape, remaining) => {
            return output.extend(character.encode_utf8(&mut [0; 4]).bytes());
        }
        _ => escape,
    });
}

/// Reads the digits after `\u` or `\U`, and a second `\u` if the two form a surrogate pair.
fn take_code_point(escape: u8, remaining: &mut &[u8]) -> Option<char> {
    let mut code_point = take_digits(remaining, 16, if escape == b'u' { 4 } else { 8 })?;
    if (0xd800..0xdc00).contains(&code_point)
        && let Some(mut after_pair) = remaining.strip_prefix(b"\\u")
        && let Some(low_surrogate @ 0xdc00..0xe000) = take_digits(&mut after_pair, 16, 4)
    {
        code_point = 0x10000 + ((code_point - 0xd800) << 10) + (low_surrogate - 0xdc00);
        *remaining = after_pair;
    }
    Some(char::from_u32(code_point).unwrap_or(char::REPLACEMENT_CHARACTER))
}

/// Reads from one to `max_count` digits.
fn take_digits(remaining: &mut &[u8], radix: u32, max_count: usize) -> Option<u32> {
    let bytes = remaining.iter().take(max_count);
    let digits = bytes.map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, value) = digits.fold((0, 0), |(count, value), digit| {
        (count + 1, value * radix + digit)
    });
    *remaining = &remaining[count..];
    (count > 0).then_some(value)
}

/// The inverse of [`unescape_string`], for a default of type `bytes` in a descriptor.
pub(super) fn escape_bytes(bytes: &[u8]) -> Vec<u8> {
    let mut output = Vec::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' | b'\n' | b'\r' | b'\t' => output.extend(byte.escape_ascii()),
            _ => output.extend(format!("\\{byte:03o}").bytes()),
        }
    }
    output
}
