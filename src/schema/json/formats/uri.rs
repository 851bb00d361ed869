//! URIs as `java.net.URI` or RFC 3986 accepts them, URI templates and JSON Pointers.

use super::address::is_ipv6;

pub(super) fn is_absolute_uri(text: &str) -> bool {
    split_scheme(text).is_some() && is_uri_reference(text)
}

pub(super) fn is_absolute_or_network_path(text: &str) -> bool {
    is_absolute_uri(text) || text.starts_with("//") && is_uri_reference(text)
}

pub(super) fn is_uri_reference(text: &str) -> bool {
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    let is_valid = match split_scheme(text) {
        None => is_hierarchical_part(text),
        Some((scheme, rest)) => {
            let is_scheme_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
            scheme.starts_with(|character: char| character.is_ascii_alphabetic())
                && scheme.bytes().all(is_scheme_byte)
                && if rest.starts_with('/') {
                    is_hierarchical_part(rest)
                } else {
                    is_uri_component(rest, BracketPolicy::Allowed)
                }
        }
    };
    is_valid && is_uri_component(fragment, BracketPolicy::Allowed)
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_at(text.find([':', '/', '?', '#'])?);
    Some((scheme, rest.strip_prefix(':')?))
}

fn is_hierarchical_part(text: &str) -> bool {
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    let (authority, path) = match text.strip_prefix("//") {
        Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
        None => ("", text),
    };
    is_uri_authority(authority)
        && is_uri_component(path, BracketPolicy::Forbidden)
        && is_uri_component(query, BracketPolicy::Allowed)
}

/// Java requires a host and a numeric port only around an IPv6 address.
fn is_uri_authority(text: &str) -> bool {
    let Some((user, rest)) = text.split_once('[') else {
        return is_uri_component(text, BracketPolicy::Forbidden);
    };
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    (user.is_empty() || user.ends_with('@') && is_uri_component(user, BracketPolicy::Forbidden))
        && rest.split_once(']').is_some_and(|(address, port)| {
            (is_ipv6(address)
                || address.starts_with(['v', 'V'])
                    && is_uri_component(address, BracketPolicy::Forbidden))
                && (port.is_empty() || port.strip_prefix(':').is_some_and(is_port))
        })
}

#[derive(PartialEq)]
enum BracketPolicy {
    Allowed,
    Forbidden,
}

/// Java allows every visible character beyond ASCII.
fn is_uri_component(text: &str, brackets: BracketPolicy) -> bool {
    text.char_indices()
        .all(|(index, character)| match character {
            '%' => (text.as_bytes().get(index + 1..index + 3))
                .is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
            '[' | ']' => brackets == BracketPolicy::Allowed,
            '"' | '#' | '<' | '>' | '\\' | '^' | '`' | '{' | '|' | '}' => false,
            _ => !character.is_control() && !character.is_whitespace(),
        })
}

/// Java does not validate the text between expressions.
pub(super) fn is_uri_template(text: &str) -> bool {
    let mut parts = text.split('{');
    parts.next().is_some_and(|literal| !literal.contains('}'))
        && parts.all(|part| {
            part.split_once('}').is_some_and(|(expression, literal)| {
                is_uri_template_expression(expression) && !literal.contains('}')
            })
        })
}

fn is_uri_template_expression(text: &str) -> bool {
    const OPERATORS: [char; 12] = ['+', '#', '.', '/', ';', '?', '&', '=', ',', '!', '@', '|'];
    let variables = text.strip_prefix(OPERATORS).unwrap_or(text);
    variables
        .strip_suffix(',')
        .unwrap_or(variables)
        .split(',')
        .all(|variable| {
            let (name, modifier) =
                variable.split_at(variable.find([':', '*']).unwrap_or(variable.len()));
            let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-%".contains(&byte);
            let is_max_length = |length: &str| length.parse::<i32>().is_ok();
            !name.is_empty()
                && name.bytes().all(is_name_byte)
                && (matches!(modifier, "" | "*")
                    || modifier.strip_prefix(':').is_some_and(is_max_length))
        })
}

pub(super) fn is_json_pointer(text: &str) -> bool {
    let mut escapes = text.split('~').skip(1);
    (text.is_empty() || text.starts_with('/')) && escapes.all(|rest| rest.starts_with(['0', '1']))
}

/// Java does not validate the escapes.
pub(super) fn is_relative_json_pointer(text: &str) -> bool {
    let pointer = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let level_count = &text[..text.len() - pointer.len()];
    (level_count == "0" || level_count.starts_with(|digit| digit != '0'))
        && (pointer.is_empty() || pointer == "#" || pointer.starts_with('/'))
}
