//! Fuzzes one connection's protocol state. The input is a list of steps, each an action byte, a
//! two-byte length and a frame without its length prefix. As in the proxy, the first error closes
//! the connection.

use std::collections::VecDeque;

use bytes::Bytes;
use kafka_protocol::messages::ResponseHeader;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Decodable, HeaderVersion};
use kafka_protocol::protocol::{Message, Request};
use schemagate::protocol::address::HostPort;
use schemagate::protocol::session::rejection::BatchRejection;
use schemagate::protocol::session::rejection_planner::RejectionPlanner;
use schemagate::protocol::session::{
    ProtocolSession, RequestOutcome, ResponseOutcome, check_api_version,
};
use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::protocol::wire::frame::{LENGTH_PREFIX_SIZE, RequestHeaderPrefix};
use schemagate::protocol::wire::produce::ParsedProduceRequest;
use schemagate::protocol::wire::scanner::ResponseScanner;

use crate::support::kafka::{
    self, Batch, Record, build_response_with_brokers, decode_response, encode_request_frame,
    encode_response_frame, to_str_bytes,
};
use crate::support::scanned_response::{assert_matches_decoder, scan_response};

/// The low bits of an action. In a request, each higher bit rejects one partition. In a
/// response, the higher bits are the size of the reads in which it is scanned, or 0 to decode it.
const ACTION_BITS: u8 = 2;
const REQUEST: u8 = 0;
const RESPONSE: u8 = 1;
const AUTHENTICATION_PROBE: u8 = 2;

struct SimulatedConnection {
    session: ProtocolSession<()>,
    rejection_planner: RejectionPlanner,
    pending_responses: VecDeque<PendingResponse>,
}

/// A pending response, as tracked independently by the harness.
#[derive(Default)]
struct PendingResponse {
    header: Option<RequestHeaderPrefix>,
    /// The partitions for which the client must receive an error.
    rejected_partitions: Vec<(String, i32)>,
}

pub(super) fn fuzz_input(mut input: &[u8]) -> Option<()> {
    let mut connection = SimulatedConnection {
        session: ProtocolSession::new(None),
        rejection_planner: RejectionPlanner::default(),
        pending_responses: VecDeque::new(),
    };
    while let Some((&[action, high, low], rest)) = input.split_first_chunk() {
        let message;
        (message, input) = rest.split_at(rest.len().min(u16::from_be_bytes([high, low]).into()));
        let frame = super::build_frame(message);
        match action % (1 << ACTION_BITS) {
            REQUEST => connection.register_non_produce_request(&frame, action >> ACTION_BITS)?,
            AUTHENTICATION_PROBE => connection.send_authentication_probe(),
            _ => connection.handle_response(&frame, (action >> ACTION_BITS).into())?,
        }
        let SimulatedConnection {
            session,
            pending_responses,
            ..
        } = &connection;
        assert_eq!(session.count_in_flight(), pending_responses.len());
        assert!(session.is_authenticated() || session.principal().is_none());
        assert!(!pending_responses.is_empty() || !session.is_pipeline_full());
    }
    connection.pending_responses.is_empty().then_some(())
}

impl SimulatedConnection {
    fn register_non_produce_request(&mut self, frame: &[u8], rejection_mask: u8) -> Option<()> {
        let header = RequestHeaderPrefix::parse(frame).ok();
        let header = header.filter(|_| !self.session.expects_raw_token());
        if let Some(header) = header.filter(|header| header.api_key == ProduceRequest::KEY) {
            check_api_version(header).ok()?;
            return self.handle_produce(&ParsedProduceRequest::parse(frame).ok()?, rejection_mask);
        }
        let forwarded = match self.session.register_non_produce_request(frame).ok()? {
            RequestOutcome::Replace(replacement) => replacement,
            RequestOutcome::Forward | RequestOutcome::ForwardAndWait => frame.to_vec(),
        };
        assert!(!forwarded[LENGTH_PREFIX_SIZE..].starts_with(&ProduceRequest::KEY.to_be_bytes()));
        self.expect_response(header, Vec::new());
        Some(())
    }

