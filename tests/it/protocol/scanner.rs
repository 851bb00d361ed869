//! Compares the scanners of Metadata and ShareFetch responses with kafka-protocol's decoder.

use std::collections::BTreeMap;

use bytes::Bytes;
use kafka_protocol::messages::metadata_response::*;
use kafka_protocol::messages::share_fetch_response::*;
use kafka_protocol::messages::{MetadataRequest, ShareFetchRequest};
use kafka_protocol::protocol::{Request, StrBytes};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemagate::protocol::session::ProtocolSession;
use schemagate::protocol::wire::frame::RequestHeaderPrefix;
use schemagate::protocol::wire::scanner::ResponseScanner;

use crate::support::kafka::{
    build_share_fetch_response, build_topic_metadata, encode_request_frame, encode_response_frame,
    to_str_bytes,
};
use crate::support::scanned_response::{RelayedResponse, assert_matches_decoder, scan_response};

const CASES_PER_VERSION: usize = 150;

fn scan_response_frame<R: Request + Default>(
    frame: &[u8],
    version: i16,
    read_sizes: &[usize],
) -> Option<RelayedResponse> {
    let request = encode_request_frame(&R::default(), version, 1);
    let mut session = ProtocolSession::<()>::new(None);
    session.register_non_produce_request(&request).unwrap();
    // The session decodes a small ShareFetch response whole.
    let scanner = (session.create_response_scanner(frame.len()))
        .unwrap_or_else(|| ResponseScanner::for_share_fetch(frame.len()));
    let output = scan_response(&mut session, scanner, frame, read_sizes)?;
    assert_matches_decoder(
        RequestHeaderPrefix::parse(&request).unwrap(),
        frame,
        &output,
    );
    assert!(!output.frame.windows(6).any(|window| window == b"secret"));
    Some(output)
}

fn assert_random_scans_match_decoder<R: Request + Default>(
    generate_response: fn(&mut StdRng, i16) -> R::Response,
) {
    let rng = &mut StdRng::seed_from_u64(1);
    for version in R::VERSIONS.min..=R::VERSIONS.max {
        for _ in 0..CASES_PER_VERSION {
            let frame = encode_response_frame(&generate_response(rng, version), version, 1);
            let read_sizes: [usize; 8] = std::array::from_fn(|_| rng.random_range(1..100));
            let whole_output = scan_response_frame::<R>(&frame, version, &[frame.len() + 16]);
            assert!(whole_output.is_some(), "v{version}");
            assert_eq!(
                scan_response_frame::<R>(&frame, version, &read_sizes),
                whole_output
            );
            assert_eq!(
                scan_response_frame::<R>(&frame, version, &[1]),
                whole_output
            );
        }
    }
}

fn generate_list<T>(rng: &mut StdRng, mut generate_item: impl FnMut(&mut StdRng) -> T) -> Vec<T> {
    (0..rng.random_range(0..4))
        .map(|_| generate_item(rng))
        .collect()
}

fn generate_text(rng: &mut StdRng) -> Option<StrBytes> {
    (rng.random_bool(0.8)).then(|| to_str_bytes(&"n".repeat(rng.random_range(0..200))))
}

fn generate_bytes(rng: &mut StdRng) -> Bytes {
    (0..rng.random_range(0..200))
        .map(|_| rng.random::<u8>())
        .collect()
}

fn generate_tagged_fields(rng: &mut StdRng) -> BTreeMap<i32, Bytes> {
    let tags = generate_list(rng, |rng| (rng.random_range(0..300), generate_bytes(rng)));
    tags.into_iter().skip(1).collect()
}

