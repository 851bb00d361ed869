//! Fuzzes the parsing of frames and Produce requests. The input is a frame without its length
//! prefix.

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;
use schemagate::protocol::wire::frame;
use schemagate::protocol::wire::frame::{
    LENGTH_PREFIX_SIZE, NonKafkaProtocol, RequestHeaderPrefix,
};
use schemagate::protocol::wire::produce::{ParsedProduceRequest, SUPPORTED_VERSIONS};

use crate::support::kafka::{self, decode_request, encode_request_frame, to_str_bytes};

type PartitionList<'a> = Vec<(&'a str, i32, Option<&'a [u8]>)>;

pub(super) fn fuzz_input(input: &[u8]) -> Option<()> {
    if NonKafkaProtocol::from_first_bytes(input).is_some() {
        assert!(frame::peek_frame_size(input).is_none_or(|size| size > 300_000_000));
    }
    let bytes = super::build_frame(input);
    assert_eq!(frame::peek_frame_size(&bytes), Some(bytes.len()));
    frame::read_correlation_id(&bytes).ok()?;
    let header = RequestHeaderPrefix::parse(&bytes).ok()?;
    let actual = ParsedProduceRequest::parse(&bytes).ok()?;
    assert_eq!(actual.prefix, header);

    // kafka-protocol requires a UTF-8 client id, but brokers do not.
    if str::from_utf8(actual.client_id).is_ok() {
        let expected: ProduceRequest = decode_request(&bytes, header.version);
        let partitions = expected.topic_data.iter().flat_map(|topic| {
            let partitions = topic.partition_data.iter();
            partitions.map(|partition| {
                (
                    topic.name.as_str(),
                    partition.index,
                    partition.records.as_deref(),
                )
            })
        });
        assert_eq!(
            (actual.acks, list_partitions(&actual)),
            (expected.acks, partitions.collect())
        );
    }

    let records = actual.partitions.iter();
    let records = records.map(|partition| partition.records.map(Bytes::copy_from_slice));
    let rewritten = actual.encode_with_records(actual.acks, records).unwrap()?;
    let reparsed = ParsedProduceRequest::parse(&rewritten).unwrap();
    let mut expected_partitions = list_partitions(&actual);
    expected_partitions.retain(|(.., records)| records.is_some());
    assert_eq!(
        (reparsed.prefix, list_partitions(&reparsed)),
        (header, expected_partitions)
    );
    Some(())
}

fn list_partitions<'a>(request: &ParsedProduceRequest<'a>) -> PartitionList<'a> {
    let partitions = request.partitions.iter();
    partitions
        .map(|partition| (partition.topic, partition.index, partition.records))
        .collect()
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let basic_request =
        kafka::build_produce_request(-1, &[("a", 0, b"one"), ("a", 1, b""), ("b", 0, b"three")]);
    let seeds = SUPPORTED_VERSIONS.flat_map(|version| {
        let mut extended_request = basic_request
            .clone()
            .with_transactional_id(Some(to_str_bytes("t").into()));
        if version >= 9 {
            extended_request
                .unknown_tagged_fields
                .insert(7, "tag".into());
        }
        [&basic_request, &extended_request]
            .map(|request| encode_request_frame(request, version, 1).split_off(LENGTH_PREFIX_SIZE))
    });
    seeds.collect()
}
