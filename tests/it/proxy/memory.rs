//! Tests the running proxy with large transfers, slow peers and a low memory limit.

use std::io::Read;
use std::net::Shutdown;
use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use schemagate::protocol::wire::codec::CompressionCodec;

use crate::support::broker::build_fetch_body;
use crate::support::harness::{TestHarness, build_valid_batch};
use crate::support::kafka::{
    Batch, Record, add_confluent_prefix, build_produce_request, encode_request_frame, read_frame,
};

/// The memory limit allows full-size read buffers for two requests and three responses.
fn start_low_memory_harness() -> TestHarness {
    TestHarness::with_settings("", "[limits]\nmemory = '16MiB'")
}

fn build_batch_with_key(key_size: usize) -> Vec<u8> {
    let record = Record {
        key: Some(build_fetch_body(key_size)),
        ..Record::from_value(add_confluent_prefix(1, &[0]))
    };
    Batch::new(CompressionCodec::None, &[record]).encode()
}

#[test]
fn responses_larger_than_the_memory_limit_stream_through() {
    let harness = start_low_memory_harness();
    harness.broker.lock_state().fetch_bytes = 20 << 20;
    let mut client = harness.connect_client();
    client.write(&encode_request_frame(&FetchRequest::default(), 15, 3));
    client.stream.shutdown(Shutdown::Write).unwrap();
    let mut response = Vec::new();
    client.stream.read_to_end(&mut response).unwrap();
    assert!(response[8..] == build_fetch_body(20 << 20));
}

#[test]
fn large_responses_are_not_mixed_when_clients_lag_or_disconnect() {
    const RESPONSE_BYTES: usize = (3 << 20) + 17;
    let harness = TestHarness::new();
    harness.broker.lock_state().fetch_bytes = RESPONSE_BYTES;
    let build_fetch_frame = |id| encode_request_frame(&FetchRequest::default(), 15, id);
    let mut clients: Vec<_> = (0..6).map(|_| harness.connect_client()).collect();
    for client in &mut clients {
        client.write(&(0..4).flat_map(build_fetch_frame).collect::<Vec<_>>());
    }
    for id in 0..4i32 {
        for client in &mut clients {
            let response = read_frame(&mut client.stream).unwrap();
            assert_eq!(response[4..8], id.to_be_bytes());
            assert!(response[8..] == build_fetch_body(RESPONSE_BYTES));
        }
        clients.pop();
    }
}

#[test]
fn slow_consumers_are_not_closed_to_free_memory_for_producer() {
    const RESPONSE_BYTES: usize = 8 << 20;
    let harness = start_low_memory_harness();
    harness.broker.lock_state().fetch_bytes = RESPONSE_BYTES;
    let mut consumers: Vec<_> = (0..12).map(|_| harness.connect_client()).collect();
    for consumer in &mut consumers {
        consumer.write(&encode_request_frame(&FetchRequest::default(), 15, 1));
        consumer.stream.peek(&mut [0]).unwrap();
    }

    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(1)),
        Ok(())
    );

    for consumer in &mut consumers {
        let response = read_frame(&mut consumer.stream).expect("the proxy closed a consumer");
        assert!(response[8..] == build_fetch_body(RESPONSE_BYTES));
    }
}

#[test]
fn concurrent_requests_that_exceed_the_memory_limit_arrive_intact() {
    let harness = start_low_memory_harness();
    let batches = [3 << 10, 40 << 10, 900 << 10, 3 << 20, 9 << 20].map(build_batch_with_key);
    std::thread::scope(|scope| {
        for batch in batches.iter().cycle().take(4 * batches.len()) {
            let mut client = harness.connect_client();
            scope.spawn(move || assert_eq!(client.produce_batch("orders", batch), Ok(())));
        }
    });
    let written_batches = harness.broker.get_received_batches();
    for batch in &batches {
        let is_copy = |written: &&Vec<u8>| *written == batch;
        assert_eq!(written_batches.iter().filter(is_copy).count(), 4);
    }
}

#[test]
fn producer_stalled_mid_frame_is_closed_when_another_needs_its_memory() {
    let harness = start_low_memory_harness();
    let batch = build_batch_with_key(3 << 20);
    let frame = encode_request_frame(&build_produce_request(1, &[("orders", 0, &batch)]), 12, 1);
    let mut stalled_producer = harness.connect_client();
    stalled_producer.write(&frame[..frame.len() - 1]);
    // Lets the proxy read the partial frame from its socket buffer.
    std::thread::sleep(Duration::from_secs(1));

    let result = harness.connect_client().produce_batch("orders", &batch);

    assert_eq!(result, Ok(()));
    assert_eq!(stalled_producer.read_error_codes(), None);
}

#[test]
fn producers_paused_mid_frame_are_not_closed_to_free_memory() {
    let harness = start_low_memory_harness();
    let batch = build_batch_with_key(70 << 10);
    let frame = encode_request_frame(&build_produce_request(1, &[("orders", 0, &batch)]), 12, 1);
    let (partial_frame, last_byte) = frame.split_at(frame.len() - 1);
    let mut paused_producers: Vec<_> = (0..12).map(|_| harness.connect_client()).collect();
    for producer in &mut paused_producers {
        assert_eq!(
            producer.produce_batch("orders", &build_valid_batch(1)),
            Ok(())
        );
        producer.write(partial_frame);
    }

    for producer in &mut paused_producers {
        producer.write(last_byte);
        assert_eq!(producer.read_error_codes(), Some(vec![0]));
    }
    assert!(harness.broker.get_received_batches()[12..] == vec![batch; 12]);
}
