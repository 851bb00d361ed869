//! Tests the session's protocol state without sockets: versions, addresses and SASL.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Message, Request};
use schemagate::protocol::address::HostPort;
use schemagate::protocol::session::rejection::{BatchRejection, PartitionRejection};
use schemagate::protocol::session::{ProtocolError, RequestOutcome, ResponseOutcome};
use schemagate::protocol::wire::frame::RequestHeaderPrefix;
use schemagate::protocol::wire::produce::ParsedProduceRequest;

use crate::support::kafka::{
    build_response_with_brokers, decode_response, encode_request_frame, encode_response_frame,
    to_str_bytes,
};

/// Each attachment is a partition number.
type Session = schemagate::protocol::session::ProtocolSession<i32>;

fn run_round_trip<R: Request>(
    session: &mut Session,
    request: &R,
    response: &R::Response,
    version: i16,
) -> ResponseOutcome {
    let frame = encode_request_frame(request, version, 1);
    match R::KEY {
        0 => session.register_produce(RequestHeaderPrefix::parse(&frame).unwrap(), Vec::new()),
        _ => drop(session.register_non_produce_request(&frame).unwrap()),
    }
    session
        .handle_response(&encode_response_frame(response, version, 1))
        .unwrap()
}

fn assert_response_rewritten<R: Request + Default>(
    response: &R::Response,
    min_version: i16,
    max_version: i16,
) {
    for version in min_version..=max_version.min(R::VERSIONS.max) {
        let ResponseOutcome::Rewrite(mut rewritten_response) =
            run_round_trip(&mut Session::new(None), &R::default(), response, version)
        else {
            panic!("key {} v{version} was not rewritten", R::KEY);
        };
        assert_eq!(
            rewritten_response.list_brokers()[0],
            (
                1,
                HostPort {
                    host: "secret".into(),
                    port: 9092
                }
            )
        );
        rewritten_response.rewrite_addresses(|node_id| {
            (node_id == 1).then(|| HostPort {
                host: "proxy".into(),
                port: 19094,
            })
        });
        let frame = rewritten_response.encode().unwrap();
        let contains = |bytes: &[u8]| frame.windows(bytes.len()).any(|window| window == bytes);
        assert!(
            contains(b"proxy\0\0\x4a\x96") && !contains(b"secret"),
            "key {} v{version}",
            R::KEY
        );
    }
}

fn build_metadata_response() -> MetadataResponse {
    build_response_with_brokers!(MetadataResponse, brokers, node_id)
}

#[test]
fn broker_addresses_are_rewritten_in_every_response_version() {
    assert_response_rewritten::<MetadataRequest>(&build_metadata_response(), 0, 99);
    assert_response_rewritten::<DescribeClusterRequest>(
        &build_response_with_brokers!(DescribeClusterResponse, brokers, broker_id),
        0,
        99,
    );
    assert_response_rewritten::<ProduceRequest>(
        &build_response_with_brokers!(ProduceResponse, node_endpoints, node_id),
        10,
        12,
    );
    assert_response_rewritten::<ShareFetchRequest>(
        &build_response_with_brokers!(ShareFetchResponse, node_endpoints, node_id),
        1,
        99,
    );
    assert_response_rewritten::<ShareAcknowledgeRequest>(
        &build_response_with_brokers!(ShareAcknowledgeResponse, node_endpoints, node_id),
        1,
        99,
    );
    assert_response_rewritten::<FindCoordinatorRequest>(
        &build_response_with_brokers!(FindCoordinatorResponse, coordinators, node_id),
        4,
        99,
    );
    let single_coordinator = FindCoordinatorResponse::default()
        .with_node_id(1.into())
        .with_host(to_str_bytes("secret"))
        .with_port(9092);
    assert_response_rewritten::<FindCoordinatorRequest>(&single_coordinator, 0, 3);
}

#[test]
fn produce_response_is_decoded_only_if_it_may_contain_broker_endpoints() {
    use kafka_protocol::messages::produce_response::*;
    let error = BatchIndexAndErrorMessage::default()
        .with_batch_index_error_message(Some(to_str_bytes("no")));
    let moved = PartitionProduceResponse::default()
        .with_record_errors(vec![error])
        .with_error_message(Some(to_str_bytes("moved")))
        .with_current_leader(LeaderIdAndEpoch::default().with_leader_id(1.into()));
    let topic = TopicProduceResponse::default()
        .with_name(to_str_bytes("orders").into())
        .with_partition_responses(vec![Default::default(), moved]);
    let with_endpoints = build_response_with_brokers!(ProduceResponse, node_endpoints, node_id)
        .with_responses(vec![topic; 2]);
    assert_response_rewritten::<ProduceRequest>(&with_endpoints, 10, 12);
    for version in 10..=12 {
        let without_endpoints = encode_response_frame(
            &with_endpoints.clone().with_node_endpoints(Vec::new()),
            version,
            1,
        );
        assert!(
            schemagate::protocol::wire::produce::has_no_broker_endpoints(
                &without_endpoints,
                version
            )
        );
    }
}