fn generate_metadata_response(rng: &mut StdRng, version: i16) -> MetadataResponse {
    let generate_nodes = |rng: &mut StdRng| generate_list(rng, |rng| rng.random::<i32>().into());
    let generate_broker = |rng: &mut StdRng| {
        MetadataResponseBroker::default()
            .with_node_id(rng.random_range(0..4).into())
            .with_host(to_str_bytes(&"secret".repeat(rng.random_range(1..30))))
            .with_port(9092)
            .with_rack(generate_text(rng))
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    let generate_partition = |rng: &mut StdRng| {
        MetadataResponsePartition::default()
            .with_partition_index(rng.random())
            .with_leader_epoch(rng.random())
            .with_replica_nodes(generate_nodes(rng))
            .with_isr_nodes(generate_nodes(rng))
            .with_offline_replicas(generate_nodes(rng))
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    let generate_topic = |rng: &mut StdRng| {
        let name = generate_text(rng).or((version < 12).then(StrBytes::new));
        MetadataResponseTopic::default()
            .with_error_code(rng.random_range(0..2))
            .with_name(name.map(Into::into))
            .with_topic_id(uuid::Uuid::from_u128(rng.random()))
            .with_is_internal(rng.random())
            .with_partitions(generate_list(rng, generate_partition))
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    MetadataResponse::default()
        .with_throttle_time_ms(rng.random())
        .with_brokers(generate_list(rng, generate_broker))
        .with_cluster_id(generate_text(rng))
        .with_controller_id(rng.random::<i32>().into())
        .with_topics(generate_list(rng, generate_topic))
        .with_error_code(rng.random())
        .with_unknown_tagged_fields(generate_tagged_fields(rng))
}

fn build_endpoint(host_len: usize) -> NodeEndpoint {
    let host = format!("{:x<host_len$}", "secret");
    NodeEndpoint::default()
        .with_node_id(1.into())
        .with_host(to_str_bytes(&host))
}

fn generate_share_fetch_response(rng: &mut StdRng, _version: i16) -> ShareFetchResponse {
    let generate_acquired = |rng: &mut StdRng| {
        AcquiredRecords::default()
            .with_last_offset(rng.random())
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    let generate_partition = |rng: &mut StdRng| {
        PartitionData::default()
            .with_error_code(rng.random())
            .with_error_message(generate_text(rng))
            .with_acknowledge_error_message(generate_text(rng))
            .with_current_leader(
                LeaderIdAndEpoch::default().with_unknown_tagged_fields(generate_tagged_fields(rng)),
            )
            .with_records(rng.random_bool(0.8).then(|| generate_bytes(rng)))
            .with_acquired_records(generate_list(rng, generate_acquired))
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    let generate_topic = |rng: &mut StdRng| {
        ShareFetchableTopicResponse::default()
            .with_topic_id(uuid::Uuid::from_u128(rng.random()))
            .with_partitions(generate_list(rng, generate_partition))
            .with_unknown_tagged_fields(generate_tagged_fields(rng))
    };
    ShareFetchResponse::default()
        .with_error_message(generate_text(rng))
        .with_responses(generate_list(rng, generate_topic))
        .with_node_endpoints(generate_list(rng, |rng| {
            build_endpoint(rng.random_range(6..200))
        }))
        .with_unknown_tagged_fields(generate_tagged_fields(rng))
}

#[test]
fn scanned_metadata_matches_decoder_for_every_version_and_split() {
    assert_random_scans_match_decoder::<MetadataRequest>(generate_metadata_response);
}

#[test]
fn scanned_share_fetch_matches_decoder_for_every_version_and_split() {
    assert_random_scans_match_decoder::<ShareFetchRequest>(generate_share_fetch_response);
}

#[test]
fn every_topic_of_large_metadata_is_confirmed() {
    let frame = encode_response_frame(&build_topic_metadata(500, 20), 13, 1);
    let output = scan_response_frame::<MetadataRequest>(&frame, 13, &[100_000]).unwrap();
    assert_eq!(output.confirmed_topics.len(), 500);
}

#[test]
fn endpoints_of_any_size_are_padded_to_same_frame_size() {
    // These sizes cross the points where the padding's length needs another byte.
    for host_len in (6..150).chain(16_360..16_400) {
        let response =
            build_share_fetch_response(&[10]).with_node_endpoints(vec![build_endpoint(host_len)]);
        let frame = encode_response_frame(&response, 1, 1);
        let output = scan_response_frame::<ShareFetchRequest>(&frame, 1, &[1000]).unwrap();
        assert_eq!(output.frame.len(), frame.len());
    }
}

#[test]
fn share_fetch_that_ends_before_its_endpoints_is_rejected() {
    let frame = encode_response_frame(&build_share_fetch_response(&[50, 50]), 2, 1);
    for len in 4..frame.len() - 1 {
        let truncated = [&(len as u32 - 4).to_be_bytes(), &frame[4..len]].concat();
        assert_eq!(
            scan_response_frame::<ShareFetchRequest>(&truncated, 2, &[7]),
            None,
            "{len}"
        );
    }
}
