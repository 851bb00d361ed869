//! `limits.connections`, and the eviction of unused connections when it is reached.

use std::io::{Read, Write};

use kafka_protocol::messages::{ApiVersionsRequest, FetchRequest};
use kafka_protocol::protocol::Request;

use crate::support::harness::{TestClient, TestHarness, build_valid_batch};
use crate::support::kafka::{encode_request_frame, read_frame};
use crate::support::process::wait_until;

fn is_request_answered<R: Request + Default>(client: &mut TestClient, version: i16) -> bool {
    let request = encode_request_frame(&R::default(), version, 1);
    client.stream.write_all(&request).is_ok() && read_frame(&mut client.stream).is_some()
}

#[test]
fn connection_over_limit_is_closed_counted_and_logged() {
    let harness = TestHarness::with_settings("", "[limits]\nconnections = 2");
    let mut clients = vec![harness.connect_client(), harness.connect_client()];
    for client in &mut clients {
        client
            .produce_batch("orders", &build_valid_batch(1))
            .unwrap();
    }
    assert_eq!(read_frame(&mut harness.connect_client().stream), None);
    assert_eq!(
        harness
            .proxy
            .get_metric("schemagate_connections_rejected_total"),
        1.0
    );
    assert!(
        harness
            .proxy
            .read_log()
            .contains("limits.connections allows 2")
    );

    harness
        .proxy
        .edit_config(|config| config.replace("connections = 2", "connections = 3"));
    clients.push(harness.connect_client());
    assert!(is_request_answered::<ApiVersionsRequest>(
        &mut clients[2],
        0
    ));
    clients.pop();
    wait_until("a closed connection admits another", || {
        is_request_answered::<ApiVersionsRequest>(&mut harness.connect_client(), 0)
    });
}

#[test]
fn unused_connections_are_evicted_at_limit_and_used_ones_are_not() {
    let harness = TestHarness::with_settings("", "[limits]\nconnections = 5");
    let [
        mut producer,
        mut consumer,
        silent,
        mut partial,
        mut negotiated,
    ] = std::array::from_fn(|_| harness.connect_client());
    producer
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    assert!(is_request_answered::<FetchRequest>(&mut consumer, 15));
    partial.write(&[0, 0]);
    assert!(is_request_answered::<ApiVersionsRequest>(
        &mut negotiated,
        0
    ));
    assert_eq!(read_frame(&mut harness.connect_client().stream), None);

    // The grace period for handshakes is 5 s.
    std::thread::sleep(std::time::Duration::from_millis(5500));
    assert_eq!(harness.proxy.get_metric("schemagate_connections_open"), 5.0);
    wait_until("a new connection is served", || {
        is_request_answered::<ApiVersionsRequest>(&mut harness.connect_client(), 0)
    });
    for mut client in [silent, partial, negotiated] {
        assert_eq!(client.stream.read(&mut [0]).unwrap(), 0);
    }
    producer
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    assert!(is_request_answered::<FetchRequest>(&mut consumer, 15));
}
