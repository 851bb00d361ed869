//! `[[policy]]`: the requirements for the records of a group of topics.

use std::path::Path;

use jiff::civil::Date;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use super::glob_pattern::GlobPattern;
use super::location::{ConfigLocation, locate_topic_patterns};
use super::part_policy::PartPolicyTable;
use super::topic_pattern::is_valid_topic_name;
use super::values::deserialize_one_or_more;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PolicyTable {
    #[serde(deserialize_with = "deserialize_one_or_more")]
    pub topics: Vec<GlobPattern>,
    /// The location of each of `topics`, at the same index.
    #[serde(skip)]
    topic_locations: Vec<ConfigLocation>,
    /// The topics that the globs in `topics` skip, in addition to internal topics.
    #[serde(default)]
    pub except: Vec<GlobPattern>,
    /// Whether the globs in `topics` match internal topics.
    #[serde(default)]
    pub include_internal: bool,
    #[serde(default)]
    pub mode: PolicyMode,
    pub owner: Option<String>,
    pub dead_letter: Option<DeadLetterTopicTemplate>,
    #[serde(default, deserialize_with = "deserialize_exemptions")]
    pub exempt: Vec<ProducerExemption>,
    /// Keys are validated only if this table is present.
    pub key: Option<PartPolicyTable>,
    #[serde(default)]
    pub value: PartPolicyTable,
}

/// Applies `audit` mode instead of `enforce` to one producer, until a date.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct ProducerExemption {
    pub principal: Option<String>,
    pub client_id: Option<String>,
    /// The last day, in UTC.
    #[serde(deserialize_with = "deserialize_date")]
    pub until: Date,
    pub reason: Option<String>,
}

/// A dead-letter topic's name, which may contain `{topic}` once.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct DeadLetterTopicTemplate(String);

#[derive(Debug, thiserror::Error)]
#[error(
    "dead_letter is \"{0}\"; give the name of another topic, such as \"{{topic}}.dlq\" or \"rejected\""
)]
pub struct InvalidDeadLetterTopic(String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PolicyMode {
    #[default]
    Enforce,
    Audit,
    Off,
}

impl PolicyTable {
    pub(super) fn get_topic_location(&self, topic_index: usize) -> ConfigLocation {
        let location = self.topic_locations.get(topic_index);
        location.cloned().unwrap_or_default()
    }
}

/// `policies` must have been parsed from `text`, the contents of the file at `path`.
pub(super) fn assign_topic_locations(
    policies: &mut [PolicyTable],
    text: &str,
    path: Option<&Path>,
) {
    for (policy, locations) in policies.iter_mut().zip(locate_topic_patterns(text, path)) {
        policy.topic_locations = locations;
    }
}

impl PolicyMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Enforce => "enforce",
            Self::Audit => "audit",
            Self::Off => "off",
        }
    }
}

/// An exemption that would never apply.
#[derive(Debug, thiserror::Error)]
enum ExemptionError {
    #[error("an exemption needs principal or client_id")]
    NoProducer,
    #[error("write the principal as \"User:{0}\"")]
    MissingPrincipalType(String),
    #[error("the proxy has no principal for an unauthenticated client; exempt it by client_id")]
    AnonymousPrincipal,
    #[error(
        "an exemption does not support the wildcard in \"{0}\"; \
         add one exemption for each producer, or set mode = \"audit\""
    )]
    Wildcard(String),
}

impl ProducerExemption {
    fn validate_producer_identity(&self) -> Result<(), ExemptionError> {
        match (self.principal.as_deref(), self.client_id.as_deref()) {
            (None, None) => Err(ExemptionError::NoProducer),
            (Some("User:ANONYMOUS" | "User:"), _) => Err(ExemptionError::AnonymousPrincipal),
            // The subject of a wildcard certificate has `*` only before a dot.
            (Some(name), _) | (_, Some(name)) if name.ends_with('*') => {
                Err(ExemptionError::Wildcard(name.into()))
            }
            (Some(name), _) if !name.starts_with("User:") => {
                Err(ExemptionError::MissingPrincipalType(name.into()))
            }
            _ => Ok(()),
        }
    }

    /// If both a principal and a client id are given, both must match.
    pub(crate) fn applies_to(
        &self,
        client_id: &[u8],
        principal: Option<&str>,
        today: Date,
    ) -> bool {
        today <= self.until
            && self
                .client_id
                .as_ref()
                .is_none_or(|exempt_id| exempt_id.as_bytes() == client_id)
            && self
                .principal
                .as_ref()
                .is_none_or(|exempt_principal| Some(exempt_principal.as_str()) == principal)
    }

    /// Formats the principal and client id of the exempt producer.
    pub(crate) fn describe_producer(&self) -> String {
        let client = self.client_id.as_ref().map(|id| format!("client id {id}"));
        let parts: Vec<_> = self.principal.iter().cloned().chain(client).collect();
        parts.join(" with ")
    }
}

impl DeadLetterTopicTemplate {
    const TOPIC_PLACEHOLDER: &str = "{topic}";

    pub fn format_name(&self, topic: &str) -> String {
        self.0.replace(Self::TOPIC_PLACEHOLDER, topic)
    }

    /// Returns the source topic if `name` matches this dead-letter topic. The result is empty if
    /// all source topics share one dead-letter topic.
    pub(crate) fn parse_source_topic<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.0.split_once(Self::TOPIC_PLACEHOLDER) {
            Some((prefix, suffix)) => name
                .strip_prefix(prefix)?
                .strip_suffix(suffix)
                .filter(|source_topic| !source_topic.is_empty()),
            None => (name == self.0).then_some(""),
        }
    }
}

impl TryFrom<String> for DeadLetterTopicTemplate {
    type Error = InvalidDeadLetterTopic;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text != Self::TOPIC_PLACEHOLDER
            && is_valid_topic_name(&text.replacen(Self::TOPIC_PLACEHOLDER, "t", 1))
        {
            true => Ok(Self(text)),
            false => Err(InvalidDeadLetterTopic(text)),
        }
    }
}

fn deserialize_exemptions<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<ProducerExemption>, D::Error> {
    let exemptions = Vec::<ProducerExemption>::deserialize(deserializer)?;
    exemptions
        .iter()
        .try_for_each(ProducerExemption::validate_producer_identity)
        .map_err(D::Error::custom)?;
    Ok(exemptions)
}

fn deserialize_date<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    let text = match toml::Value::deserialize(deserializer)? {
        toml::Value::String(text) => text,
        value => value.to_string(),
    };
    let date = text
        .parse()
        .ok()
        .filter(|date: &Date| date.to_string() == text);
    date.ok_or_else(|| D::Error::custom("give a date such as 2027-06-30"))
}
