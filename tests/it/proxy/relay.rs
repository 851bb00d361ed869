//! Tests the running proxy: the requests that reach the broker, and the responses that the client
//! receives.

use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use nix::sys::signal::Signal;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use schemagate::protocol::wire::codec::CompressionCodec;

use crate::support::build_proptest_config;
use crate::support::harness::{TestClient, TestHarness, build_invalid_batch, build_valid_batch};
use crate::support::kafka::{
    self, Batch, Record, add_confluent_prefix, build_batch, build_produce_request,
    encode_request_frame,
};
use crate::support::process::{send_http_request, wait_until};

/// Builds a batch of `count` valid orders.
fn build_order_batch(codec: CompressionCodec, count: usize) -> Batch {
    Batch::new(
        codec,
        &vec![Record::from_value(add_confluent_prefix(1, &[0])); count],
    )
}

#[test]
fn split_frames_get_same_results_and_forwarded_bytes() {
    let harness = TestHarness::new();
    // The larger sizes exceed one read buffer.
    let batches = vec(
        (
            prop_oneof![4 => 1..50usize, 1 => 15_000..25_000usize],
            any::<bool>(),
        ),
        1..6,
    );
    let segment_lengths = vec(prop_oneof![1..8usize, 1..100usize, 1..300_000usize], 1..40);
    let outcome = TestRunner::new(build_proptest_config(24)).run(
        &(batches, segment_lengths),
        |(batches, segment_lengths)| {
            let frames = batches.iter().map(|&(count, is_valid)| {
                let batch = if is_valid {
                    build_order_batch(CompressionCodec::None, count).encode()
                } else {
                    build_invalid_batch()
                };
                encode_request_frame(
                    &build_produce_request(1, &[("orders", 0, &batch)]),
                    12,
                    count as i32,
                )
            });
            let frames: Vec<_> = frames.collect();
            let (mut client, stream) = (harness.connect_client(), frames.concat());
            let mut remaining = &stream[..];
            for segment_len in segment_lengths {
                client.write(
                    remaining
                        .split_off(..segment_len.min(remaining.len()))
                        .unwrap(),
                );
                // Lets the proxy read each segment separately.
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
            client.write(remaining);
            for &(_, is_valid) in &batches {
                prop_assert_eq!(
                    client.read_error_codes(),
                    Some(vec![if is_valid { 0 } else { 87 }])
                );
            }
            let received = std::mem::take(&mut harness.broker.lock_state().frames);
            for ((sent, received), (_, is_valid)) in frames.iter().zip(&received).zip(batches) {
                prop_assert_eq!(sent == received, is_valid);
            }
            Ok(())
        },
    );
    outcome.unwrap();
}

#[test]
fn rejection_lists_message_for_each_invalid_record() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    let mixed_batch = build_batch(&[
        &add_confluent_prefix(1, &[0]),
        b"{}",
        &add_confluent_prefix(1, &[14]),
    ]);
    client.send(&build_produce_request(
        1,
        &[
            ("orders", 0, &mixed_batch),
            ("orders", 1, &build_valid_batch(1)),
        ],
    ));
    let responses = client.read_partition_responses().unwrap();
    assert_eq!(
        (
            responses[0].error_code,
            responses[0].base_offset,
            responses[1].error_code
        ),
        (87, -1, 0)
    );
    let record_errors = responses[0].record_errors.iter();
    let record_errors: Vec<_> = record_errors
        .map(|record_error| {
            (
                record_error.batch_index,
                record_error.batch_index_error_message.as_deref().unwrap(),
            )
        })
        .collect();
    let json_error = "orders value, record 1: no schema id; this looks like plain JSON, so use the registry's serializer";
    let enum_index_error = "orders value, record 2: Order.status: enum index 7, but Status has 2 symbols (schema 1, orders-value v1)";
    assert_eq!(record_errors, [(1, json_error), (2, enum_index_error)]);
    assert_eq!(
        harness.broker.get_received_batches(),
        [build_valid_batch(1)]
    );
    assert!(harness.proxy.read_log().contains(&format!(
        "{enum_index_error} topic=\"orders\" client_id=\"test\""
    )));
}

#[test]
fn unauthorized_client_gets_no_schema_details() {
    assert_eq!(
        TestHarness::new()
            .connect_client()
            .produce_batch("forbidden", &build_invalid_batch()),
        Err("29: ".into())
    );
}

