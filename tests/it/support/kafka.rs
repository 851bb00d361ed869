//! Encodes Kafka messages as a client would, for tests and benchmarks. Batches are built field by
//! field, so that a test can make any field invalid.

#![allow(dead_code, reason = "the tests and the benchmarks each use a part")]

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::metadata_response::{
    MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::share_fetch_response::{PartitionData, ShareFetchableTopicResponse};
use kafka_protocol::messages::{MetadataResponse, ShareFetchResponse};
use kafka_protocol::messages::{ProduceRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use schemagate::protocol::wire;
use schemagate::protocol::wire::batch::BatchError;
use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::protocol::wire::frame;

pub(crate) const CODECS: [CompressionCodec; 5] = [
    CompressionCodec::None,
    CompressionCodec::Gzip,
    CompressionCodec::Snappy,
    CompressionCodec::Lz4,
    CompressionCodec::Zstd,
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Record {
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub(crate) attributes: i16,
    pub(crate) count: i32,
    pub(crate) last_offset_delta: i32,
    /// Producer id and first sequence.
    pub(crate) producer: Option<(i64, i32)>,
    /// The records, compressed.
    pub(crate) body: Vec<u8>,
}

impl Record {
    pub(crate) fn from_value(value: impl Into<Vec<u8>>) -> Self {
        let value = Some(value.into());
        Self {
            value,
            ..Self::default()
        }
    }

    /// Encodes the record with a timestamp `index` milliseconds after the batch's.
    pub(crate) fn encode(&self, index: usize) -> Vec<u8> {
        let mut fields = [
            vec![0],
            encode_varint(index as i64),
            encode_varint(index as i64),
        ]
        .concat();
        fields.extend(encode_varbytes(self.key.as_deref()));
        fields.extend(encode_varbytes(self.value.as_deref()));
        fields.extend(encode_varint(self.headers.len() as i64));
        for (key, value) in &self.headers {
            fields.extend(
                [
                    encode_varbytes(Some(key)),
                    encode_varbytes(value.as_deref()),
                ]
                .concat(),
            );
        }
        encode_varbytes(Some(&fields))
    }
}

impl Batch {
    pub(crate) const BASE_TIMESTAMP: i64 = 1_800_000_000_000;

    pub(crate) fn new(codec: CompressionCodec, records: &[Record]) -> Self {
        let mut body = Vec::new();
        codec.compress(&encode_records(records), &mut body).unwrap();
        Self {
            attributes: CODECS
                .iter()
                .position(|candidate| *candidate == codec)
                .unwrap() as i16,
            count: records.len() as i32,
            last_offset_delta: records.len() as i32 - 1,
            producer: None,
            body,
        }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let (producer_id, sequence) = self.producer.unwrap_or((-1, -1));
        let mut crc_input = Vec::new();
        crc_input.put_i16(self.attributes);
        crc_input.put_i32(self.last_offset_delta);
        crc_input.put_i64(Self::BASE_TIMESTAMP);
        crc_input.put_i64(Self::BASE_TIMESTAMP + i64::from(self.last_offset_delta));
        crc_input.put_i64(producer_id);
        crc_input.put_i16(if self.producer.is_some() { 0 } else { -1 });
        crc_input.put_i32(sequence);
        crc_input.put_i32(self.count);
        crc_input.put_slice(&self.body);
        let mut batch = Vec::new();
        batch.put_i64(0);
        batch.put_i32(crc_input.len() as i32 + 9);
        batch.put_i32(-1);
        batch.put_u8(2);
        batch.put_u32(crc_fast::crc32_iscsi(&crc_input));
        batch.put_slice(&crc_input);
        batch
    }
}

/// Returns the uncompressed body of a batch of `records`.
pub(crate) fn encode_records(records: &[Record]) -> Vec<u8> {
    records
        .iter()
        .enumerate()
        .flat_map(|(index, record)| record.encode(index))
        .collect()
}

/// Returns the records that the proxy's parser reads from the batch in `bytes`.
pub(crate) fn read_batch(bytes: &[u8], scratch: &mut [u8]) -> Result<Vec<Record>, BatchError> {
    let (mut records, _) = wire::batch::RecordBatch::parse(Some(bytes))?.read_records(scratch)?;
    let mut parsed_records = Vec::new();
    while let Some(record) = records.read()? {
        let to_owned = |bytes: Option<&[u8]>| bytes.map(<[u8]>::to_vec);
        parsed_records.push(Record {
            key: to_owned(record.key),
            value: to_owned(record.value),
            headers: record
                .headers
                .map(|(key, value)| (key.to_vec(), to_owned(value)))
                .collect(),
        });
    }
    Ok(parsed_records)
}

/// Builds an uncompressed batch with one record for each of `values`.
pub(crate) fn build_batch(values: &[&[u8]]) -> Vec<u8> {
    let records: Vec<_> = values
        .iter()
        .map(|&value| Record::from_value(value))
        .collect();
    Batch::new(CompressionCodec::None, &records).encode()
}

/// Returns `body` preceded by Confluent's magic byte and the schema `id`.
pub(crate) fn add_confluent_prefix(id: u32, body: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], body].concat()
}

pub(crate) fn encode_varint(value: i64) -> Vec<u8> {
    let mut remaining_bits = ((value << 1) ^ (value >> 63)) as u64;
    let mut bytes = Vec::new();
    while remaining_bits > 0x7f {
        bytes.push(0x80 | (remaining_bits & 0x7f) as u8);
        remaining_bits >>= 7;
    }
    bytes.push(remaining_bits as u8);
    bytes
}

fn encode_varbytes(bytes: Option<&[u8]>) -> Vec<u8> {
    bytes.map_or(encode_varint(-1), |bytes| {
        [&encode_varint(bytes.len() as i64), bytes].concat()
    })
}

pub(crate) fn to_str_bytes(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// Each of `partitions` is a topic, an index and a batch.
pub(crate) fn build_produce_request(
    acks: i16,
    partitions: &[(&str, i32, &[u8])],
) -> ProduceRequest {
    let topics = partitions
        .chunk_by(|left, right| left.0 == right.0)
        .map(|topic_partitions| {
            let partition_data = topic_partitions.iter().map(|&(_, index, batch)| {
                let records = Some(Bytes::copy_from_slice(batch));
                PartitionProduceData::default()
                    .with_index(index)
                    .with_records(records)
            });
            TopicProduceData::default()
                .with_name(to_str_bytes(topic_partitions[0].0).into())
                .with_partition_data(partition_data.collect())
        });
    ProduceRequest::default()
        .with_acks(acks)
        .with_timeout_ms(30_000)
        .with_topic_data(topics.collect())
}

pub(crate) fn encode_request_frame<R: Request>(
    request: &R,
    version: i16,
    correlation_id: i32,
) -> Vec<u8> {
    let mut header = Vec::new();
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_correlation_id(correlation_id)
        .with_client_id(Some(to_str_bytes("test")))
        .encode(&mut header, R::header_version(version))
        .unwrap();
    frame::encode_frame(&header, request, version).unwrap()
}

pub(crate) fn encode_response_frame<R: Encodable + HeaderVersion>(
    response: &R,
    version: i16,
    correlation_id: i32,
) -> Vec<u8> {
    let mut header = Vec::new();
    let response_header = ResponseHeader::default().with_correlation_id(correlation_id);
    response_header
        .encode(&mut header, R::header_version(version))
        .unwrap();
    frame::encode_frame(&header, response, version).unwrap()
}

pub(crate) fn decode_request<R: Request>(frame: &[u8], version: i16) -> R {
    let mut remaining_bytes = &frame[frame::LENGTH_PREFIX_SIZE..];
    RequestHeader::decode(&mut remaining_bytes, R::header_version(version)).unwrap();
    R::decode(&mut remaining_bytes, version).unwrap()
}

pub(crate) fn decode_response<R: Decodable + HeaderVersion>(frame: &[u8], version: i16) -> R {
    try_decode_response(frame, version).expect("the response can be decoded")
}

pub(crate) fn try_decode_response<R: Decodable + HeaderVersion>(
    frame: &[u8],
    version: i16,
) -> Option<R> {
    let mut remaining_bytes = &frame[frame::LENGTH_PREFIX_SIZE..];
    ResponseHeader::decode(&mut remaining_bytes, R::header_version(version)).ok()?;
    R::decode(&mut remaining_bytes, version).ok()
}

/// Builds a Metadata response without brokers. Each partition has three replicas.
pub(crate) fn build_topic_metadata(
    topic_count: usize,
    partitions_per_topic: i32,
) -> MetadataResponse {
    let replicas = vec![1.into(), 2.into(), 3.into()];
    let partition = MetadataResponsePartition::default()
        .with_replica_nodes(replicas.clone())
        .with_isr_nodes(replicas);
    let partitions: Vec<_> = (0..partitions_per_topic)
        .map(|index| partition.clone().with_partition_index(index))
        .collect();
    let topics = (0..topic_count).map(|index| {
        MetadataResponseTopic::default()
            .with_name(Some(to_str_bytes(&format!("topic-{index}")).into()))
            .with_partitions(partitions.clone())
    });
    MetadataResponse::default().with_topics(topics.collect())
}

/// Builds a ShareFetch response with one partition for each of `record_sizes`, and no endpoints.
pub(crate) fn build_share_fetch_response(record_sizes: &[usize]) -> ShareFetchResponse {
    let partitions = record_sizes.iter().map(|&size| {
        PartitionData::default()
            .with_records(Some(vec![7; size].into()))
            .with_acquired_records(vec![Default::default()])
    });
    let topic = ShareFetchableTopicResponse::default().with_partitions(partitions.collect());
    ShareFetchResponse::default().with_responses(vec![topic])
}

/// Returns the next frame, or `None` once the peer has closed the connection.
pub(crate) fn read_frame(stream: &mut impl std::io::Read) -> Option<Vec<u8>> {
    let mut frame = vec![0; frame::LENGTH_PREFIX_SIZE];
    if let Err(error) = stream.read_exact(&mut frame) {
        assert_ne!(
            error.kind(),
            std::io::ErrorKind::WouldBlock,
            "timed out waiting for a frame"
        );
        return None;
    }
    frame.resize(frame::peek_frame_size(&frame)?, 0);
    stream
        .read_exact(&mut frame[frame::LENGTH_PREFIX_SIZE..])
        .ok()
        .map(|()| frame)
}

/// Builds a response that lists brokers 1 and 2 on the host `secret`.
#[allow(unused_macros, reason = "the benchmarks share this file")]
macro_rules! build_response_with_brokers {
    ($response:ty, $list:ident, $id:ident) => {{
        let mut response = <$response>::default();
        response.$list.resize_with(2, Default::default);
        for (node, broker) in (1..).zip(&mut response.$list) {
            (broker.$id, broker.host, broker.port) = (BrokerId(node), to_str_bytes("secret"), 9092);
        }
        response
    }};
}

#[allow(unused_imports, reason = "likewise")]
pub(crate) use build_response_with_brokers;
