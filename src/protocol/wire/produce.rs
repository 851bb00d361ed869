//! Zero-copy parser for Produce requests, versions 3 to 12.
//!
//! kafka-protocol preallocates from the counts that a request declares. Verifying those counts
//! requires a traversal of the whole request, so that traversal also parses it.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::protocol::StrBytes;
use smallvec::SmallVec;

use super::WireFormatError;
use super::cursor::ByteCursor;
use super::fields::MessageFieldReader;
use super::frame::{self, EncodeError, RequestHeaderPrefix};

/// Older versions carry message sets, which predate batches. Version 13 identifies topics only by
/// id, and clients need no version above 12, even for transactions v2 (KIP-890).
pub const SUPPORTED_VERSIONS: RangeInclusive<i16> = 3..=12;

/// Bounds the proxy's state for one request. Well above the number of partitions that a broker
/// should lead.
const MAX_PARTITIONS: usize = 20_000;
pub const MAX_TOPIC_NAME_LEN: usize = 249;

/// Most requests have at most four partitions, which need no heap allocation.
type Partitions<'a> = SmallVec<ProducePartition<'a>, 4>;

#[derive(Debug)]
pub struct ParsedProduceRequest<'a> {
    pub prefix: RequestHeaderPrefix,
    pub client_id: &'a [u8],
    pub acks: i16,
    pub partitions: Partitions<'a>,
    header_bytes: &'a [u8],
    transactional_id: Option<&'a str>,
    timeout_ms: i32,
}

#[derive(Clone, Copy, Debug)]
pub struct ProducePartition<'a> {
    pub topic: &'a str,
    pub index: i32,
    pub records: Option<&'a [u8]>,
}

impl<'a> ParsedProduceRequest<'a> {
    pub fn parse(frame: &'a [u8]) -> Result<Self, WireFormatError> {
        let mut cursor = ByteCursor(frame);
        let prefix = RequestHeaderPrefix::read(&mut cursor)?;
        if !SUPPORTED_VERSIONS.contains(&prefix.version) {
            return Err(WireFormatError("the Produce version is outside 3 to 12"));
        }
        let len = cursor.read_i16()?;
        let client_id = cursor.read_nullable_bytes(len.into())?.unwrap_or_default();
        let is_flexible = prefix.version >= 9;
        let mut fields = MessageFieldReader {
            cursor,
            is_flexible,
        };
        fields.skip_tagged_fields()?;
        let header_bytes = &frame[frame::LENGTH_PREFIX_SIZE..frame.len() - fields.cursor.0.len()];
        let transactional_id = fields.read_string()?;
        let acks = fields.cursor.read_i16()?;
        let timeout_ms = fields.cursor.read_i32()?;
        let partitions = fields.read_partitions()?;
        fields.skip_tagged_fields()?;
        fields
            .cursor
            .expect_end("bytes follow the Produce request")?;
        reject_duplicate_partitions(&partitions)?;
        Ok(Self {
            prefix,
            client_id,
            acks,
            partitions,
            header_bytes,
            transactional_id,
            timeout_ms,
        })
    }

    /// Encodes this request with different `acks` and `records`. `records` has one item per
    /// partition, and a `None` item removes that partition. Returns `None` if all partitions are
    /// removed.
    pub fn encode_with_records(
        &self,
        acks: i16,
        records: impl Iterator<Item = Option<Bytes>>,
    ) -> Result<Option<Vec<u8>>, EncodeError> {
        let to_str_bytes = |text: &str| StrBytes::from_string(text.to_owned());
        let retained: Vec<_> = (self.partitions.iter().zip(records))
            .filter_map(|(partition, records)| Some((partition, records?)))
            .collect();
        if retained.is_empty() {
            return Ok(None);
        }
        let topics = retained
            .chunk_by(|a, b| a.0.topic == b.0.topic)
            .map(|topic_partitions| {
                let partitions = topic_partitions.iter().map(|(partition, records)| {
                    PartitionProduceData::default()
                        .with_index(partition.index)
                        .with_records(Some(records.clone()))
                });
                TopicProduceData::default()
                    .with_name(to_str_bytes(topic_partitions[0].0.topic).into())
                    .with_partition_data(partitions.collect())
            });
        let request = ProduceRequest::default()
            .with_transactional_id(self.transactional_id.map(|id| to_str_bytes(id).into()))
            .with_acks(acks)
            .with_timeout_ms(self.timeout_ms)
            .with_topic_data(topics.collect());
        frame::encode_frame(self.header_bytes, &request, self.prefix.version).map(Some)
    }
}

/// Whether a Produce response is certain to contain no broker endpoint, so that it need not be
/// decoded. Endpoints appear from version 10, in a trailing tagged field (KIP-951).
pub fn has_no_broker_endpoints(response: &[u8], version: i16) -> bool {
    /// Size of a partition's index, error code, base offset, log append time and log start offset.
    const FIXED_FIELDS_SIZE: usize = 4 + 2 + 8 + 8 + 8;
    let scan_response = || -> Result<_, WireFormatError> {
        let cursor = ByteCursor(response);
        let mut fields = MessageFieldReader {
            cursor,
            is_flexible: true,
        };
        fields.cursor.read_bytes(frame::RESPONSE_PREFIX_SIZE)?;
        fields.skip_tagged_fields()?;
        for _topic in 0..fields.read_array_length()? {
            fields.read_bytes()?;
            for _partition in 0..fields.read_array_length()? {
                fields.cursor.read_bytes(FIXED_FIELDS_SIZE)?;
                for _record_error in 0..fields.read_array_length()? {
                    fields.cursor.read_i32()?;
                    fields.read_bytes()?;
                    fields.skip_tagged_fields()?;
                }
                fields.read_bytes()?;
                fields.skip_tagged_fields()?;
            }
            fields.skip_tagged_fields()?;
        }
        let _throttle_time = fields.cursor.read_i32()?;
        Ok(fields.cursor.0 == [0])
    };
    version < 10 || scan_response() == Ok(true)
}

/// Given two entries for one partition, a broker writes one and may report the result of the other.
fn reject_duplicate_partitions(partitions: &[ProducePartition<'_>]) -> Result<(), WireFormatError> {
    if partitions.len() < 2 {
        return Ok(());
    }
    let mut keys: Vec<_> = partitions
        .iter()
        .map(|partition| (partition.index, partition.topic))
        .collect();
    keys.sort_unstable();
    match keys.windows(2).any(|pair| pair[0] == pair[1]) {
        true => Err(WireFormatError(
            "a Produce request names one partition twice",
        )),
        false => Ok(()),
    }
}

impl<'a> MessageFieldReader<'a> {
    fn read_partitions(&mut self) -> Result<Partitions<'a>, WireFormatError> {
        let mut partitions = Partitions::new();
        for _ in 0..self.read_array_length()? {
            let topic = self
                .read_string()?
                .filter(|name| name.len() <= MAX_TOPIC_NAME_LEN);
            let topic = topic.ok_or(WireFormatError("a topic name is null or over 249 bytes"))?;
            for _ in 0..self.read_array_length()? {
                if partitions.len() == MAX_PARTITIONS {
                    return Err(WireFormatError(
                        "a Produce request has over 20,000 partitions",
                    ));
                }
                let index = self.cursor.read_i32()?;
                let records = self.read_bytes()?;
                self.skip_tagged_fields()?;
                partitions.push(ProducePartition {
                    topic,
                    index,
                    records,
                });
            }
            self.skip_tagged_fields()?;
        }
        Ok(partitions)
    }
}
