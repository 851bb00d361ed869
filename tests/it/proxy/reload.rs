//! Tests configuration reloads in a running proxy, included files and exemptions.

use std::fs;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;

use crate::support::ORDER_SCHEMA;
use crate::support::broker::FakeBroker;
use crate::support::harness::{TestClient, TestHarness, build_invalid_batch, build_valid_batch};
use crate::support::process::{ProxyProcess, wait_until, write_file};

const RELOADS_METRIC: &str = "schemagate_reloads_total";

#[test]
fn reload_applies_to_open_connection_and_keeps_cached_schemas() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    client
        .produce_batch("orders", &build_invalid_batch())
        .unwrap_err();
    harness.registry.start_outage();
    fs::remove_dir_all(harness.proxy.dir.path().join("state")).unwrap();
    harness
        .proxy
        .edit_config(|text| text + "mode = 'audit'\nowner = 'shop'");
    assert_eq!(
        client.produce_batch("orders", &build_invalid_batch()),
        Ok(())
    );
    let info_series = "schemagate_topic_info{mode=\"audit\",owner=\"shop\",topic=\"orders\"}";
    assert_eq!(
        [info_series, "schemagate_topic_info"].map(|prefix| harness.proxy.get_metric(prefix)),
        [1.0, 1.0]
    );
    harness
        .proxy
        .edit_config(|text| text.replace("audit", "enforce"));
    assert!(
        client
            .produce_batch("orders", &build_invalid_batch())
            .unwrap_err()
            .contains("enum index 7")
    );
}

#[test]
fn invalid_edit_keeps_old_configuration_and_logs_error() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client();
    let edits = [
        ("mode = 'of'", "unknown variant `of`"),
        (
            "mode = 'off'\n[limits]\nmemory = '1GiB'",
            "limits.memory changes only with a restart",
        ),
    ];
    for (invalid_settings, expected_log) in edits {
        harness.proxy.edit_config(|text| text + invalid_settings);
        assert!(
            harness.proxy.read_log().contains(expected_log),
            "{expected_log}"
        );
        assert_eq!(harness.proxy.get_metric("schemagate_config_current"), 0.0);
        client
            .produce_batch("orders", &build_invalid_batch())
            .unwrap_err();
        harness
            .proxy
            .edit_config(|text| text.replace(invalid_settings, ""));
        assert_eq!(harness.proxy.get_metric("schemagate_config_current"), 1.0);
    }
}

#[test]
fn sighup_reloads_unchanged_configuration() {
    let harness = TestHarness::new();
    harness.proxy.process.send_signal(Signal::SIGHUP);
    wait_until("it reloads", || {
        harness.proxy.get_metric(RELOADS_METRIC) == 1.0
    });
}

#[test]
fn held_request_is_validated_with_reloaded_settings() {
    let harness = TestHarness::new();
    let mut client = harness.connect_client_with_held_request();
    harness.proxy.edit_config(|text| text + "mode = 'audit'");
    assert_eq!(client.read_error_codes(), Some(vec![0]));
}

#[test]
fn rotated_secret_is_used() {
    let harness = TestHarness::new();
    write_file(harness.proxy.dir.path(), "token", "old\r\n");
    harness
        .proxy
        .edit_config(|text| text.replace("[registry]", "[registry]\nauth.token.file = 'token'"));
    let initial_reload_count = harness.proxy.get_metric(RELOADS_METRIC);
    write_file(harness.proxy.dir.path(), "token", "new\r\n");
    wait_until("it reloads", || {
        harness.proxy.get_metric(RELOADS_METRIC) > initial_reload_count
    });
    harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    assert!(harness.registry.lock_state().requests[0].contains("Bearer new\r\n"));
}

#[test]
fn includes_and_schemas_are_reloaded_after_symlink_swap() {
    let (broker, dir) = (FakeBroker::start(), tempfile::tempdir().unwrap());
    let root = dir.path().to_owned();
    // Kubernetes writes each version of a volume to a new directory, then swaps one symlink.
    let publish_version = |version: &str, policy: &str, id: u32| {
        write_file(
            &root,
            &format!("{version}/policies/shop.toml"),
            &format!("[[policy]]\n{policy}"),
        );
        write_file(
            &root,
            &format!("{version}/schemas/orders-value/1.avsc"),
            ORDER_SCHEMA,
        );
        write_file(
            &root,
            &format!("{version}/schemas/ids.toml"),
            &format!("subjects.orders-value.1.id = {id}"),
        );
        symlink(version, root.join("..next")).unwrap();
        fs::rename(root.join("..next"), root.join("..data")).unwrap();
    };
    publish_version("..1", "topics = ['refunds']", 1);
    for name in ["policies", "schemas"] {
        symlink(format!("..data/{name}"), root.join(name)).unwrap();
    }
    let proxy = ProxyProcess::start(dir, &broker.address.to_string(), "");
    proxy.edit_config(|text| format!("include = ['policies/*.toml']\n{text}"));
    let mut client = TestClient::connect(proxy.bootstrap);
    assert_eq!(
        client.produce_batch("orders", &build_valid_batch(9)),
        Ok(())
    );

    publish_version("..2", "topics = ['orders']", 2);
    wait_until("the policy applies", || {
        client
            .produce_batch("orders", &build_valid_batch(1))
            .is_err()
    });
    assert_eq!(
        client.produce_batch("orders", &build_valid_batch(2)),
        Ok(())
    );
}

#[test]
fn exemption_audits_matching_producer_until_expiry() {
    let format_exemption =
        |selector, until| format!("[[policy.exempt]]\n{selector}\nuntil = {until}\n");
    let inapplicable_exemptions = [
        format_exemption("client_id = 'other'", "2999-01-01"),
        format_exemption("client_id = 'test'", "2020-01-01"),
        format_exemption("client_id = 'test'\nprincipal = 'User:ann'", "2999-01-01"),
    ];
    let harness = TestHarness::with_settings("", &inapplicable_exemptions.concat());
    let mut client = harness.connect_client();
    client
        .produce_batch("orders", &build_invalid_batch())
        .unwrap_err();
    harness
        .proxy
        .edit_config(|text| text + &format_exemption("client_id = 'test'", "2999-01-01"));
    assert_eq!(
        client.produce_batch("orders", &build_invalid_batch()),
        Ok(())
    );
    assert_eq!(
        harness
            .proxy
            .get_metric("schemagate_records_invalid_total{mode=\"audit\""),
        1.0
    );
}
