//! Large Metadata and ShareFetch responses are relayed as they arrive, and delay no other client.

use std::thread;
use std::time::{Duration, Instant};

use kafka_protocol::messages::metadata_response::MetadataResponseBroker;
use kafka_protocol::messages::share_fetch_response::NodeEndpoint;
use kafka_protocol::messages::{
    MetadataRequest, MetadataResponse, ShareFetchRequest, ShareFetchResponse,
};
use kafka_protocol::protocol::Request;

use crate::support::harness::{TestClient, TestHarness, build_valid_batch};
use crate::support::kafka::{
    build_share_fetch_response, build_topic_metadata, decode_response, encode_request_frame,
    encode_response_frame, read_frame, to_str_bytes,
};

const CORRELATION_ID: i32 = 99;

fn set_fixed_response<R: Request>(harness: &TestHarness, response: &R::Response, version: i16) {
    let frame = encode_response_frame(response, version, CORRELATION_ID);
    harness.broker.lock_state().fixed_response = Some((CORRELATION_ID, frame.into()));
}

fn connect_and_send_request<R: Request + Default>(
    harness: &TestHarness,
    version: i16,
) -> TestClient {
    let mut client = harness.connect_client();
    client.write(&encode_request_frame(
        &R::default(),
        version,
        CORRELATION_ID,
    ));
    client
}

#[test]
fn concurrent_large_metadata_does_not_delay_quiet_client() {
    let harness = TestHarness::new();
    let broker = MetadataResponseBroker::default()
        .with_node_id(1.into())
        .with_host(to_str_bytes("127.0.0.1"))
        .with_port(harness.broker.address.port().into());
    let mut metadata = build_topic_metadata(500, 100).with_brokers(vec![broker]);
    set_fixed_response::<MetadataRequest>(&harness, &metadata, 13);
    metadata.brokers[0].port = i32::from(harness.proxy.bootstrap.port()) + 2;
    let expected_frame = &encode_response_frame::<MetadataResponse>(&metadata, 13, CORRELATION_ID);
    let mut quiet_client = harness.connect_client();
    quiet_client
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();

    let mut round_trip_count = 0;
    thread::scope(|scope| {
        let readers: Vec<_> = (0..40)
            .map(|_| {
                let mut client = connect_and_send_request::<MetadataRequest>(&harness, 13);
                scope.spawn(move || {
                    assert!(read_frame(&mut client.stream).unwrap() == *expected_frame)
                })
            })
            .collect();
        let mut longest_round_trip = Duration::ZERO;
        let burst_start = Instant::now();
        while !readers.iter().all(|reader| reader.is_finished()) {
            let start = Instant::now();
            quiet_client
                .produce_batch("orders", &build_valid_batch(1))
                .unwrap();
            longest_round_trip = longest_round_trip.max(start.elapsed());
            round_trip_count += 1;
        }
        // Relative to the burst, so that the speed of the machine does not matter.
        let burst_duration = burst_start.elapsed();
        assert!(
            longest_round_trip < burst_duration / 2,
            "{longest_round_trip:?} of {burst_duration:?}"
        );
    });
    assert!(round_trip_count > 2);
}

#[test]
fn unread_share_fetch_does_not_delay_other_share_consumer() {
    let harness = TestHarness::new();
    let endpoint = NodeEndpoint::default()
        .with_node_id(1.into())
        .with_host(to_str_bytes("secret"))
        .with_port(9092);
    let response = build_share_fetch_response(&[10 << 20; 4]).with_node_endpoints(vec![endpoint]);
    set_fixed_response::<ShareFetchRequest>(&harness, &response, 1);
    let slow_consumer = connect_and_send_request::<ShareFetchRequest>(&harness, 1);
    slow_consumer.stream.peek(&mut [0]).unwrap();

    // The second consumer finishes while the first has read nothing, and the first stays connected.
    for mut consumer in [
        connect_and_send_request::<ShareFetchRequest>(&harness, 1),
        slow_consumer,
    ] {
        let received: ShareFetchResponse =
            decode_response(&read_frame(&mut consumer.stream).unwrap(), 1);
        assert!(received.responses == response.responses);
        assert_eq!(received.node_endpoints, []);
    }
    assert_eq!(
        harness
            .proxy
            .get_metric("schemagate_connection_errors_total"),
        0.0
    );
}