    fn handle_produce(
        &mut self,
        request: &ParsedProduceRequest<'_>,
        rejection_mask: u8,
    ) -> Option<()> {
        let partition_indexes = 0..request.partitions.len();
        let invalid_indexes =
            partition_indexes.filter(|&index| rejection_mask.unbounded_shr(index as u32) & 1 == 1);
        let build_error = |index| (index, BatchRejection::from_invalid_batch("invalid".into()));
        let rejections = self
            .rejection_planner
            .plan_rejections(request, invalid_indexes.clone().map(build_error).collect());
        let rejected_indexes: Vec<_> = rejections
            .iter()
            .map(|rejection| rejection.partition_index)
            .collect();
        assert!(rejected_indexes.is_sorted_by(|a, b| a < b));
        assert!(
            invalid_indexes
                .clone()
                .all(|index| rejected_indexes.contains(&index))
        );

        if request.acks != 0 {
            let partitions = rejected_indexes
                .iter()
                .map(|&index| request.partitions[index]);
            let names = partitions.map(|partition| (partition.topic.into(), partition.index));
            self.session.register_produce(request.prefix, rejections);
            self.expect_response(Some(request.prefix), names.collect());
        } else if !rejected_indexes.is_empty() {
            let frame = self
                .session
                .start_authorization_probe(request, rejections)
                .unwrap();
            let probe = ParsedProduceRequest::parse(&frame).unwrap();
            assert!(
                probe
                    .partitions
                    .iter()
                    .all(|partition| partition.records == Some(&[]))
            );
            self.expect_response(Some(probe.prefix), Vec::new());
        }
        Some(())
    }

    fn send_authentication_probe(&mut self) {
        let frame = self.session.start_authentication_probe().unwrap();
        self.expect_response(
            Some(RequestHeaderPrefix::parse(&frame).unwrap()),
            Vec::new(),
        );
    }

    fn expect_response(
        &mut self,
        header: Option<RequestHeaderPrefix>,
        rejected_partitions: Vec<(String, i32)>,
    ) {
        self.pending_responses.push_back(PendingResponse {
            header,
            rejected_partitions,
        });
    }

    fn handle_response(&mut self, frame: &[u8], read_size: usize) -> Option<()> {
        let can_stream = self.session.can_stream(frame).ok()?;
        let PendingResponse {
            header,
            rejected_partitions,
        } = self.pending_responses.pop_front().unwrap();
        if let Some(header) = header.filter(|_| read_size > 0) {
            // The session scans only ShareFetch responses that are larger than most inputs.
            let share_fetch_scanner = (header.api_key == ShareFetchRequest::KEY)
                .then(|| ResponseScanner::for_share_fetch(frame.len()));
            if let Some(scanner) = self
                .session
                .create_response_scanner(frame.len())
                .or(share_fetch_scanner)
            {
                let output = scan_response(&mut self.session, scanner, frame, &[read_size])?;
                assert_matches_decoder(header, frame, &output);
                return Some(());
            }
        }
        let was_authenticated = self.session.is_authenticated();
        let reply = if can_stream {
            self.session.finish_streaming();
            ResponseOutcome::Relay
        } else {
            self.session.handle_response(frame).ok()?
        };
        if self.session.is_authenticated() != was_authenticated {
            assert_eq!(header.unwrap().api_key, MetadataRequest::KEY);
        }
        let ResponseOutcome::Rewrite(mut reply) = reply else {
            assert_eq!(rejected_partitions, []);
            if let (ResponseOutcome::Relay, Some(header)) = (&reply, header)
                && header.api_key == ProduceRequest::KEY
            {
                assert_no_broker_address(frame, header.version);
            }
            return (!matches!(reply, ResponseOutcome::RelayAndClose)).then_some(());
        };
        let proxy_address = HostPort {
            host: "proxy".into(),
            port: 1,
        };
        reply.rewrite_addresses(|node| (node % 2 == 1).then(|| proxy_address.clone()));
        assert!(
            reply
                .list_brokers()
                .iter()
                .all(|(_, address)| *address == proxy_address)
        );
        let frame = reply.encode().ok()?;
        for (name, index) in rejected_partitions {
            let response: ProduceResponse = decode_response(&frame, header.unwrap().version);
            let topics = response
                .responses
                .iter()
                .filter(|topic| topic.name.as_str() == name);
            let mut partitions = topics.flat_map(|topic| &topic.partition_responses);
            assert!(
                partitions.any(|partition| partition.index == index && partition.error_code != 0)
            );
        }
        Some(())
    }
}

