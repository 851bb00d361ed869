//! Errors that prevent or stop a replay.

use super::writer::FatalWriterError;
use crate::client::KafkaClientError;
use crate::client::consumer::TopicReadError;
use crate::commands::offline_validator::OfflineValidatorError;
use crate::config::ConfigError;
use crate::dead_letter::format::UnreadableReceipt;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReplayError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    OfflineValidator(#[from] OfflineValidatorError),
    #[error(transparent)]
    Client(#[from] KafkaClientError),
    #[error(transparent)]
    Writer(#[from] FatalWriterError),
    #[error(transparent)]
    Receipt(#[from] UnreadableReceipt),
    #[error(
        "no policy sends dead letters to {topic}; name a topic that a policy has as its dead_letter"
    )]
    NotDeadLetterTopic { topic: String },
    #[error(
        "no policy sends dead letters to {topic}; to replay that topic's dead letters, name {dead_letter_topic}"
    )]
    OriginalTopic {
        topic: String,
        dead_letter_topic: String,
    },
    #[error("there is no topic {topic}; create it, and give kafka.client Read and Write on it")]
    TopicNotFound { topic: String },
    #[error("cannot read {topic}: {cause}")]
    FetchOffsets {
        topic: String,
        cause: TopicReadError,
    },
    #[error("cannot read {topic}: {cause}; kafka.client needs Read on it")]
    FetchRecords {
        topic: String,
        cause: TopicReadError,
    },
    #[error("another producer has a transaction open in {topic}; run this again when it has ended")]
    OpenTransaction { topic: String },
    #[error("another replay of {topic} ran at the same time; run this again when it has finished")]
    ConcurrentReplay { topic: String },
}
