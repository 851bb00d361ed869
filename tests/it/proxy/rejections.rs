//! Every rejection reaches its producer, with less text if memory is short.

use kafka_protocol::messages::produce_response::PartitionProduceResponse;

use crate::support::harness::{TestClient, TestHarness, build_invalid_batch};
use crate::support::kafka::{add_confluent_prefix, build_batch, build_produce_request};
use crate::support::process::wait_until;

/// The pool for rejection errors has 512 KiB.
const LOW_MEMORY: &str = "[limits]\nmemory = '16MiB'";
const FULL_MESSAGE_START: &str = "orders value, record ";

/// Asserts that every partition gets `INVALID_RECORD` and a message.
fn produce_invalid_records(
    client: &mut TestClient,
    partition_count: i32,
    records_per_partition: usize,
) -> Vec<PartitionProduceResponse> {
    let value = add_confluent_prefix(1, &[14]);
    let batch = build_batch(&vec![&value[..]; records_per_partition]);
    let partitions: Vec<_> = (0..partition_count)
        .map(|index| ("orders", index, &batch[..]))
        .collect();
    client.send(&build_produce_request(1, &partitions));
    let responses = client
        .read_partition_responses()
        .expect("the proxy closed the connection");
    assert_eq!(responses.len(), partitions.len());
    assert!(
        responses
            .iter()
            .all(|response| response.error_code == 87 && response.error_message.is_some())
    );
    responses
}

fn count_full_error_messages(response: &PartitionProduceResponse) -> usize {
    let messages = response
        .record_errors
        .iter()
        .flat_map(|error| &error.batch_index_error_message);
    messages
        .filter(|message| message.starts_with(FULL_MESSAGE_START))
        .count()
}

#[test]
fn many_producers_with_many_invalid_partitions_all_get_invalid_record() {
    let harness = TestHarness::with_settings("", LOW_MEMORY);
    std::thread::scope(|scope| {
        for _ in 0..20 {
            let mut client = harness.connect_client();
            scope.spawn(move || {
                (0..2).for_each(|_| drop(produce_invalid_records(&mut client, 60, 60)))
            });
        }
    });
    assert_eq!(
        harness
            .proxy
            .get_metric("schemagate_connection_errors_total"),
        0.0
    );
    assert!(harness.broker.get_received_batches().is_empty());
}

#[test]
fn messages_are_limited_per_request() {
    let responses = produce_invalid_records(&mut TestHarness::new().connect_client(), 4, 600);
    assert!(
        responses
            .iter()
            .all(|response| response.record_errors.len() == 600)
    );
    assert_eq!(
        Vec::from_iter(responses.iter().map(count_full_error_messages)),
        [600, 400, 1, 1]
    );
}

#[test]
fn rejection_is_shortened_to_fit_in_memory() {
    let harness = TestHarness::with_settings("", LOW_MEMORY);
    let mut client = harness.connect_client();
    let cases = [
        (2, 5000, FULL_MESSAGE_START),
        (3000, 1, "rejected by schemagate"),
    ];
    for (partition_count, records_per_partition, expected_start) in cases {
        for response in produce_invalid_records(&mut client, partition_count, records_per_partition)
        {
            assert_eq!(response.record_errors, []);
            assert!(response.error_message.unwrap().starts_with(expected_start));
        }
    }
    // The memory has been returned.
    assert_eq!(
        count_full_error_messages(&produce_invalid_records(&mut client, 1, 1000)[0]),
        1000
    );
}

#[test]
fn dead_letter_backlog_does_not_shorten_rejections() {
    // The dead-letter producer cannot write to the fake broker, so its backlog only grows.
    let harness = TestHarness::with_settings("", &format!("dead_letter = 'dlq'\n{LOW_MEMORY}"));
    let mut client = harness.connect_client();
    client
        .produce_batch("orders", &build_invalid_batch())
        .unwrap_err();
    let large_batch = build_batch(&[&[b'x'; 100_000][..]; 3]);
    wait_until("dead letters are dropped", || {
        for _ in 0..10 {
            client.produce_batch("orders", &large_batch).unwrap_err();
        }
        harness.proxy.get_metric("schemagate_dead_letters_total") > 0.0
    });
    let responses = produce_invalid_records(&mut client, 4, 1000);
    assert!(
        responses
            .iter()
            .all(|response| response.record_errors.len() == 1000)
    );
    assert_eq!(count_full_error_messages(&responses[0]), 1000);
}
