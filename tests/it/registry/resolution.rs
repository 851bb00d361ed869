//! Tests which calls the running proxy makes to resolve a schema, and how it encodes them.

use serde_json::json;

use crate::support::ORDER_SCHEMA;
use crate::support::harness::{TestHarness, build_valid_batch};
use crate::support::kafka::{add_confluent_prefix, build_batch};
use crate::support::process::wait_until;

const ASSOCIATIONS_PROBE: &str = "/associations/resources/-/schemagate";

#[test]
fn topics_share_one_schema_lookup_and_add_only_their_association() {
    let topics: Vec<_> = (0..20).map(|index| format!("topic{index}")).collect();
    let subjects: Vec<_> = topics
        .iter()
        .map(|topic| format!("{topic}-value"))
        .collect();
    let subjects: Vec<_> = subjects.iter().map(String::as_str).collect();
    for (status, expected_association_calls) in [(200, 21), (401, 1), (403, 1), (404, 1)] {
        let harness = TestHarness::new();
        let registry = &harness.registry;
        registry.register_schema(2, ORDER_SCHEMA, &subjects);
        registry.set_response("/contexts", json!(["."]));
        match status {
            200 => registry.set_response(ASSOCIATIONS_PROBE, json!([])),
            _ => registry.set_http_status(ASSOCIATIONS_PROBE, status),
        }
        let mut client = harness.connect_client();
        for topic in &topics {
            assert_eq!(client.produce_batch(topic, &build_valid_batch(2)), Ok(()));
        }
        assert_eq!(
            ["/schemas/ids/2", "/contexts", "/associations"]
                .map(|path| registry.count_requests_to(path)),
            [2, 1, expected_association_calls],
            "{status}"
        );
        let error = client
            .produce_batch("other", &build_valid_batch(2))
            .unwrap_err();
        assert!(
            error.ends_with("not registered under other-value"),
            "{error}"
        );
        assert_eq!(
            harness
                .proxy
                .get_metric("schemagate_registry_calls_total{outcome=\"error\"}"),
            0.0
        );
    }
}

#[test]
fn forbidden_id_is_unknown_only_if_its_version_list_is_not_found() {
    let harness = TestHarness::new();
    harness
        .registry
        .register_schema(3, ORDER_SCHEMA, &["orders-value"]);
    for path in ["ids/70", "ids/3", "ids/4", "ids/4/versions"] {
        harness
            .registry
            .set_http_status(&format!("/schemas/{path}"), 403);
    }
    let error = (harness.connect_client())
        .produce_batch("orders", &build_valid_batch(70))
        .unwrap_err();
    assert!(
        error.contains("schema 70 is not in the registry"),
        "{error}"
    );
    let _clients = [3, 4].map(|id| {
        let mut client = harness.connect_client();
        client.send_order(1, &build_valid_batch(id));
        let message = format!("/schemas/ids/{id} returned 403");
        wait_until("the lookup fails", || {
            harness.proxy.read_log().contains(&message)
        });
        client
    });
    harness.wait_for_held_requests(2.0);
}

#[test]
fn subjects_are_percent_encoded() {
    let cases = [
        ("a[0]|b^", "a%5B0%5D%7Cb%5E"),
        ("a b+c%41;1", "a%20b%2Bc%2541%3B1"),
        ("a/../b\\c?d#e\t", "a%2F..%2Fb%5Cc%3Fd%23e%09"),
        ("é日", "%C3%A9%E6%97%A5"),
        (".", ":.:."),
        ("..", ":.:.."),
    ];
    let harness = TestHarness::new();
    for (id, (subject, segment)) in (2..).zip(cases) {
        let registry = &harness.registry;
        registry.register_schema(id, "", &["orders-value"]);
        let references = json!([{ "name": "shop.Order", "subject": subject, "version": 1 }]);
        let document = json!({ "schema": r#"["null", "shop.Order"]"#, "references": references });
        registry.set_response(&format!("/schemas/ids/{id}"), document);
        registry.set_response(
            &format!("/subjects/{segment}/versions/1"),
            json!({ "schema": ORDER_SCHEMA }),
        );
        let batch = build_batch(&[&add_confluent_prefix(id, &[2, 0])]);
        assert_eq!(
            harness.connect_client().produce_batch("orders", &batch),
            Ok(()),
            "{subject}"
        );
    }
}

#[test]
fn list_with_too_many_pages_fails_the_lookup() {
    let harness = TestHarness::with_settings("max_rate = 1000", "value.framing = 'none'");
    let path = "/subjects/orders-value/versions";
    harness.registry.set_response(path, json!([1]));
    for offset in 1..300 {
        harness
            .registry
            .set_response(&format!("{path}?offset={offset}"), json!([offset + 1]));
    }
    let mut client = harness.connect_client();
    client.send_order(1, &build_batch(&[&[0]]));
    wait_until("the lookup fails", || {
        harness.proxy.read_log().contains("has over 200 pages")
    });
}

#[test]
fn unframed_record_fetches_versions_newest_first_until_one_matches() {
    let harness = TestHarness::with_settings("max_rate = 1000", "value.framing = 'none'");
    let register_version = |version| {
        let schema = json!({ "type": "fixed", "name": "F", "size": version }).to_string();
        harness
            .registry
            .register_version("orders-value", version, version, &schema);
    };
    (1..=1000).for_each(register_version);
    let produce_version = |version: usize| {
        let batch = build_batch(&[&vec![0; version]]);
        assert_eq!(
            harness.connect_client().produce_batch("orders", &batch),
            Ok(())
        );
        harness
            .registry
            .count_requests_to("/subjects/orders-value/versions/")
    };
    assert_eq!(produce_version(1000), 1);
    assert_eq!(harness.registry.count_requests(), 6);
    assert!(produce_version(990) < 25);
    register_version(1001);
    assert!(produce_version(1001) < 50);
}