#[test]
fn corrupt_batch_gets_retriable_error() {
    let mut corrupt_batch = build_valid_batch(1);
    *corrupt_batch.last_mut().unwrap() ^= 1;
    let harness = TestHarness::new();
    assert!(
        harness
            .connect_client()
            .produce_batch("orders", &corrupt_batch)
            .unwrap_err()
            .starts_with("2: orders batch: the checksum")
    );
    assert!(harness.broker.get_received_batches().is_empty());
}

#[test]
fn null_records_are_not_forwarded_even_for_unvalidated_topic() {
    let harness = TestHarness::new();
    let mut request = build_produce_request(
        1,
        &[("_unread", 0, b""), ("_unread", 1, &build_invalid_batch())],
    );
    request.topic_data[0].partition_data[0].records = None;
    let mut client = harness.connect_client();
    client.send(&request);
    assert_eq!(client.read_error_codes(), Some(vec![87, 0]));
}

#[test]
fn legacy_idempotent_clients_get_all_or_nothing_and_bounded_fence() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    client.version = 7;
    let build_sequenced_batch = |sequence| {
        Batch {
            producer: Some((5, sequence)),
            ..build_order_batch(CompressionCodec::None, 1)
        }
        .encode()
    };
    let mut trigger_fence = || {
        client.send(&build_produce_request(
            1,
            &[
                ("orders", 0, &build_sequenced_batch(0)),
                ("orders", 1, &build_invalid_batch()),
            ],
        ));
        let responses = client.read_partition_responses().unwrap();
        assert_eq!(
            responses
                .iter()
                .map(|response| (response.index, response.error_code))
                .collect::<Vec<_>>(),
            [(1, 87), (0, 19)]
        );
        TestClient {
            stream: client.stream.try_clone().unwrap(),
            version: 7,
        }
    };
    let send_sequences = |mut client: TestClient, sequences: &[i32]| -> Vec<i16> {
        let send_sequence = |&sequence: &i32| {
            client.send_order(1, &build_sequenced_batch(sequence));
            client.read_error_codes().unwrap()[0]
        };
        sequences.iter().map(send_sequence).collect()
    };
    assert_eq!(
        send_sequences(trigger_fence(), &[1, 2, 0, 1]),
        [19, 19, 0, 0]
    );
    assert_eq!(
        send_sequences(trigger_fence(), &[1, 1, 1, 1, 1]),
        [19, 19, 19, 19, 0]
    );
    assert_eq!(
        harness.broker.get_received_batches(),
        [
            build_sequenced_batch(0),
            build_sequenced_batch(1),
            build_sequenced_batch(1)
        ]
    );
}

#[test]
fn with_acks_0_only_the_invalid_records_are_dropped() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    let records = [
        Record::from_value(add_confluent_prefix(1, &[0])),
        Record::from_value("{}"),
        Record::from_value(add_confluent_prefix(9, &[0])),
    ];
    client.send_order(0, &build_invalid_batch());
    client.send_order(0, &Batch::new(CompressionCodec::Zstd, &records).encode());
    client.send(&build_produce_request(
        0,
        &[("orders", 0, b"junk"), ("orders", 1, &build_valid_batch(1))],
    ));
    drop(client);
    wait_until("both batches are written", || {
        harness.broker.get_received_batches().len() == 2
    });
    assert_eq!(
        harness.broker.get_received_batches(),
        [
            build_order_batch(CompressionCodec::Zstd, 1).encode(),
            build_valid_batch(1)
        ]
    );
}

#[test]
fn batch_too_large_for_event_loop_is_validated_and_size_limited() {
    let harness = TestHarness::with_settings("", "[limits]\ndecompressed_batch = '10MiB'");
    let mut client = harness.connect_client();
    let build_padded_batch = |len, status| {
        let record = Record {
            key: Some(vec![0; len]),
            ..Record::from_value(add_confluent_prefix(1, &[status]))
        };
        Batch::new(CompressionCodec::Zstd, &[record]).encode()
    };
    assert_eq!(
        client.produce_batch("orders", &build_padded_batch(9 << 20, 0)),
        Ok(())
    );
    assert!(
        client
            .produce_batch("orders", &build_padded_batch(9 << 20, 14))
            .unwrap_err()
            .contains("enum index 7")
    );
    assert!(
        client
            .produce_batch("orders", &build_padded_batch(11 << 20, 0))
            .unwrap_err()
            .contains("over 10.0 MiB")
    );
    assert_eq!(harness.broker.get_received_batches().len(), 1);
}

