//! Tests the running proxy's registry lookups: caching, outages and stored results.

use serde_json::json;

use crate::support::ORDER_SCHEMA;
use crate::support::broker::FakeBroker;
use crate::support::harness::{TestClient, TestHarness, build_invalid_batch, build_valid_batch};
use crate::support::kafka::{add_confluent_prefix, build_batch};
use crate::support::process::{ProxyProcess, wait_until};
use crate::support::registry::FakeRegistry;

#[test]
fn registry_failure_never_rejects_a_record() {
    let harness = TestHarness::new();
    let error_responses = [
        (401, ""),
        (403, ""),
        (429, ""),
        (500, ""),
        (404, "<html>"),
        (404, r#"{"error_code":404}"#),
        (200, r#"{"sche"#),
    ];
    let mut client = harness.connect_client();
    for (id, (status, body)) in (2..).zip(error_responses) {
        harness
            .registry
            .register_schema(id, ORDER_SCHEMA, &["orders-value"]);
        harness.registry.lock_state().fault = Some((status, body.into()));
        client.send_order(1, &build_valid_batch(id));
        wait_until("the lookup failure is logged", || {
            harness
                .proxy
                .read_log()
                .contains(&format!("failed for schema {id}"))
        });
        harness.registry.end_outage();
        assert_eq!(client.read_error_codes(), Some(vec![0]), "{status} {body}");
    }
}

#[test]
fn load_balancer_404_does_not_evict_an_association() {
    let mut harness = TestHarness::with_settings("", "value.strategy = 'associated'");
    let associations = json!([{ "subject": "sales" }]);
    harness
        .registry
        .set_response("/associations/resources/-/schemagate", json!([]));
    harness
        .registry
        .set_response("/associations/resources/-/orders", associations);
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["sales"]);
    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(2)),
        Ok(())
    );

    harness.registry.lock_state().fault = Some((404, "<html>".into()));
    // A result restored from `state_dir` is refreshed on first use.
    harness.proxy.restart_process();
    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(2)),
        Ok(())
    );
    wait_until("the refresh fails", || {
        let log = harness.proxy.read_log();
        log.contains("failed for the value subject of orders")
    });
    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(2)),
        Ok(())
    );
}

#[test]
fn held_request_preserves_order_and_does_not_block_other_connections() {
    let harness = TestHarness::new();
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["orders-value"]);
    let (mut client, mut other_client) = (harness.connect_client(), harness.connect_client());
    other_client
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    harness.registry.start_outage();
    let large_batch = build_batch(&vec![&add_confluent_prefix(1, &[0])[..]; 30_000]);
    for batch in [
        &build_valid_batch(2),
        &build_invalid_batch(),
        &large_batch,
        &build_valid_batch(1),
    ] {
        client.send_order(1, batch);
    }
    harness.wait_for_held_requests(1.0);
    assert_eq!(
        other_client.produce_batch("orders", &build_valid_batch(1)),
        Ok(())
    );
    harness.registry.end_outage();
    assert_eq!(
        [(); 4].map(|()| client.read_error_codes().unwrap()[0]),
        [0, 87, 0, 0]
    );
    assert!(
        harness.broker.get_received_batches()
            == [
                build_valid_batch(1),
                build_valid_batch(1),
                build_valid_batch(2),
                large_batch,
                build_valid_batch(1)
            ]
    );
}

#[test]
fn hold_timeout_closes_connection_and_forwards_only_acks_0_requests() {
    let harness = TestHarness::with_settings("hold = '1s'", "");
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["orders-value"]);
    harness.registry.start_outage();
    let mut client = harness.connect_client();
    client.send_order(0, &build_valid_batch(1));
    client.send_order(1, &build_valid_batch(1));
    client.send_order(0, &build_valid_batch(2));
    assert_eq!(client.read_error_codes(), None);
    assert_eq!(
        harness.proxy.get_metric("schemagate_hold_timeouts_total"),
        1.0
    );
    drop(client);
    harness.registry.end_outage();
    wait_until("the connection is closed", || {
        harness.proxy.get_metric("schemagate_connections_open") == 0.0
    });
    assert_eq!(
        harness.broker.get_received_batches(),
        [build_valid_batch(1), build_valid_batch(2)]
    );
}

#[test]
fn held_request_is_dropped_when_client_disconnects() {
    let harness = TestHarness::new();
    drop(harness.connect_client_with_held_request());
    wait_until("the connection is closed", || {
        harness.proxy.get_metric("schemagate_connections_open") == 0.0
    });
    assert!(harness.broker.lock_state().frames.is_empty());
}

