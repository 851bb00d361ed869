//! Test fixtures. The broker and the registry here are fakes, for injecting faults and comparing
//! exact bytes; the tests under `tests/e2e` use real ones.

pub(crate) mod broker;
pub(crate) mod harness;
pub(crate) mod kafka;
pub(crate) mod process;
pub(crate) mod registry;
pub(crate) mod scanned_response;
pub(crate) mod schema;
mod server;

use proptest::test_runner::{Config, RngSeed};

/// An Avro record schema with one enum field, whose valid payloads are the single bytes 0 and 2.
pub(crate) const ORDER_SCHEMA: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["NEW", "PAID"]}}]}"#;

pub(crate) fn build_proptest_config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
