//! Reads topics without side effects: it joins no group, commits no offset and creates no topic.

mod error;
mod fetcher;

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::error::KafkaClientError;
use super::last_error::LastErrorContext;
use super::metadata::{ClusterMetadata, TopicMetadata};
use super::record::ConsumedRecord;
use super::settings::build_client_config;
use crate::config::KafkaConfig;
pub(crate) use error::TopicReadError;
use fetcher::PartitionFetcher;

const CONSUMER_DEFAULTS: [(&str, &str); 4] = [
    ("fetch.wait.max.ms", "10"),
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.error.backoff.ms", "50"),
    ("check.crcs", "true"),
];
/// Settings that the reader depends on. They override `kafka.client`.
const CONSUMER_OVERRIDES: [(&str, &str); 4] = [
    ("allow.auto.create.topics", "false"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    // Retention may remove the first records while they are being read.
    ("auto.offset.reset", "earliest"),
];
const TIMEOUT: Duration = Duration::from_secs(10);
/// Reading fails when no partition has returned an event for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_PARTITIONS: usize = 256;

pub(crate) struct TopicReader(BaseConsumer<LastErrorContext>);

/// Kafka's `isolation.level`, which determines a partition's end offset.
#[derive(Clone, Copy)]
pub(crate) enum IsolationLevel {
    /// Reads up to the first open transaction, and skips aborted ones.
    Committed,
    Uncommitted,
}

/// A range of offsets in one partition.
#[derive(Clone, Debug)]
pub(crate) struct PartitionRange<'a> {
    pub(crate) topic: &'a str,
    pub(crate) partition: i32,
    pub(crate) offsets: Range<i64>,
}

pub(crate) enum ReadEvent {
    Record(ConsumedRecord),
    /// The range has ended. Holds the error if it could not be read completely.
    End(Option<TopicReadError>),
}

impl TopicReader {
    pub(crate) fn new(
        kafka: &KafkaConfig,
        isolation: IsolationLevel,
    ) -> Result<Self, KafkaClientError> {
        let mut client_config = build_client_config(kafka, &CONSUMER_DEFAULTS)?;
        client_config.remove("group.id");
        for (name, value) in CONSUMER_OVERRIDES {
            client_config.set(name, value);
        }
        let level = match isolation {
            IsolationLevel::Committed => "read_committed",
            IsolationLevel::Uncommitted => "read_uncommitted",
        };
        client_config.set("isolation.level", level);
        let consumer = client_config.create_with_context(LastErrorContext::default());
        consumer
            .map(Self)
            .map_err(KafkaClientError::from_creation_error)
    }

    pub(crate) fn fetch_cluster_metadata(&self) -> Result<ClusterMetadata, KafkaClientError> {
        let metadata = self.0.fetch_metadata(None, TIMEOUT).map_err(|error| {
            let cause = self.poll_last_error().unwrap_or_else(|| error.to_string());
            KafkaClientError::ListTopics { cause }
        })?;
        Ok(ClusterMetadata::from(&metadata))
    }

    /// Returns the current offset range of every partition, for each of `topics`.
    pub(crate) fn fetch_partition_ranges<'a>(
        &self,
        topics: &[(&'a str, TopicMetadata)],
    ) -> Vec<Result<Vec<PartitionRange<'a>>, TopicReadError>> {
        let iter_topics_with_leaders = || {
            topics
                .iter()
                .filter(|entry| entry.1.leaderless_partition.is_none())
        };
        let boundaries = [Offset::Beginning, Offset::End]
            .map(|boundary| self.fetch_boundary_offsets(iter_topics_with_leaders(), boundary));
        let build_topic_ranges = |&(topic, topic_metadata): &(&'a str, TopicMetadata)| {
            if let Some(partition) = topic_metadata.leaderless_partition {
                return Err(TopicReadError::NoLeader { partition });
            }
            let build_range = |partition| {
                let [start, end] = boundaries.each_ref().map(|(offsets, cause)| {
                    let offset = offsets.get(&(topic.to_owned(), partition)).copied();
                    offset.ok_or_else(|| TopicReadError::NoOffsets {
                        partition,
                        cause: cause.clone(),
                    })
                });
                Ok(PartitionRange {
                    topic,
                    partition,
                    offsets: start?..end?,
                })
            };
            (0..topic_metadata.partition_count)
                .map(build_range)
                .collect()
        };
        topics.iter().map(build_topic_ranges).collect()
    }