/// The proxy's own scan found no broker address in `frame`, so kafka-protocol must find none
/// either.
fn assert_no_broker_address(frame: &[u8], version: i16) {
    let mut bytes = Bytes::copy_from_slice(&frame[LENGTH_PREFIX_SIZE..]);
    // kafka-protocol allocates whatever a count declares, and the scan validates counts only from
    // version 10.
    if version >= 10
        && ResponseHeader::decode(&mut bytes, ProduceResponse::header_version(version)).is_ok()
        && let Ok(response) = ProduceResponse::decode(&mut bytes, version)
    {
        assert_eq!(response.node_endpoints, []);
    }
}

fn encode_fuzz_step(action: u8, frame: &[u8]) -> Vec<u8> {
    [&[action], &frame[LENGTH_PREFIX_SIZE - 2..]].concat()
}

fn encode_round_trip<R: Request>(
    action: u8,
    request: &R,
    response: &R::Response,
    version: i16,
) -> Vec<u8> {
    let (request, response) = (
        encode_request_frame(request, version, 0),
        encode_response_frame(response, version, 0),
    );
    [
        encode_fuzz_step(action, &request),
        encode_fuzz_step(RESPONSE, &response),
    ]
    .concat()
}

/// Encodes a request and its response in each version from `min_version`.
fn encode_round_trips<R: Request + Default>(
    response: &R::Response,
    min_version: i16,
) -> Vec<Vec<u8>> {
    let versions = min_version..=R::VERSIONS.max;
    versions
        .map(|version| encode_round_trip(REQUEST, &R::default(), response, version))
        .collect()
}

/// Encodes a request and its response in each version, with the response scanned in small reads.
fn encode_scanned_round_trips<R: Request + Default>(response: &R::Response) -> Vec<Vec<u8>> {
    let encode_steps = |version| {
        [
            encode_fuzz_step(REQUEST, &encode_request_frame(&R::default(), version, 0)),
            encode_fuzz_step(
                RESPONSE | 5 << ACTION_BITS,
                &encode_response_frame(response, version, 0),
            ),
        ]
        .concat()
    };
    (R::VERSIONS.min..=R::VERSIONS.max)
        .map(encode_steps)
        .collect()
}

