//! Reads a dead-letter topic. Any range that cannot be read is an error, since it may hold
//! receipts.

use std::time::{Duration, Instant};

use super::error::ReplayError;
use crate::client::ConsumedRecord;
use crate::client::consumer::{IsolationLevel, PartitionRange, ReadEvent, TopicReader};
use crate::client::metadata::TopicMetadata;
use crate::config::KafkaConfig;

/// How long to wait for another producer's open transaction in the dead-letter topic to end.
const OPEN_TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn fetch_topic_ranges<'a>(
    reader: &TopicReader,
    topic: &'a str,
    metadata: TopicMetadata,
) -> Result<Vec<PartitionRange<'a>>, ReplayError> {
    let result = reader
        .fetch_partition_ranges(&[(topic, metadata)])
        .into_iter()
        .collect::<Result<Vec<_>, _>>();
    (result.map(|ranges| ranges.concat())).map_err(|cause| ReplayError::FetchOffsets {
        topic: topic.into(),
        cause,
    })
}

/// Waits until the transactions that are open now have ended, and returns the committed ranges. An
/// open transaction hides all later records, which could include the receipts for earlier dead
/// letters.
pub(super) fn wait_for_stable_ranges<'a>(
    kafka: &KafkaConfig,
    reader: &TopicReader,
    topic: &'a str,
    metadata: TopicMetadata,
) -> Result<Vec<PartitionRange<'a>>, ReplayError> {
    let uncommitted_ranges = fetch_topic_ranges(
        &TopicReader::new(kafka, IsolationLevel::Uncommitted)?,
        topic,
        metadata,
    )?;
    let deadline = Instant::now() + OPEN_TRANSACTION_TIMEOUT;
    while Instant::now() < deadline {
        let committed_ranges = fetch_topic_ranges(reader, topic, metadata)?;
        if committed_ranges
            .iter()
            .zip(&uncommitted_ranges)
            .all(|(committed, uncommitted)| committed.offsets.end >= uncommitted.offsets.end)
        {
            return Ok(committed_ranges);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    Err(ReplayError::OpenTransaction {
        topic: topic.into(),
    })
}

pub(super) fn read_records(
    reader: &TopicReader,
    ranges: &[PartitionRange<'_>],
    mut visit: impl FnMut(ConsumedRecord) -> Result<(), ReplayError>,
) -> Result<(), ReplayError> {
    reader.read_ranges(ranges, |range_index, event| match event {
        ReadEvent::Record(record) => visit(record),
        ReadEvent::End(None) => Ok(()),
        ReadEvent::End(Some(cause)) => Err(ReplayError::FetchRecords {
            topic: ranges[range_index].topic.into(),
            cause,
        }),
    })
}
