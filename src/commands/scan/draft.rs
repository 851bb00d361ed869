//! Converts scan results to `[[policy]]` tables that can be appended to the configuration
//! unchanged.

use std::path::Path;

use toml::{Table, Value};

use super::depth::ScanDepth;
use super::error::ScanError;
use super::framing::FramingKind;
use super::result::{ScanOutcome, TopicScanResult};
use crate::config::policy_set::{PolicySet, TopicExclusion};
use crate::config::{Config, PolicyMode, is_valid_topic_name};

/// `config_path` is the file that `config` was loaded from. A topic that matches a glob keeps that
/// policy's other settings.
pub(super) fn draft_policies(
    config_path: &Path,
    config: &Config,
    topics: &[TopicScanResult],
    depth: ScanDepth,
) -> Result<String, ScanError> {
    let policy_tables = read_policy_tables(config_path, config)?;
    let policies = PolicySet::new(config)?;
    let mut text = String::from(
        "# Drafted by `schemagate scan`. Append it to the configuration, or include it.\n",
    );
    // Only valid Kafka topic names are safe in a TOML comment and match literally as a pattern.
    for topic in topics
        .iter()
        .filter(|topic| is_valid_topic_name(&topic.topic))
    {
        let (mode, reason) = recommend_mode(topic, depth);
        text += &format!("\n# {}: {reason}.\n", topic.topic);
        let mut table = match &topic.policy {
            Some(policy) if !policy.validates_records() => {
                text += "# Its policy is off, so no policy is drafted.\n";
                continue;
            }
            Some(policy) if policy.patterns.contains(&topic.topic) => {
                let (current_mode, recommended_mode) = (policy.mode.as_str(), mode.as_str());
                text += &format!(
                    "# A policy names it already, in {current_mode} mode; this scan supports {recommended_mode}.\n"
                );
                continue;
            }
            Some(policy) => {
                if policy.mode != mode {
                    text += &format!(
                        "# This overrides a glob in {} mode.\n",
                        policy.mode.as_str()
                    );
                }
                let has_same_patterns =
                    |table: &&Table| iter_topic_patterns(table).eq(&policy.patterns);
                (policy_tables.iter().find(has_same_patterns).cloned()).ok_or_else(|| {
                    ScanError::ConfigChanged {
                        path: config_path.into(),
                    }
                })?
            }
            None if matches!(
                policies.find_exclusion(&topic.topic),
                Some(TopicExclusion::Except { .. })
            ) =>
            {
                text += "# A policy lists it under except, so no policy is drafted.\n";
                continue;
            }
            None if topic.inferred_policy.is_empty() => Table::new(),
            None => Table::from_iter([("value".into(), topic.inferred_policy.clone().into())]),
        };
        for overridden_key in ["topics", "except", "include_internal", "mode"] {
            table.remove(overridden_key);
        }
        let (name, mode) = (&topic.topic, mode.as_str());
        text += &format!("[[policy]]\ntopics = [\"{name}\"]\nmode = \"{mode}\"\n");
        for (key, value) in table {
            text += &format!("{key} = {value}\n");
        }
    }
    Ok(text)
}

fn recommend_mode(topic: &TopicScanResult, depth: ScanDepth) -> (PolicyMode, String) {
    let TopicScanResult {
        records, invalid, ..
    } = *topic;
    let reason = match topic.outcome {
        ScanOutcome::Invalid => format!("{invalid} of {records} records are invalid"),
        ScanOutcome::Incomplete => "not every record could be read and validated".into(),
        ScanOutcome::Off => "its policy validates nothing".into(),
        _ if records == topic.get_framing_count(FramingKind::Null) => {
            "there are no values to validate".into()
        }
        _ if depth == ScanDepth::All => {
            return (
                PolicyMode::Enforce,
                format!("all {records} records are valid"),
            );
        }
        _ => format!("a sample of {records} records is valid; scan with --all before enforcing"),
    };
    (PolicyMode::Audit, reason)
}

/// Reads every policy as raw TOML, since a loaded policy cannot be converted back.
fn read_policy_tables(config_path: &Path, config: &Config) -> Result<Vec<Table>, ScanError> {
    let mut files = vec![config_path.to_owned()];
    for include in &config.includes {
        files.extend(include.find_files()?);
    }
    let mut policies = Vec::new();
    for file in files {
        let text = std::fs::read_to_string(&file)
            .map_err(|cause| ScanError::ReadConfigFile { path: file, cause })?;
        if let Some(Value::Array(tables)) = text.parse::<Table>().unwrap_or_default().get("policy")
        {
            policies.extend(tables.iter().filter_map(Value::as_table).cloned());
        }
    }
    Ok(policies)
}

fn iter_topic_patterns(table: &Table) -> impl Iterator<Item = &str> {
    let values = match table.get("topics") {
        Some(Value::Array(values)) => values.as_slice(),
        value => value.map(std::slice::from_ref).unwrap_or_default(),
    };
    values.iter().filter_map(Value::as_str)
}
