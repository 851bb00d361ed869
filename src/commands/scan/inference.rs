//! Infers a policy for a topic that has none: the defaults, with the framing and the subject naming
//! that most of its records use.

use toml::Table;

use super::error::ScanError;
use super::framing::FramingKind;
use super::result::TopicScanResult;
use crate::commands::offline_validator::OfflineValidator;
use crate::config::PolicyTable;
use crate::config::policy_set::Policy;
use crate::schema::framing::FramingDialect;
use crate::validation::{LookupResult, RegisteredSchema, RegistryQuery};

/// Returns the inferred value settings that differ from the defaults.
pub(super) fn infer_value_settings(
    topic: &TopicScanResult,
    dialect: FramingDialect,
    validator: &OfflineValidator,
) -> Table {
    let used_framings =
        [FramingKind::Prefix, FramingKind::Header].map(|kind| topic.get_framing_count(kind) > 0);
    let framing = match (used_framings, dialect) {
        ([true, true], _) => Some("any"),
        ([true, false], FramingDialect::Azure) => Some("prefix"),
        ([false, true], FramingDialect::Confluent) => Some("header"),
        _ => None,
    };
    let most_frequent_id = topic.find_most_frequent_schema();
    let naming_setting = match most_frequent_id
        .and_then(|id| validator.get_lookup_result(&RegistryQuery::for_schema(id, "")))
    {
        Some(LookupResult::Schema(registered)) => {
            infer_subject_naming(&topic.topic, &registered, dialect)
        }
        _ => None,
    };
    // Azure has no default subject.
    let naming_setting =
        naming_setting.or((dialect == FramingDialect::Azure).then(|| ("subject", "*/*".into())));
    let settings = framing
        .map(|framing| ("framing", framing.into()))
        .into_iter()
        .chain(naming_setting);
    settings
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

fn infer_subject_naming(
    topic: &str,
    registered: &RegisteredSchema,
    dialect: FramingDialect,
) -> Option<(&'static str, String)> {
    let iter_subjects = || {
        registered
            .subject_versions
            .iter()
            .map(|subject_version| &subject_version.subject)
    };
    let has_subject =
        |subject: &str| iter_subjects().any(|registered_subject| registered_subject == subject);
    if dialect != FramingDialect::Confluent {
        let is_default = |subject: &String| {
            dialect == FramingDialect::Glue && subject.rsplit('/').next() == Some(topic)
        };
        let is_literal = |subject: &&String| !subject.contains(['*', '?', '[', '{', '\\']);
        let subject = iter_subjects()
            .find(is_literal)
            .filter(|_| !iter_subjects().any(is_default))?;
        return Some(("subject", subject.clone()));
    }
    let record_names = registered.get_or_compile().ok()?.record_names();
    let strategy = match () {
        () if has_subject(&format!("{topic}-value")) => return None,
        () if record_names
            .iter()
            .any(|record_name| has_subject(&format!("{topic}-{record_name}"))) =>
        {
            "topic-record"
        }
        () if record_names
            .iter()
            .any(|record_name| has_subject(record_name)) =>
        {
            "record"
        }
        () => return None,
    };
    Some(("strategy", strategy.into()))
}

pub(super) fn build_policy(
    value_settings: &Table,
    dialect: FramingDialect,
) -> Result<Policy, ScanError> {
    let table = build_policy_table(value_settings.clone())?;
    Ok(Policy::new(&table, dialect)?)
}

fn build_policy_table(value_settings: Table) -> Result<PolicyTable, ScanError> {
    let table = Table::from_iter([
        ("topics".into(), "*".into()),
        ("value".into(), value_settings.into()),
    ]);
    table
        .try_into()
        .map_err(|error| ScanError::InvalidInferredPolicy(Box::new(error)))
}