#[test]
fn newly_registered_schema_is_accepted() {
    let harness = TestHarness::new();
    let unknown_schema_error = harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(2))
        .unwrap_err();
    assert!(
        unknown_schema_error.contains("schema 2 is not in the registry"),
        "{unknown_schema_error}"
    );
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["orders-value"]);
    let mut client = harness.connect_client();
    assert_eq!(
        client.produce_batch("orders", &build_valid_batch(2)),
        Ok(())
    );

    let wrong_subject_error = client
        .produce_batch("refunds", &build_valid_batch(2))
        .unwrap_err();
    assert!(
        wrong_subject_error.ends_with("schema 2 is not registered under refunds-value"),
        "{wrong_subject_error}"
    );
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["orders-value", "audits-value"]);
    assert_eq!(
        client.produce_batch("audits", &build_valid_batch(2)),
        Ok(())
    );
}

#[test]
fn cached_rejection_limits_lookups_and_expires() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    for _ in 0..100 {
        client
            .produce_batch("orders", &build_valid_batch(2))
            .unwrap_err();
    }
    assert!(
        harness.registry.count_requests() < 20,
        "{} calls",
        harness.registry.count_requests()
    );
    harness
        .registry
        .register_schema(2, ORDER_SCHEMA, &["orders-value"]);
    wait_until("the schema is accepted", || {
        client
            .produce_batch("orders", &build_valid_batch(2))
            .is_ok()
    });
}

#[test]
fn lookups_stop_at_the_first_rejection_in_a_batch() {
    let harness = TestHarness::new();
    let unknown_id_values: Vec<_> = (100..10_100)
        .map(|id| add_confluent_prefix(id, &[0]))
        .collect();
    let unknown_id_values: Vec<_> = unknown_id_values.iter().map(Vec::as_slice).collect();
    harness
        .connect_client()
        .produce_batch("orders", &build_batch(&unknown_id_values))
        .unwrap_err();
    assert!(
        harness.registry.count_requests() <= 16,
        "{} calls",
        harness.registry.count_requests()
    );
}

#[test]
fn concurrent_lookups_of_one_schema_are_deduplicated() {
    let harness = TestHarness::new();
    let registry_lock = harness.registry.lock_state();
    let mut clients: Vec<_> = (0..20).map(|_| harness.connect_client()).collect();
    clients
        .iter_mut()
        .for_each(|client| client.send_order(1, &build_valid_batch(1)));
    harness.wait_for_held_requests(20.0);
    drop(registry_lock);
    assert!(
        clients
            .iter_mut()
            .all(|client| client.read_error_codes() == Some(vec![0]))
    );
    assert_eq!(
        harness.registry.count_requests(),
        4,
        "one request for each of the two features, the schema, and its subject versions"
    );
}

#[test]
fn schema_is_found_despite_lagging_or_unavailable_server() {
    let (broker, [lagging, unavailable, leader]) =
        (FakeBroker::start(), [(); 3].map(|()| FakeRegistry::start()));
    unavailable.start_outage();
    lagging.register_schema(2, ORDER_SCHEMA, &[]);
    for id in [1, 2] {
        leader.register_schema(id, ORDER_SCHEMA, &["orders-value"]);
    }
    let urls = json!([unavailable.url, lagging.url, leader.url]);
    let settings = format!("[registry]\nurl = {urls}\n[[policy]]\ntopics = ['*']");
    let proxy = ProxyProcess::start(
        tempfile::tempdir().unwrap(),
        &broker.address.to_string(),
        &settings,
    );
    let mut client = TestClient::connect(proxy.bootstrap);
    assert_eq!(
        [1, 2].map(|id| client.produce_batch("orders", &build_valid_batch(id))),
        [Ok(()), Ok(())]
    );
    client.send_order(1, &build_valid_batch(3));
    wait_until("a not-found result requires every server", || {
        proxy.read_log().contains("failed for schema 3")
    });
    unavailable.end_outage();
    assert_eq!(client.read_error_codes(), Some(vec![87]));
}

