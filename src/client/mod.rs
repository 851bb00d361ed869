//! The proxy's own Kafka clients, for work that cannot use a client's connection.

pub(crate) mod consumer;
mod error;
mod last_error;
pub(crate) mod metadata;
pub(crate) mod producer;
mod record;
mod settings;

pub(crate) use error::KafkaClientError;
pub(crate) use record::ConsumedRecord;
