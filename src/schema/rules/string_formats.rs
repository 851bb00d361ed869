//! The methods that Confluent adds to strings, such as `isEmail()`.

use std::net::{Ipv4Addr, Ipv6Addr};

/// Returns the predicate that implements the method `name`.
pub(super) fn find_format_predicate(name: &str) -> Option<fn(&str) -> bool> {
    Some(match name {
        "isEmail" => is_email,
        "isHostname" => is_hostname,
        "isIpv4" => |text| text.parse::<Ipv4Addr>().is_ok(),
        "isIpv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "isUri" => |text| is_uri_reference(text) && parse_scheme(text).is_some(),
        "isUriRef" => is_uri_reference,
        "isUuid" => is_uuid,
        _ => return None,
    })
}

fn is_email(text: &str) -> bool {
    let is_atom_char = |c: char| c.is_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c);
    text.rsplit_once('@').is_some_and(|(local, host)| {
        let is_quoted = local.len() > 1 && local.starts_with('"') && local.ends_with('"');
        let mut atoms = local.split('.');
        let is_dot_atom = atoms.all(|atom| !atom.is_empty() && atom.chars().all(is_atom_char));
        let address = host
            .strip_prefix('[')
            .and_then(|unprefixed| unprefixed.strip_suffix(']'));
        let is_ip_literal = address.is_some_and(|address| address.parse::<Ipv4Addr>().is_ok());
        local.len() <= 64 && (is_dot_atom || is_quoted) && (is_ip_literal || is_hostname(host))
    })
}

fn is_hostname(text: &str) -> bool {
    let text = text.strip_suffix('.').unwrap_or(text);
    text.len() <= 253
        && text.split('.').all(|label| {
            (1..=63).contains(&label.len())
                && label.trim_matches('-') == label
                && label.chars().all(|c| c.is_alphanumeric() || c == '-')
        })
}

/// Like Java's `URI`, this accepts non-ASCII characters.
fn is_uri_reference(text: &str) -> bool {
    let is_allowed = |c: char| !c.is_control() && !c.is_whitespace() && !"\"<>\\^`{|}".contains(c);
    let is_escape =
        |suffix: &str| suffix.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && (scheme.chars()).all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.chars().all(is_allowed)
        && text.split('%').skip(1).all(is_escape)
        && text.matches('#').count() <= 1
        && parse_scheme(text).is_none_or(is_scheme)
}

fn parse_scheme(uri: &str) -> Option<&str> {
    let (scheme, _) = uri.split(['/', '?', '#']).next()?.split_once(':')?;
    Some(scheme)
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit())
}
