//! The cluster's brokers and topics, and a client that lists only the brokers.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;

use super::error::KafkaClientError;
use super::settings::build_client_config;
use crate::config::KafkaConfig;
use crate::protocol::address::HostPort;

pub(crate) struct ClusterMetadata {
    pub(crate) brokers: BTreeMap<i32, HostPort>,
    /// The topics that the account may see.
    pub(crate) topics: BTreeMap<String, TopicMetadata>,
}

#[derive(Clone, Copy)]
pub(crate) struct TopicMetadata {
    pub(crate) partition_count: i32,
    pub(crate) leaderless_partition: Option<i32>,
}

/// Lists the brokers with the credentials in `kafka.client`.
pub(crate) struct BrokerLister(BaseConsumer);

impl From<&Metadata> for ClusterMetadata {
    fn from(metadata: &Metadata) -> Self {
        let brokers = metadata.brokers().iter().filter_map(|broker| {
            let (host, port) = (broker.host().to_owned(), broker.port().try_into().ok()?);
            Some((broker.id(), HostPort { host, port }))
        });
        let topics = metadata.topics().iter().map(|topic| {
            let partitions = topic.partitions();
            let leaderless = partitions.iter().find(|partition| partition.leader() < 0);
            let topic_metadata = TopicMetadata {
                partition_count: partitions.len() as i32,
                leaderless_partition: leaderless.map(|partition| partition.id()),
            };
            (topic.name().to_owned(), topic_metadata)
        });
        Self {
            brokers: brokers.collect(),
            topics: topics.collect(),
        }
    }
}

impl BrokerLister {
    pub(crate) fn new(kafka: &KafkaConfig) -> Result<Self, KafkaClientError> {
        // The default of 10 s would delay discovery for that long after an outage.
        let consumer =
            build_client_config(kafka, &[("reconnect.backoff.max.ms", "2000")])?.create();
        consumer
            .map(Self)
            .map_err(KafkaClientError::from_creation_error)
    }

    /// Blocks for up to `timeout`. Returns each broker's node id and address.
    pub(crate) fn fetch_brokers(
        &self,
        timeout: Duration,
    ) -> Result<Vec<(i32, HostPort)>, KafkaClientError> {
        // Requesting one topic keeps the response small. A consumer never auto-creates that topic.
        let metadata = self.0.fetch_metadata(Some("__consumer_offsets"), timeout);
        // librdkafka reports the cause of an authentication failure only in its error queue.
        let queued_error = std::iter::from_fn(|| self.0.poll(Duration::ZERO))
            .filter_map(Result::err)
            .last();
        let metadata = metadata.map_err(|error| KafkaClientError::ListBrokers {
            cause: queued_error.unwrap_or(error),
        })?;
        Ok(Vec::from_iter(ClusterMetadata::from(&metadata).brokers))
    }
}
