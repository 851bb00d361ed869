//! Serializes the canonical form of a JSON text.

use super::parse::Json;
use crate::schema::SchemaCompileError;

/// Returns the canonical form of a JSON text. Schema ids are hashed from it and stored in records
/// permanently, so these rules must never change:
///
/// 1. A leading byte order mark, `//` and `/* */` comments, and whitespace outside strings are
///    dropped.
/// 2. Escapes in strings and keys are decoded. An escaped surrogate that is not half of a pair
///    becomes U+FFFD. Unicode is not normalised.
/// 3. Of an object's members with the same decoded key, the last is kept. Members are sorted by
///    the UTF-8 bytes of their decoded keys. Arrays keep their order.
/// 4. Strings and keys are written with `\"` for a quote, `\\` for a backslash, and `\u00xx` in
///    lower-case hex for U+0000 to U+001F. Every other character stands for itself.
/// 5. Numbers, `true`, `false` and `null` are kept as written, so `1.0` and `1` differ.
pub fn canonicalize_json(text: &str) -> Result<String, SchemaCompileError> {
    Ok(format_canonical(&Json::parse(text)?))
}

pub(in crate::schema) fn format_canonical(json: &Json) -> String {
    let mut output = String::new();
    write_canonical(json, &mut output);
    output
}

fn write_canonical(json: &Json, output: &mut String) {
    match json {
        Json::Null => output.push_str("null"),
        Json::Bool(value) => output.push_str(if *value { "true" } else { "false" }),
        Json::Number(digits) => output.push_str(digits),
        Json::String(text) => write_canonical_string(text, output),
        Json::Array(items) => {
            output.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    output.push(',');
                }
                write_canonical(item, output);
            }
            output.push(']');
        }
        Json::Object(members) => {
            output.push('{');
            for (index, (key, value)) in members.iter().enumerate() {
                if index > 0 {
                    output.push(',');
                }
                write_canonical_string(key, output);
                output.push(':');
                write_canonical(value, output);
            }
            output.push('}');
        }
    }
}

pub(in crate::schema) fn write_canonical_string(text: &str, output: &mut String) {
    output.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => output.extend(['\\', c]),
            '\0'..' ' => output.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => output.push(c),
        }
    }
    output.push('"');
}