pub(super) fn build_seeds() -> Vec<Vec<u8>> {
    let metadata = build_response_with_brokers!(MetadataResponse, brokers, node_id);
    let probe_steps = [
        vec![AUTHENTICATION_PROBE, 0, 0],
        encode_fuzz_step(RESPONSE, &encode_response_frame(&metadata, 4, 0)),
    ];
    let api_version = api_versions_response::ApiVersion::default().with_max_version(99);
    let api_versions = ApiVersionsResponse::default().with_api_keys(vec![api_version]);
    let endpoints =
        build_response_with_brokers!(ShareFetchResponse, node_endpoints, node_id).node_endpoints;
    let logins = encode_sasl_logins().into_iter();
    [
        logins
            .map(|login| [login, probe_steps.concat()].concat())
            .collect(),
        [3, 7, 8, 9, 12]
            .into_iter()
            .flat_map(encode_rejection_seeds)
            .collect(),
        encode_round_trips::<ApiVersionsRequest>(&api_versions, 0),
        encode_scanned_round_trips::<MetadataRequest>(
            &kafka::build_topic_metadata(2, 2).with_brokers(metadata.brokers.clone()),
        ),
        encode_scanned_round_trips::<ShareFetchRequest>(
            &kafka::build_share_fetch_response(&[20, 0]).with_node_endpoints(endpoints),
        ),
        encode_round_trips::<HeartbeatRequest>(&Default::default(), 4),
        encode_round_trips::<MetadataRequest>(&metadata, MetadataRequest::VERSIONS.min),
        encode_round_trips::<DescribeClusterRequest>(
            &build_response_with_brokers!(DescribeClusterResponse, brokers, broker_id),
            0,
        ),
        encode_round_trips::<FindCoordinatorRequest>(&Default::default(), 0),
        encode_round_trips::<FindCoordinatorRequest>(
            &build_response_with_brokers!(FindCoordinatorResponse, coordinators, node_id),
            4,
        ),
        encode_round_trips::<ShareFetchRequest>(
            &build_response_with_brokers!(ShareFetchResponse, node_endpoints, node_id),
            1,
        ),
        encode_round_trips::<ShareAcknowledgeRequest>(
            &build_response_with_brokers!(ShareAcknowledgeResponse, node_endpoints, node_id),
            1,
        ),
    ]
    .concat()
}

fn encode_sasl_logins() -> Vec<Vec<u8>> {
    let encode_handshake = |mechanism, version| {
        let request = SaslHandshakeRequest::default().with_mechanism(to_str_bytes(mechanism));
        encode_round_trip(REQUEST, &request, &Default::default(), version)
    };
    let tokens = [
        ("PLAIN", "\0ann\0word"),
        ("SCRAM-SHA-256", "n,,n=a=2Cb,r=nonce,tokenauth=false"),
        (
            "OAUTHBEARER",
            "n,,\x01auth=Bearer e30.eyJzdWIiOiJhIn0.\x01\x01",
        ),
    ];
    let framed_logins = (0..).zip(tokens).map(|(version, (mechanism, token))| {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.into());
        [
            encode_handshake(mechanism, 1),
            encode_round_trip(REQUEST, &request, &Default::default(), version),
        ]
        .concat()
    });
    let token = encode_fuzz_step(REQUEST, &super::build_frame(tokens[0].1.as_bytes()));
    let raw_token_login = [encode_handshake("PLAIN", 0), token, vec![RESPONSE, 0, 0]].concat();
    framed_logins.chain([raw_token_login]).collect()
}

/// With and without acks: a producer's first batch is rejected, and its second is fenced by that
/// rejection.
fn encode_rejection_seeds(version: i16) -> [Vec<u8>; 2] {
    let partition_responses =
        [0, 1].map(|index| PartitionProduceResponse::default().with_index(index));
    let topic = TopicProduceResponse::default()
        .with_name(to_str_bytes("t").into())
        .with_partition_responses(partition_responses.into());
    let response = ProduceResponse::default().with_responses(vec![topic]);
    let encode_produce = |acks, sequence, rejection_mask: u8| {
        let mut batch = Batch::new(CompressionCodec::None, &[Record::default()]);
        batch.producer = Some((7, sequence));
        let batch = batch.encode();
        let request = kafka::build_produce_request(acks, &[("t", 0, &batch), ("t", 1, &batch)]);
        encode_round_trip(
            REQUEST | rejection_mask << ACTION_BITS,
            &request,
            &response,
            version,
        )
    };
    [
        [encode_produce(-1, 0, 1), encode_produce(-1, 1, 0)].concat(),
        encode_produce(0, 0, 2),
    ]
}