#[test]
fn unauthenticated_connection_causes_no_lookup() {
    let harness = TestHarness::new();
    harness.broker.lock_state().unauthenticated = true;
    let mut client = harness.connect_client();
    client.send_order(1, &build_valid_batch(1));
    assert_eq!(client.read_error_codes(), None);
    assert_eq!(
        (
            harness.registry.count_requests(),
            harness.broker.lock_state().frames.len()
        ),
        (0, 0)
    );
}

#[test]
fn unparsable_request_closes_connection_after_earlier_responses() {
    let harness = TestHarness::new();
    let build_header_frame = |key: i16, version: i16| {
        [
            &[0, 0, 0, 10][..],
            &key.to_be_bytes(),
            &version.to_be_bytes(),
            &[0; 6],
        ]
        .concat()
    };
    let cases = [
        (build_header_frame(0, 2), "Produce v2"),
        (build_header_frame(0, 13), "Produce v13"),
        (build_header_frame(1, 16), "Fetch v16"),
        (build_header_frame(58, 0), "API key 58"),
        (build_header_frame(999, 0), "API key 999"),
        (vec![0, 0, 0, 1, 0], "ends inside a field"),
        (vec![0xff; 4], "raise limits.request"),
        (b"GET / HTTP/1.1\r\n".to_vec(), "admin.bind"),
        (vec![0x16, 3, 1, 0, 9], "listen.tls"),
    ];
    for (frame, expected_log) in cases {
        let mut client = harness.connect_client();
        client.write(
            &[
                encode_request_frame(
                    &build_produce_request(1, &[("orders", 0, &build_valid_batch(1))]),
                    12,
                    0,
                ),
                frame,
            ]
            .concat(),
        );
        assert_eq!(
            (client.read_error_codes(), client.read_error_codes()),
            (Some(vec![0]), None),
            "{expected_log}"
        );
        assert!(
            harness.proxy.read_log().contains(expected_log),
            "{expected_log}"
        );
    }
}

#[test]
fn broker_is_advertised_on_dedicated_port_that_persists_after_kill() {
    let mut harness = TestHarness::new();
    let mut client = harness.connect_client();
    client.write(&encode_request_frame(&MetadataRequest::default(), 12, 0));
    let metadata: MetadataResponse =
        kafka::decode_response(&kafka::read_frame(&mut client.stream).unwrap(), 12);
    let port = harness.proxy.bootstrap.port() + 2;
    assert_eq!(metadata.brokers[0].port, i32::from(port));

    harness.broker.lock_state().unauthenticated = true;
    harness.proxy.restart_process();
    let mut client = TestClient::connect((harness.proxy.bootstrap.ip(), port).into());
    harness.broker.lock_state().unauthenticated = false;
    assert_eq!(
        client.produce_batch("orders", &build_valid_batch(1)),
        Ok(())
    );
}

#[test]
fn shutdown_completes_forwarded_requests_and_forwards_no_new_ones() {
    let mut harness = TestHarness::new();
    let mut client = harness.connect_client();
    client
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    let broker_lock = harness.broker.lock_state();
    let read_forwarded_bytes = || {
        harness
            .proxy
            .get_metric("schemagate_bytes_total{direction=\"to_broker\"}")
    };
    let bytes_before = read_forwarded_bytes();
    client.send_order(1, &build_valid_batch(1));
    wait_until("the request is forwarded", || {
        read_forwarded_bytes() > bytes_before
    });
    harness.proxy.process.send_signal(Signal::SIGTERM);
    wait_until("the proxy is not ready", || {
        send_http_request(harness.proxy.admin, "GET /readyz", "")
            .unwrap()
            .0
            == 503
    });
    client.send_order(1, &build_valid_batch(1));
    drop(broker_lock);
    assert_eq!(
        (client.read_error_codes(), client.read_error_codes()),
        (Some(vec![0]), None)
    );
    drop(client);
    assert!(harness.proxy.process.0.wait().unwrap().success());
    assert_eq!(harness.broker.get_received_batches().len(), 2);
}
