//! Email addresses, host names and IP addresses, as Apache Commons Validator or the RFCs accept
//! them. Any top-level domain is valid.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use regex::Regex;

const MAX_LOCAL_PART_LENGTH: usize = 64;
const MAX_HOSTNAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// Words separated by dots. A word is quoted, or consists of escapes and non-special characters.
static LOCAL_PART: LazyLock<Regex> = LazyLock::new(|| {
    let word = r#"(?:(?:\\.|[^\x00-\x20\x7f()<>@,;:\\".\[\]])+|"(?:\\"|[^"\r\n])*")"#;
    Regex::new(&format!(r"^{word}(?:\.{word})*$")).expect("the constant is a valid regex")
});

pub(super) fn is_email(text: &str) -> bool {
    let Some((local_part, domain)) = text.rsplit_once('@') else {
        return false;
    };
    let is_domain_valid = match domain
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        Some(address) => match address.split_once(':') {
            Some((tag, rest)) if tag.eq_ignore_ascii_case("IPv6") => is_ipv6(rest),
            _ => is_ipv4(address) || is_ipv6(address),
        },
        None => !domain.ends_with('.') && is_hostname(domain),
    };
    is_domain_valid
        && local_part.chars().count() <= MAX_LOCAL_PART_LENGTH
        && LOCAL_PART.is_match(local_part)
}

/// Java converts an internationalized name to ASCII first, so a label may have any other letter.
pub(super) fn is_hostname(text: &str) -> bool {
    const DOTS: [char; 4] = ['.', '\u{3002}', '\u{ff0e}', '\u{ff61}'];
    let is_label_character = |character: char| match character {
        '\0'..='\x7f' => character == '-' || character.is_ascii_alphanumeric(),
        _ => !character.is_control() && !character.is_whitespace(),
    };
    let name = text.strip_suffix(DOTS).unwrap_or(text);
    name.chars().count() <= MAX_HOSTNAME_LENGTH
        && name.split(DOTS).all(|label| {
            (1..=MAX_LABEL_LENGTH).contains(&label.chars().count())
                && !(label.is_ascii() && (label.starts_with('-') || label.ends_with('-')))
                && label.chars().all(is_label_character)
        })
}

pub(super) fn is_ipv4(text: &str) -> bool {
    text.parse::<Ipv4Addr>().is_ok()
}

/// Java also accepts a zone and a prefix length, as in `fe80::1%eth0/64`.
pub(super) fn is_ipv6(text: &str) -> bool {
    let (text, prefix_length) = text.split_once('/').unwrap_or((text, "0"));
    let (address, zone) = text.split_once('%').unwrap_or((text, "0"));
    address.parse::<Ipv6Addr>().is_ok()
        && !zone.is_empty()
        && !zone.contains(|character: char| character == '%' || character.is_ascii_whitespace())
        && !prefix_length.starts_with('+')
        && prefix_length
            .parse()
            .is_ok_and(|bit_count: u8| bit_count <= 128)
}
