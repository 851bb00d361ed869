//! A failed lookup affects only the records that need its result.

use crate::support::ORDER_SCHEMA;
use crate::support::harness::{TestHarness, build_invalid_batch, build_valid_batch};
use crate::support::kafka::{add_confluent_prefix, build_batch, build_produce_request};
use crate::support::process::build_schemagate_command;

/// The registry returns HTTP 403 for every id that starts with the digit 9.
fn start_harness() -> TestHarness {
    let harness = TestHarness::with_settings("when_down = 'allow'\nmax_rate = 1000", "");
    harness.registry.lock_state().forbidden_prefixes = vec!["/schemas/ids/9".into()];
    harness
}

/// Sends `forbidden_count` batches whose lookups fail, followed by an invalid batch for `orders`.
fn assert_only_failed_batches_pass(harness: &TestHarness, forbidden_count: u32) {
    let batches: Vec<_> = (900..900 + forbidden_count)
        .map(build_valid_batch)
        .collect();
    let invalid_batch = build_invalid_batch();
    let partitions: Vec<_> = (batches.iter().zip(0..))
        .map(|(batch, index)| ("restricted", index, &batch[..]))
        .chain([("orders", 0, &invalid_batch[..])])
        .collect();
    let mut client = harness.connect_client();
    client.send(&build_produce_request(1, &partitions));
    let mut error_codes = client.read_error_codes().unwrap();
    error_codes.sort();
    assert_eq!(error_codes, [vec![0; batches.len()], vec![87]].concat());
    assert!(
        !harness
            .broker
            .get_received_batches()
            .contains(&invalid_batch)
    );
}

#[test]
fn batch_with_an_available_schema_is_validated() {
    for forbidden_count in [1, 30] {
        assert_only_failed_batches_pass(&start_harness(), forbidden_count);
    }
}

#[test]
fn batch_with_a_schema_in_state_dir_is_validated() {
    let mut harness = start_harness();
    (harness.connect_client())
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    harness.registry.start_outage();
    harness.proxy.restart_process();
    assert_only_failed_batches_pass(&harness, 1);
}

#[test]
fn other_records_of_the_same_batch_are_validated() {
    for forbidden_count in [1, 30] {
        let values: Vec<_> = (900..900 + forbidden_count)
            .map(|id| add_confluent_prefix(id, &[2]))
            .chain([add_confluent_prefix(1, &[14])])
            .collect();
        let values: Vec<_> = values.iter().map(Vec::as_slice).collect();
        let harness = start_harness();
        let error = (harness.connect_client())
            .produce_batch("orders", &build_batch(&values))
            .unwrap_err();
        assert!(error.contains("enum index 7"), "{error}");
    }
}

#[test]
fn offline_validation_continues_after_a_forbidden_lookup() {
    let harness = start_harness();
    (harness.registry).register_schema(2, ORDER_SCHEMA, &["orders-value"]);
    let dir = harness.proxy.dir.path();
    for (name, id, body) in [("forbidden", 900, 2), ("invalid", 2, 14)] {
        std::fs::write(dir.join(name), add_confluent_prefix(id, &[body])).unwrap();
    }
    let output = build_schemagate_command(dir)
        .args(["validate", "--topic", "orders", "forbidden", "invalid"])
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        text.contains("403") && text.contains("enum index 7"),
        "{text}"
    );
}