#[test]
fn versions_are_lowered_or_hidden_and_never_raised() {
    let build_api_version = |(key, min, max)| {
        ApiVersion::default()
            .with_api_key(key)
            .with_min_version(min)
            .with_max_version(max)
    };
    let broker_versions = [
        (0, 0, 13),
        (1, 4, 18),
        (2, 1, 99),
        (3, 0, 99),
        (58, 0, 0),
        (78, 9, 9),
        (999, 0, 0),
    ];
    let feature = FinalizedFeatureKey::default().with_name(to_str_bytes("transaction.version"));
    let broker_response = ApiVersionsResponse::default()
        .with_api_keys(broker_versions.map(build_api_version).into())
        .with_finalized_features(vec![feature]);
    let ResponseOutcome::Replace(frame) = run_round_trip(
        &mut Session::new(None),
        &ApiVersionsRequest::default(),
        &broker_response,
        3,
    ) else {
        panic!("the response was not rewritten");
    };
    let expected_versions = [
        (0, 0, 12),
        (1, 4, 15),
        (2, 1, 99),
        (3, 0, MetadataRequest::VERSIONS.max),
    ];
    assert_eq!(
        decode_response::<ApiVersionsResponse>(&frame, 3),
        broker_response.with_api_keys(expected_versions.map(build_api_version).into())
    );
}

#[test]
fn client_newer_than_proxy_is_told_to_downgrade() {
    let mut session = Session::new(None);
    let mut frame = encode_request_frame(&ApiVersionsRequest::default(), 4, 1);
    frame[7] = 40;
    let Ok(RequestOutcome::Replace(forwarded)) = session.register_non_produce_request(&frame)
    else {
        panic!("the request was not replaced");
    };
    assert_eq!(
        RequestHeaderPrefix::parse(&forwarded).unwrap().version,
        i16::MAX
    );
    let build_response = |max| {
        let api_version = ApiVersion::default().with_api_key(18).with_max_version(max);
        encode_response_frame(
            &ApiVersionsResponse::default()
                .with_error_code(35)
                .with_api_keys(vec![api_version]),
            0,
            1,
        )
    };
    assert!(
        matches!(session.handle_response(&build_response(40)), Ok(ResponseOutcome::Replace(frame)) if frame == build_response(ApiVersionsRequest::VERSIONS.max))
    );
}

fn run_sasl_handshake(
    session: &mut Session,
    mechanism: &str,
    version: i16,
    error_code: i16,
) -> ResponseOutcome {
    let request = SaslHandshakeRequest::default().with_mechanism(to_str_bytes(mechanism));
    run_round_trip(
        session,
        &request,
        &SaslHandshakeResponse::default().with_error_code(error_code),
        version,
    )
}

