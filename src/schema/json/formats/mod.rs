//! The values of `format` that Confluent's Java client validates, by draft.
//!
//! A string is valid if Java accepts it. Where Java is stricter than the format's RFC, for example
//! about leap seconds or its own list of top-level domains, the RFC applies.

mod address;
mod temporal;
mod uri;

use super::draft::JsonSchemaDraft;
use crate::schema::pattern::RegexPattern;

#[derive(Debug)]
pub(super) struct StringFormat {
    pub(super) name: &'static str,
    pub(super) is_valid: fn(&str) -> bool,
}

/// A name, the first draft that validates it this way, and its validator.
type Definition = (&'static str, JsonSchemaDraft, fn(&str) -> bool);

/// A later entry overrides an earlier one with the same name.
const DEFINITIONS: &[Definition] = &[
    ("date-time", JsonSchemaDraft::V4, temporal::is_date_time),
    ("email", JsonSchemaDraft::V4, address::is_email),
    ("hostname", JsonSchemaDraft::V4, address::is_hostname),
    ("ipv4", JsonSchemaDraft::V4, address::is_ipv4),
    ("ipv6", JsonSchemaDraft::V4, address::is_ipv6),
    ("uri", JsonSchemaDraft::V4, uri::is_uri_reference),
    ("uri", JsonSchemaDraft::V6, uri::is_absolute_or_network_path),
    ("uri-reference", JsonSchemaDraft::V6, uri::is_uri_reference),
    ("uri-template", JsonSchemaDraft::V6, uri::is_uri_template),
    ("json-pointer", JsonSchemaDraft::V6, uri::is_json_pointer),
    ("uri", JsonSchemaDraft::V7, uri::is_absolute_uri),
    ("date", JsonSchemaDraft::V7, temporal::is_date),
    ("time", JsonSchemaDraft::V7, temporal::is_time),
    ("regex", JsonSchemaDraft::V7, |text| {
        RegexPattern::check_syntax(text).is_ok()
    }),
    (
        "relative-json-pointer",
        JsonSchemaDraft::V7,
        uri::is_relative_json_pointer,
    ),
];

impl StringFormat {
    pub(super) fn from_name(name: &str, draft: JsonSchemaDraft) -> Option<StringFormat> {
        let definition = DEFINITIONS
            .iter()
            .rfind(|entry| entry.0 == name && entry.1 <= draft);
        definition.map(|&(name, _, is_valid)| StringFormat { name, is_valid })
    }
}
