//! Errors from creating a Kafka client, and from its metadata requests.

use rdkafka::error::KafkaError;

use crate::config::ConfigError;

/// Each `cause` is librdkafka's description, which is available only as text.
#[derive(Debug, thiserror::Error)]
pub(crate) enum KafkaClientError {
    /// A secret in `kafka.client` cannot be read.
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("kafka.client: {cause}")]
    InvalidSetting { cause: String },
    #[error(
        "cannot list the topics: {cause}; check kafka.bootstrap, kafka.tls, \
         and the credentials in kafka.client"
    )]
    ListTopics { cause: String },
    #[error("{cause}; check kafka.client")]
    ListBrokers { cause: KafkaError },
}

impl KafkaClientError {
    /// Omits rdkafka's message for an invalid setting, which includes the value and so may contain
    /// a password.
    pub(super) fn from_creation_error(error: KafkaError) -> Self {
        let cause = match error {
            KafkaError::ClientConfig(_, description, ..) => description,
            error => error.to_string(),
        };
        Self::InvalidSetting { cause }
    }
}
