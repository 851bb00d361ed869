//! Errors that end a scan, or that leave the scan of one topic incomplete.

use std::path::PathBuf;

use crate::client::KafkaClientError;
use crate::client::consumer::TopicReadError;
use crate::commands::offline_validator::OfflineValidatorError;
use crate::config::ConfigError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ScanError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    OfflineValidator(#[from] OfflineValidatorError),
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(
        "no topic matches \"{pattern}\"; check the spelling, and that kafka.client has Read on the topic"
    )]
    NoMatchingTopic { pattern: String },
    #[error(
        "cannot read partition {partition}: {cause}; kafka.client needs Read on the topic, and its leader must be up"
    )]
    FetchRecords {
        partition: i32,
        cause: TopicReadError,
    },
    #[error("the inferred policy is invalid: {}; write a policy for the topic", .0.message())]
    InvalidInferredPolicy(Box<toml::de::Error>),
    #[error("{}: {cause}", path.display())]
    ReadConfigFile {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{}: the configuration changed during the scan; scan again", path.display())]
    ConfigChanged { path: PathBuf },
}
