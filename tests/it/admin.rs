//! Tests the status page's API and its access control. `tests/e2e` tests the page in a browser.

use std::io::{Read, Write};
use std::net::TcpStream;

use jiff::{Timestamp, ToSpan};
use kafka_protocol::messages::{ApiKey, RequestHeader};
use kafka_protocol::protocol::Encodable;
use schemagate::protocol::wire::frame;
use serde_json::{Value, json};

use crate::support::harness::{TestClient, TestHarness, build_invalid_batch, build_valid_batch};
use crate::support::kafka::{self, add_confluent_prefix, build_batch};
use crate::support::process::{send_http_request, wait_until};

const AUDIT_MODE: &str = "mode = 'audit'";

fn get_status_json(harness: &TestHarness, query: &str) -> Value {
    let request = format!("GET /api/violations?{query}");
    let (status, body) = send_http_request(harness.proxy.admin, &request, "").unwrap();
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn get_status_page(harness: &TestHarness, query: &str) -> String {
    let (status, body) =
        send_http_request(harness.proxy.admin, &format!("GET /?{query}"), "").unwrap();
    assert_eq!(status, 200, "{body}");
    body
}

/// Returns the values of `keys` in each of `rows`.
fn select_columns(rows: &Value, keys: &[&str]) -> Value {
    let select_values = |row: &Value| keys.iter().map(|&key| row[key].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(select_values).collect()
}

/// Sends `batches` in one Produce request with `client_id`, and waits for the response.
fn produce_with_client_id(client: &mut TestClient, client_id: &str, batches: &[(&str, &[u8])]) {
    let mut header = Vec::new();
    RequestHeader::default()
        .with_request_api_key(ApiKey::Produce as i16)
        .with_request_api_version(client.version)
        .with_client_id(Some(kafka::to_str_bytes(client_id)))
        .encode(&mut header, 2)
        .unwrap();
    let partitions: Vec<_> = batches.iter().map(|entry| (entry.0, 0, entry.1)).collect();
    let request = kafka::build_produce_request(1, &partitions);
    client.write(&frame::encode_frame(&header, &request, client.version).unwrap());
    client.read_error_codes().unwrap();
}

fn build_unframed_batch() -> Vec<u8> {
    build_batch(&[br#"{"card": "4111-secret"}"#])
}

/// Returns the raw response to a GET of `path` with the header lines `headers`.
fn send_raw_get(harness: &TestHarness, path: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(harness.proxy.admin).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n{headers}\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn violations_are_grouped_with_counts_and_times_and_without_contents() {
    let harness = TestHarness::with_settings("", "owner = 'shop'");
    let mut client = harness.connect_client();
    produce_with_client_id(
        &mut client,
        "checkout",
        &[("orders", &build_invalid_batch())],
    );
    let checkpoint = Timestamp::now();
    produce_with_client_id(
        &mut client,
        "checkout",
        &[("orders", &build_invalid_batch())],
    );
    produce_with_client_id(&mut client, "web", &[("orders", &build_invalid_batch())]);
    produce_with_client_id(&mut client, "web", &[("orders", &build_unframed_batch())]);
    produce_with_client_id(&mut client, "web", &[("orders", &build_valid_batch(1))]);

    let status = get_status_json(&harness, "");
    let keys = ["topic", "client_id", "reason", "field", "count"];
    assert_eq!(
        select_columns(&status["violations"], &keys),
        json!([
            ["orders", "checkout", "bad_payload", "Order.status", 2],
            ["orders", "web", "bad_payload", "Order.status", 1],
            ["orders", "web", "no_schema_id", "", 1],
        ])
    );
    let get_timestamp = |key: &str| -> Timestamp {
        serde_json::from_value(status["violations"][0][key].clone()).unwrap()
    };
    assert!(get_timestamp("first") < checkpoint && checkpoint < get_timestamp("last"));
    let keys = ["mode", "owner", "checked", "violations", "rejected_batches"];
    assert_eq!(
        select_columns(&status["topics"], &keys),
        json!([["enforce", "shop", 5, 4, 4]])
    );
    assert!(!(status.to_string() + &get_status_page(&harness, "")).contains("4111-secret"));

    let search_violations = |query| {
        select_columns(
            &get_status_json(&harness, query)["violations"],
            &["client_id", "reason"],
        )
    };
    assert_eq!(
        search_violations("q=WEB+order.status"),
        json!([["web", "bad_payload"]])
    );
    assert_eq!(
        search_violations("offset=2&limit=5"),
        json!([["web", "no_schema_id"]])
    );
    assert_eq!(search_violations("topic=order"), json!([]));
    assert!(get_status_page(&harness, &format!("offset={}", usize::MAX)).contains("checkout"));
}

#[test]
fn counts_are_exact_beyond_error_message_limit() {
    let harness = TestHarness::new();
    let out_of_range = add_confluent_prefix(1, &[14]);
    let mut values: Vec<&[u8]> = vec![&out_of_range; 1500];
    values.extend([&b"plain"[..]; 700]);
    values.extend([&out_of_range[..]; 11]);
    assert!(
        harness
            .connect_client()
            .produce_batch("orders", &build_batch(&values))
            .is_err()
    );
    assert_eq!(
        select_columns(
            &get_status_json(&harness, "")["violations"],
            &["reason", "field", "count"]
        ),
        json!([
            ["bad_payload", "Order.status", 1511],
            ["no_schema_id", "", 700]
        ])
    );
}

#[test]
fn clean_means_audited_with_traffic_and_nothing_invalid_or_unchecked() {
    let extra_policy = "[[policy]]\ntopics = ['enforced']";
    let harness =
        TestHarness::with_settings("hold = '1s'", &format!("{AUDIT_MODE}\n{extra_policy}"));
    let topics = ["clean", "invalid", "corrupt", "unchecked", "enforced"];
    let mut client = harness.connect_client();
    for topic in topics {
        let tombstone = kafka::Batch::new(kafka::CODECS[0], &[kafka::Record::default()]);
        client.produce_batch(topic, &tombstone.encode()).unwrap();
    }
    client
        .produce_batch("invalid", &build_unframed_batch())
        .unwrap();
    client.produce_batch("corrupt", b"no batch").unwrap();
    harness.registry.start_outage();
    client
        .produce_batch("unchecked", &build_valid_batch(9))
        .unwrap();
    wait_until("the batch is counted as unchecked", || {
        get_status_json(&harness, "")["totals"]["unchecked_batches"] == 1
    });

    let list_topics = |query| {
        select_columns(
            &get_status_json(&harness, query)["topics"],
            &["name", "unchecked_batches"],
        )
    };
    assert_eq!(list_topics("show=clean"), json!([["clean", {}]]));
    assert_eq!(
        list_topics("show=unchecked"),
        json!([["unchecked", {"registry_down": 1}]])
    );
    assert!(get_status_page(&harness, "").contains("1 batch was forwarded unchecked"));
}

#[test]
fn unreadable_audited_batch_is_counted_in_metrics() {
    let harness = TestHarness::with_settings("", "mode = 'audit'");
    let mut corrupt_batch = build_valid_batch(1);
    *corrupt_batch.last_mut().unwrap() ^= 1;
    let _ = harness
        .connect_client()
        .produce_batch("orders", &corrupt_batch);
    let series =
        r#"schemagate_records_invalid_total{mode="audit",reason="bad_batch",topic="orders"}"#;
    assert_eq!(harness.proxy.get_metric(series), 1.0);
}

#[test]
fn unconfirmed_topic_flood_does_not_displace_confirmed_topic() {
    let harness = TestHarness::with_settings("", AUDIT_MODE);
    let (mut flood_client, invalid_batch) = (harness.connect_client(), build_unframed_batch());
    let names: Vec<_> = (0..12_000)
        .map(|index| format!("forbidden-{index}"))
        .collect();
    for names in names.chunks(1000) {
        let batches: Vec<_> = names
            .iter()
            .map(|name| (&**name, &*invalid_batch))
            .collect();
        produce_with_client_id(&mut flood_client, "flood", &batches);
    }
    let mut client = harness.connect_client();
    client.produce_batch("orders", &invalid_batch).unwrap();
    client.produce_batch("orders", &invalid_batch).unwrap();
    drop(flood_client);

    wait_until("the flood is counted", || {
        harness.proxy.get_metric("schemagate_records_invalid_total") == 12_002.0
    });
    let checked_series = "schemagate_records_checked_total{topic=\"orders\"}";
    assert_eq!(harness.proxy.get_metric(checked_series), 2.0);
    assert_eq!(harness.proxy.get_metric("schemagate_topic_info"), 1001.0);
    let status = get_status_json(&harness, "limit=1");
    assert_eq!(status["topics"][0]["name"], "orders");
    assert_eq!(status["topics"][0]["violations"], 2);
    assert_eq!(status["violations"][0]["topic"], "orders");
    assert_eq!(status["totals"]["violations"], 12_002);
}

#[test]
fn client_id_flood_preserves_earlier_groups_and_total() {
    let harness = TestHarness::with_settings("", AUDIT_MODE);
    let (mut client, invalid_batch) = (harness.connect_client(), build_unframed_batch());
    produce_with_client_id(&mut client, "early", &[("orders", &invalid_batch)]);
    for index in 0..400 {
        let id = format!("{index}{}", "é".repeat(500));
        produce_with_client_id(&mut client, &id, &[("orders", &invalid_batch)]);
    }
    produce_with_client_id(&mut client, "late", &[("orders", &invalid_batch)]);

    let status = get_status_json(&harness, "");
    let groups = status["violations"].as_array().unwrap();
    let ids: Vec<_> = groups
        .iter()
        .flat_map(|group| group["client_id"].as_str())
        .collect();
    assert_eq!(ids.len(), 100);
    assert!(ids.contains(&"early") && ids.contains(&"late"));
    assert!(ids.iter().all(|id| id.len() <= 256));
    assert_eq!(status["topics"][0]["ungrouped"]["count"], 302);
    assert_eq!(status["topics"][0]["violations"], 402);
}

#[test]
fn registry_failure_is_reported_with_cause_until_lookup_succeeds() {
    let harness = TestHarness::with_settings("when_down = 'allow'", "");
    assert!(get_status_page(&harness, "").contains("No lookups yet"));
    harness.registry.start_outage();
    harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(7))
        .unwrap();
    assert!(get_status_json(&harness, "")["registry"]["failing_since"].is_string());
    assert!(get_status_page(&harness, "").contains("returned 503"));

    harness.registry.end_outage();
    harness
        .connect_client()
        .produce_batch("orders", &build_valid_batch(1))
        .unwrap();
    assert!(get_status_json(&harness, "")["registry"]["failing_since"].is_null());
    assert!(get_status_page(&harness, "").contains("Responding"));
}

#[test]
fn reload_failure_is_reported_until_successful_reload_changes_hash_and_mode() {
    let harness = TestHarness::with_settings("", AUDIT_MODE);
    harness
        .connect_client()
        .produce_batch("orders", &build_unframed_batch())
        .unwrap();
    let hash = get_status_json(&harness, "")["config"]["hash"].clone();
    harness
        .proxy
        .edit_config(|text| text.replace("'audit'", "'<enforce>'"));
    wait_until("the reload fails", || {
        get_status_page(&harness, "").contains("unknown variant `&#60;enforce&#62;`")
    });
    assert_eq!(get_status_json(&harness, "")["config"]["hash"], hash);

    harness
        .proxy
        .edit_config(|text| text.replace("<enforce>", "enforce"));
    wait_until("the reload succeeds", || {
        !get_status_page(&harness, "").contains("reload-alert")
    });
    let status = get_status_json(&harness, "");
    assert_ne!(status["config"]["hash"], hash);
    assert_eq!(status["topics"][0]["mode"], "enforce");
    let info_series = "schemagate_topic_info{mode=\"enforce\",owner=\"\",topic=\"orders\"}";
    assert_eq!(harness.proxy.get_metric(info_series), 1.0);
}

#[test]
fn exemptions_are_sorted_by_expiry() {
    let format_exemption = |(client_id, days): (&str, i64)| {
        let until = schemagate::telemetry::get_utc_date() + days.days();
        format!("[[policy.exempt]]\nclient_id = '{client_id}'\nuntil = {until}\n")
    };
    let settings = [("distant", 200), ("test", 5), ("expired", -3)].map(format_exemption);
    let harness = TestHarness::with_settings("", &settings.concat());
    harness
        .connect_client()
        .produce_batch("orders", &build_unframed_batch())
        .unwrap();

    let status = get_status_json(&harness, "");
    assert_eq!(
        select_columns(&status["exemptions"], &["client_id", "days_left"]),
        json!([["expired", -3], ["test", 5], ["distant", 200]])
    );
    assert_eq!(status["violations"][0]["mode"], "audit");
    let page = get_status_page(&harness, "");
    assert!(
        page.contains("1 exemption has expired") && page.contains("1 exemption expires within")
    );
}

#[test]
fn local_page_rejects_other_host_names_and_forwarded_requests() {
    let harness = TestHarness::new();
    let get_status_code = |path, headers| send_raw_get(&harness, path, headers)[9..12].to_owned();
    for path in ["/", "/api/violations"] {
        for local_headers in [
            "Host: localhost:8000",
            "Host: 127.0.0.1",
            "Host: [::1]:9464",
        ] {
            assert_eq!(
                get_status_code(path, local_headers),
                "200",
                "{local_headers}"
            );
        }
        for non_local_headers in [
            "Host: rebound.example:9464",
            "Host: localhost.example",
            "Host: 127.0.0.1.example",
            "Accept: */*",
            "Host: localhost\r\nX-Forwarded-For: 192.0.2.1",
        ] {
            assert_eq!(
                get_status_code(path, non_local_headers),
                "403",
                "{non_local_headers}"
            );
        }
    }
    for path in ["/metrics", "/healthz", "/readyz"] {
        assert_eq!(get_status_code(path, "Host: proxy.example"), "200");
    }
}

#[test]
fn public_page_accepts_any_host_and_is_read_only() {
    let mut harness = TestHarness::new();
    harness
        .proxy
        .edit_config(|text| text.replace("[admin]", "[admin]\nstatus = 'public'"));
    harness.proxy.restart_process();
    let response = send_raw_get(&harness, "/", "Host: proxy.example");
    assert!(response.starts_with("HTTP/1.0 200"));
    assert!(response.contains("content-security-policy: default-src 'none';"));
    assert_eq!(
        send_http_request(harness.proxy.admin, "POST /", "")
            .unwrap()
            .0,
        405
    );
}