#[test]
fn references_are_fetched_and_a_missing_one_fails_the_lookup() {
    let harness = TestHarness::new();
    harness.registry.register_schema(2, "", &["orders-value"]);
    let references = json!([{ "name": "shop.Order", "subject": "shared/order one", "version": 3 }]);
    harness.registry.set_response(
        "/schemas/ids/2",
        json!({ "schema": r#"["null", "shop.Order"]"#, "references": references }),
    );
    let mut client = harness.connect_client();
    client.send_order(1, &build_batch(&[&add_confluent_prefix(2, &[2, 0])]));
    wait_until("the lookup failure is logged", || {
        harness
            .proxy
            .read_log()
            .contains("lacks version 3 of shared/order one")
    });
    harness.registry.set_response(
        "/subjects/shared%2Forder%20one/versions/3?deleted=true",
        json!({ "schema": ORDER_SCHEMA }),
    );
    assert_eq!(client.read_error_codes(), Some(vec![0]));
    assert!(
        client
            .produce_batch(
                "orders",
                &build_batch(&[&add_confluent_prefix(2, &[2, 14])])
            )
            .unwrap_err()
            .contains("enum index 7")
    );
}

#[test]
fn schema_compile_error_is_reported() {
    let harness = TestHarness::new();
    harness
        .registry
        .register_schema(2, r#""Nowhere""#, &["orders-value"]);
    let error = harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(2))
        .unwrap_err();
    assert!(
        error.contains("schema 2 is registered, but cannot be compiled"),
        "{error}"
    );
    assert_eq!(
        harness.proxy.get_metric("schemagate_schemas_uncompilable"),
        1.0
    );
}

#[test]
fn stored_schemas_survive_restart_during_outage_and_corrupt_files_are_ignored() {
    let mut harness = TestHarness::new();
    harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    harness.registry.start_outage();
    harness.proxy.restart_process();
    let mut client = harness.connect_client();
    assert_eq!(
        client.produce_batch("orders", &build_valid_batch(1)),
        Ok(())
    );
    assert!(
        client
            .produce_batch("orders", &build_invalid_batch())
            .unwrap_err()
            .contains("enum index 7")
    );

    let stores = std::fs::read_dir(harness.proxy.dir.path().join("state/v1")).unwrap();
    let file = stores
        .map(|store| store.unwrap().path().join("schema-1"))
        .find(|path| path.exists())
        .unwrap();
    let corrupt_contents = std::fs::read_to_string(&file)
        .unwrap()
        .replace(r#"\"NEW\", "#, "");
    std::fs::write(file, corrupt_contents).unwrap();
    harness.registry.end_outage();
    harness.proxy.restart_process();
    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(1)),
        Ok(())
    );
    assert!(harness.proxy.read_log().contains("is corrupt"));
}

#[test]
fn background_refresh_detects_a_reassigned_id() {
    let mut harness = TestHarness::new();
    harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    harness
        .registry
        .register_schema(1, r#""long""#, &["orders-value"]);
    // A result restored from `state_dir` has no request time, so it is refreshed on first use.
    harness.proxy.restart_process();
    let mut client = harness.connect_client();
    wait_until("the new schema applies", || {
        client
            .produce_batch("orders", &build_invalid_batch())
            .is_ok()
    });
}

#[test]
fn when_down_allow_forwards_and_counts_but_still_rejects_framing_errors() {
    let harness = TestHarness::with_settings("when_down = 'allow'", "");
    harness.registry.start_outage();
    let mut client = harness.connect_client();
    assert_eq!(
        client.produce_batch("orders", &build_invalid_batch()),
        Ok(())
    );
    assert_eq!(
        harness.proxy.get_metric("schemagate_records_checked_total"),
        0.0
    );
    assert!(
        client
            .produce_batch(
                "orders",
                &build_batch(&[&add_confluent_prefix(1, &[0]), b"{}"])
            )
            .is_err()
    );
    assert_eq!(
        harness.proxy.get_metric(
            "schemagate_batches_unchecked_total{cause=\"registry_down\",topic=\"orders\"}"
        ),
        1.0
    );
    harness.registry.end_outage();
    wait_until("validation resumes", || {
        client
            .produce_batch("orders", &build_invalid_batch())
            .is_err()
    });
}

#[test]
fn audit_mode_forwards_immediately_and_validates_a_copy_later() {
    let harness = TestHarness::with_settings("", "mode = 'audit'");
    harness.registry.start_outage();
    assert_eq!(
        harness
            .connect_client()
            .produce_batch("orders", &build_invalid_batch()),
        Ok(())
    );
    harness.registry.end_outage();
    let invalid_records_metric =
        "schemagate_records_invalid_total{mode=\"audit\",reason=\"bad_payload\",topic=\"orders\"}";
    wait_until("the copy is validated", || {
        harness.proxy.get_metric(invalid_records_metric) == 1.0
    });
    assert_eq!(
        harness.proxy.get_metric("schemagate_batches_"),
        0.0,
        "none rejected, none unchecked"
    );
}

#[test]
fn credentials_and_headers_are_sent_to_the_registry() {
    let cases = [
        (
            "auth = { username = 'user', password = 'pw' }",
            "authorization: Basic dXNlcjpwdw==",
        ),
        ("auth = { token = 't0ken' }", "authorization: Bearer t0ken"),
        (
            "headers = { target-sr-cluster = 'lsrc-1' }",
            "target-sr-cluster: lsrc-1",
        ),
    ];
    for (settings, header) in cases {
        let harness = TestHarness::with_settings(settings, "");
        harness
            .connect_client()
            .produce_batch("orders", &build_valid_batch(1))
            .unwrap();
        assert!(
            harness
                .registry
                .lock_state()
                .requests
                .iter()
                .all(|request| request.contains(header)),
            "{header}"
        );
    }
}