#[test]
fn principal_is_known_only_after_metadata_lists_brokers() {
    let jwt = format!(
        "n,,\x01auth=Bearer e30.{}.\x01\x01",
        URL_SAFE_NO_PAD.encode(r#"{"sub":"ann"}"#)
    );
    let cases = [
        ("PLAIN", "\0ann\0pw", Some("User:ann")),
        ("SCRAM-SHA-512", "n,,n=a=2Cb,r=nonce", Some("User:a,b")),
        (
            "SCRAM-SHA-256",
            "n,,n=token-id,r=nonce,tokenauth=true",
            None,
        ),
        ("OAUTHBEARER", &jwt, Some("User:ann")),
        ("GSSAPI", "ticket", None),
    ];
    for (mechanism, token, expected_principal) in cases {
        let mut session = Session::new(None);
        run_sasl_handshake(&mut session, mechanism, 1, 0);
        let request = SaslAuthenticateRequest::default().with_auth_bytes(token.to_owned().into());
        run_round_trip(&mut session, &request, &Default::default(), 2);
        run_round_trip(
            &mut session,
            &MetadataRequest::default(),
            &Default::default(),
            12,
        );
        assert_eq!(
            (session.is_authenticated(), session.principal()),
            (false, None)
        );
        run_round_trip(
            &mut session,
            &MetadataRequest::default(),
            &build_metadata_response(),
            12,
        );
        assert_eq!(
            (
                session.is_authenticated(),
                session.principal().map(|name| &**name)
            ),
            (true, expected_principal)
        );
    }
}

#[test]
fn raw_sasl_tokens_are_counted_and_cannot_be_produce_requests() {
    for (mechanism, token_count) in [("PLAIN", 1), ("SCRAM-SHA-256", 2)] {
        let mut session = Session::new(None);
        run_sasl_handshake(&mut session, mechanism, 0, 0);
        assert!(
            session
                .register_non_produce_request(&encode_request_frame(
                    &ProduceRequest::default(),
                    9,
                    0
                ))
                .is_err()
        );
        for _ in 0..token_count {
            assert!(session.expects_raw_token());
            assert_eq!(
                session.register_non_produce_request(b"\0\0\0\x02n,"),
                Ok(RequestOutcome::ForwardAndWait)
            );
            assert!(matches!(
                session.handle_response(&[0; 4]),
                Ok(ResponseOutcome::Relay)
            ));
        }
        assert!(!session.expects_raw_token());
    }
    let unsupported_handshake =
        SaslHandshakeRequest::default().with_mechanism(to_str_bytes("GSSAPI"));
    assert_eq!(
        Session::new(None).register_non_produce_request(&encode_request_frame(
            &unsupported_handshake,
            0,
            0
        )),
        Err(ProtocolError::UnsupportedSaslV0Mechanism)
    );
}

#[test]
fn failed_sasl_handshake_closes_connection() {
    let mut session = Session::new(None);
    assert!(matches!(
        run_sasl_handshake(&mut session, "PLAIN", 0, 34),
        ResponseOutcome::RelayAndClose
    ));
    assert!(!session.expects_raw_token());
}

#[test]
fn response_must_match_oldest_in_flight_request() {
    let mut session = Session::new(None);
    let build_response = |id| encode_response_frame(&HeartbeatResponse::default(), 0, id);
    assert_eq!(
        session.can_stream(&build_response(1)),
        Err(ProtocolError::UnexpectedResponse)
    );
    session
        .register_non_produce_request(&encode_request_frame(&HeartbeatRequest::default(), 0, 1))
        .unwrap();
    assert_eq!(
        session.can_stream(&build_response(2)),
        Err(ProtocolError::UnexpectedResponse)
    );
    assert_eq!(session.can_stream(&build_response(1)), Ok(true));
}

#[test]
fn response_that_cannot_be_fully_reencoded_is_not_relayed() {
    let can_reencode = |tag: &[u8]| {
        let mut frame = encode_response_frame(&build_metadata_response(), 12, 1);
        // Replace the trailing empty list of tagged fields with one zero-length field.
        frame.pop();
        frame.extend([&[1], tag, &[0]].concat());
        let mut session = Session::new(None);
        let request = encode_request_frame(&MetadataRequest::default(), 12, 1);
        session.register_non_produce_request(&request).unwrap();
        let Ok(ResponseOutcome::Rewrite(rewritten_response)) = session.handle_response(&frame)
        else {
            panic!("the response names brokers");
        };
        rewritten_response.encode().is_ok()
    };
    assert!(can_reencode(b"\xff\xff\xff\xff\x07"));
    assert!(!can_reencode(b"\x80\x80\x80\x80\x08"));
}

#[test]
fn attachment_is_returned_only_for_partitions_that_the_client_may_write() {
    use kafka_protocol::error::ResponseError::{InvalidRecord, TopicAuthorizationFailed};
    use kafka_protocol::messages::{produce_request::*, produce_response::*};
    let name = TopicName(to_str_bytes("orders"));
    let partitions = [0, 1].map(|index| PartitionProduceData::default().with_index(index));
    let topic = TopicProduceData::default()
        .with_name(name.clone())
        .with_partition_data(partitions.into());
    let frame = encode_request_frame(
        &ProduceRequest::default().with_topic_data(vec![topic]),
        9,
        1,
    );
    let request = ParsedProduceRequest::parse(&frame).unwrap();
    let rejections = request
        .partitions
        .iter()
        .enumerate()
        .map(|(index, partition)| {
            let error = BatchRejection::from_invalid_batch("schema details".into());
            let mut rejection = PartitionRejection::new(index, partition, Some(error));
            rejection.attachment = Some(partition.index);
            rejection
        });
    let mut session = Session::new(None);
    session.register_produce(request.prefix, rejections.collect());
    assert!(session.take_authorized_attachments().is_empty());

    let broker_errors =
        [(0, TopicAuthorizationFailed), (1, InvalidRecord)].map(|(index, error)| {
            PartitionProduceResponse::default()
                .with_index(index)
                .with_error_code(error.code())
        });
    let topic = TopicProduceResponse::default()
        .with_name(name)
        .with_partition_responses(broker_errors.into());
    let frame = encode_response_frame(
        &ProduceResponse::default().with_responses(vec![topic]),
        9,
        1,
    );
    let Ok(ResponseOutcome::Rewrite(response)) = session.handle_response(&frame) else {
        panic!("the response was not rewritten");
    };
    assert_eq!(session.take_authorized_attachments(), [1]);
    let response: ProduceResponse = decode_response(&response.encode().unwrap(), 9);
    let errors: Vec<_> = (response.responses[0].partition_responses.iter())
        .map(|partition| (partition.error_code, partition.error_message.as_deref()))
        .collect();
    assert_eq!(
        errors,
        [
            (TopicAuthorizationFailed.code(), None),
            (InvalidRecord.code(), Some("schema details"))
        ]
    );
}