    /// Calls `visit` with each range's records in order, and then with its `End` event. Ranges are
    /// identified by their index in `ranges`, and several are read concurrently.
    pub(crate) fn read_ranges<E>(
        &self,
        ranges: &[PartitionRange<'_>],
        mut visit: impl FnMut(usize, ReadEvent) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut fetcher = PartitionFetcher::new(self.0.client());
        let mut pending = ranges.iter().enumerate();
        let mut active = HashMap::new();
        let mut last_event_time = Instant::now();
        loop {
            while active.len() < MAX_CONCURRENT_PARTITIONS
                && let Some((index, range)) = pending.next()
            {
                if range.offsets.is_empty() {
                    visit(index, ReadEvent::End(None))?;
                } else if let Err(error) =
                    fetcher.start_partition(range.topic, range.partition, range.offsets.start)
                {
                    visit(index, ReadEvent::End(Some(error)))?;
                } else {
                    active.insert((range.topic.to_owned(), range.partition), index);
                }
            }
            if active.is_empty() {
                return Ok(());
            }
            let Some(event) = fetcher.poll_event(Duration::from_millis(100)) else {
                let cause = self.poll_last_error();
                if last_event_time.elapsed() < STALL_TIMEOUT {
                    continue;
                }
                let error = match cause {
                    Some(cause) => TopicReadError::Fetch { cause },
                    None => TopicReadError::Stalled {
                        timeout_seconds: STALL_TIMEOUT.as_secs(),
                    },
                };
                let mut unfinished_indexes =
                    active.into_values().chain(pending.map(|entry| entry.0));
                return unfinished_indexes
                    .try_for_each(|index| visit(index, ReadEvent::End(Some(error.clone()))));
            };
            let partition_key = (event.topic, event.partition);
            let Some(&index) = active.get(&partition_key) else {
                continue;
            };
            let end_offset = ranges[index].offsets.end;
            let end_result = match event.result {
                Ok(Some(record)) if record.offset < end_offset => {
                    let is_last = record.offset + 1 == end_offset;
                    visit(index, ReadEvent::Record(record))?;
                    is_last.then_some(None)
                }
                Ok(_) => Some(None),
                Err(error) => Some(Some(error)),
            };
            if let Some(error) = end_result {
                fetcher.stop_partition(&partition_key.0, partition_key.1);
                active.remove(&partition_key);
                visit(index, ReadEvent::End(error))?;
            }
            last_event_time = Instant::now();
        }
    }

    /// Returns the `boundary` offset of every partition that responds, and the last error of the
    /// others.
    fn fetch_boundary_offsets<'a>(
        &self,
        topics: impl Iterator<Item = &'a (&'a str, TopicMetadata)>,
        boundary: Offset,
    ) -> (HashMap<(String, i32), i64>, Option<String>) {
        let (mut offsets, mut cause) = (HashMap::new(), None);
        let topics: Vec<_> = topics.collect();
        let mut groups = vec![topics.as_slice()];
        while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
            let mut partition_list = TopicPartitionList::new();
            for (topic, topic_metadata) in group {
                partition_list.add_partition_range(topic, 0, topic_metadata.partition_count - 1);
            }
            let set_result = partition_list.set_all_offsets(boundary);
            match set_result.and_then(|()| self.0.offsets_for_times(partition_list, TIMEOUT)) {
                Ok(partition_list) => {
                    offsets.extend(partition_list.elements().iter().filter_map(|element| {
                        let offset = element.error().ok().and(element.offset().to_raw())?;
                        (offset >= 0)
                            .then(|| ((element.topic().to_owned(), element.partition()), offset))
                    }))
                }
                Err(error) => {
                    cause = self.poll_last_error().or_else(|| Some(error.to_string()));
                    // One topic's error fails the whole call, so the group is bisected to query the
                    // others without it.
                    let timed_out =
                        error.rdkafka_error_code() == Some(RDKafkaErrorCode::OperationTimedOut);
                    if group.len() > 1 && !timed_out {
                        groups.extend(<[_; 2]>::from(group.split_at(group.len() / 2)));
                    }
                }
            }
        }
        (offsets, cause)
    }

    /// Polls the client's pending events, and returns the last error among them.
    fn poll_last_error(&self) -> Option<String> {
        // A poll that handles a log event also returns `None`, so `None` does not mean that the
        // queue is empty.
        (0..64).for_each(|_| drop(self.0.poll(Duration::ZERO)));
        self.0.context().get_message()
    }
}
