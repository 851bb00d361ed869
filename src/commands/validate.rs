//! `schemagate validate`: validates files that each hold one raw key or value, as the proxy would.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::arguments::parse_topic_name;
use super::missing_policy::MissingPolicyError;
use super::offline_validator::{OfflineValidator, ValidationOutcome};
use super::output::CommandReport;
use crate::client::ConsumedRecord;
use crate::commands::offline_validator::OfflineValidatorError;
use crate::config::policy_set::{Policy, PolicySet};
use crate::config::{Config, ConfigError};
use crate::schema::framing::RecordPart;
use crate::validation::TopicValidator;

#[derive(Debug, clap::Args)]
pub(super) struct ValidateArgs {
    /// The topic whose policy applies
    #[arg(long, value_parser = parse_topic_name)]
    topic: String,
    /// The files hold keys, not values
    #[arg(long)]
    key: bool,
    /// A header of each record; may be repeated
    #[arg(long, value_name = "NAME=TEXT", value_parser = parse_text_header)]
    header: Vec<(String, Vec<u8>)>,
    /// Like --header, for a binary value such as Confluent's schema id
    #[arg(long, value_name = "NAME=HEX", value_parser = parse_hex_header)]
    header_hex: Vec<(String, Vec<u8>)>,
    /// The bytes as a serializer wrote them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ValidateError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    OfflineValidator(#[from] OfflineValidatorError),
    #[error(transparent)]
    MissingPolicy(#[from] MissingPolicyError),
    #[error("the policy for {topic} does not validate {name}s; set check = \"payload\" under [policy.{name}]", name = part.name())]
    PartNotValidated { topic: String, part: RecordPart },
    #[error("{}: {cause}; name a file that holds one key or value", path.display())]
    ReadFile {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{}: the file is larger than limits.request ({max_bytes} bytes); name a file that holds one key or value", path.display())]
    FileTooLarge { path: PathBuf, max_bytes: usize },
}

pub(super) fn run_validate(
    config_path: &Path,
    args: &ValidateArgs,
) -> Result<CommandReport, ValidateError> {
    let mut config = Config::load(config_path)?;
    let (policies, topic) = (PolicySet::new(&config)?, args.topic.as_str());
    let part = if args.key {
        RecordPart::Key
    } else {
        RecordPart::Value
    };
    let policy = policies
        .find_policy(topic)
        .ok_or_else(|| MissingPolicyError::new(&policies, topic))?;
    let policy = Policy {
        key: policy.key.clone().filter(|_| args.key),
        value: policy.value.clone().filter(|_| !args.key),
        ..Policy::clone(policy)
    };
    if policy.key.is_none() && policy.value.is_none() {
        return Err(ValidateError::PartNotValidated {
            topic: topic.into(),
            part,
        });
    }
    let mut topic_validators = [TopicValidator::new(
        topic.into(),
        Arc::new(policy),
        config.limits,
    )];
    let mut offline_validator = OfflineValidator::new(&mut config)?;
    let headers = args.header.iter().chain(&args.header_hex);
    let mut record = ConsumedRecord {
        headers: headers
            .map(|(name, value)| (name.clone(), Some(value.clone())))
            .collect(),
        ..ConsumedRecord::default()
    };

    let (mut all_valid, mut results, mut lines) = (true, Vec::new(), Vec::new());
    for file in &args.files {
        let bytes = Some(read_input(file, config.limits.request)?);
        (record.key, record.value) = if args.key {
            (bytes, None)
        } else {
            (None, bytes)
        };
        let file = file.to_string_lossy();
        for outcome in offline_validator.validate_records(&mut topic_validators, &[(0, &record)]) {
            all_valid &= matches!(outcome, ValidationOutcome::Valid);
            let (line, result) = match outcome {
                ValidationOutcome::Valid => {
                    ("valid".into(), json!({ "file": file, "verdict": "valid" }))
                }
                ValidationOutcome::Invalid(violation) => (
                    format!("{}: {}", violation.reason, violation.message),
                    json!({ "file": file, "verdict": "invalid", "cause": violation }),
                ),
                ValidationOutcome::Unchecked(error) => (
                    format!("not validated, because {error}; run `schemagate doctor`"),
                    json!({ "file": file, "verdict": "unchecked", "error": error.to_string() }),
                ),
            };
            lines.push(format!("{file}: {line}"));
            results.push(result);
        }
    }
    let mut report = CommandReport::new(all_valid, json!({ "topic": topic, "files": results }));
    lines.into_iter().for_each(|line| report.add_line(line));
    Ok(report)
}

fn read_input(file: &Path, max_bytes: usize) -> Result<Vec<u8>, ValidateError> {
    let mut bytes = Vec::new();
    let mut read_limited =
        |source: &mut dyn Read| source.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
    let len = match file.to_str() {
        Some("-") => read_limited(&mut std::io::stdin()),
        _ => std::fs::File::open(file).and_then(|mut input| read_limited(&mut input)),
    };
    let path = file.to_owned();
    match len {
        Ok(len) if len <= max_bytes => Ok(bytes),
        Ok(_) => Err(ValidateError::FileTooLarge { path, max_bytes }),
        Err(cause) => Err(ValidateError::ReadFile { path, cause }),
    }
}

fn parse_text_header(text: &str) -> Result<(String, Vec<u8>), &'static str> {
    let (name, value) = text
        .split_once('=')
        .ok_or("put = between the name and the value")?;
    Ok((name.into(), value.into()))
}

fn parse_hex_header(text: &str) -> Result<(String, Vec<u8>), &'static str> {
    let (name, digits) = parse_text_header(text)?;
    Ok((
        name,
        hex::decode(digits).map_err(|_| "write each byte as two hex digits")?,
    ))
}
