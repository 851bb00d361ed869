//! Measures how long other clients wait beside producers whose batches take long to validate.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use schemagate::protocol::wire::codec::CompressionCodec;
use serde_json::{Value, json};

use crate::client::{BenchClient, INVALID_RECORD};
use crate::environment::BenchEnvironment;
use crate::kafka::{self, Batch, Record};
use crate::load::PRODUCE_VERSION;
use crate::print_table_header;
use crate::process::{self, ProxyProcess};

const MEASUREMENT_DURATION: Duration = Duration::from_secs(4);
const UNIQUE_SKU_RULE: &str = "rules = [{ name = 'unique-skus', \
    expr = 'message.items.all(a, message.items.exists_one(b, a.sku == b.sku))' }]";

/// Version 1 of the subject has `schema`, and the later versions accept none of the payloads.
struct CostlyProducerCase {
    name: &'static str,
    schema: Value,
    version_count: u32,
    /// The `[policy.value]` settings.
    settings: &'static str,
    cheap_payload: Value,
    costly_payload: Value,
    record_count: usize,
    expected_code: i16,
}

pub(crate) fn bench_costly_producers(environment: &BenchEnvironment) {
    print_table_header(
        "The longest round trip beside costly producers, in milliseconds",
        &[
            "Case",
            "Producers",
            "Costly batch",
            "A 50th of it",
            "Quiet producer",
            "/healthz",
        ],
    );
    for case in build_cases() {
        for producer_count in [1, 8] {
            let [costly, moderate, quiet, health] =
                measure_longest_round_trips(environment, &case, producer_count)
                    .map(|duration| duration.as_millis());
            let name = case.name;
            println!("| {name} | {producer_count} | {costly} | {moderate} | {quiet} | {health} |");
        }
    }
}

fn build_cases() -> Vec<CostlyProducerCase> {
    let build_case = |name, schema, costly_payload, record_count| CostlyProducerCase {
        name,
        schema,
        version_count: 1,
        settings: "",
        cheap_payload: json!({"items": []}),
        costly_payload,
        record_count,
        expected_code: 0,
    };
    let build_rule_case = |name, item_count, record_count| {
        let items: Vec<_> = (0..item_count).map(|sku| json!({"sku": sku})).collect();
        CostlyProducerCase {
            settings: UNIQUE_SKU_RULE,
            ..build_case(name, json!({}), json!({"items": items}), record_count)
        }
    };
    let branches: Vec<_> = (1..100)
        .map(|index| json!({"not": {"const": -index}}))
        .collect();
    let combinators = json!({"items": {"allOf": branches}});
    let pattern =
        json!({"if": {"type": "string"}, "then": {"not": {"pattern": r"^(a*)(a*)\1\2b"}}});
    let (unique_items, required) = (json!({"uniqueItems": true}), json!({"required": ["items"]}));
    vec![
        build_rule_case("Quadratic rule, 50 items", 50, 1000),
        build_rule_case("Quadratic rule, 130 items", 130, 200),
        build_case(
            "Combinators",
            combinators.clone(),
            json!(vec![0; 100]),
            4000,
        ),
        build_case(
            "Combinators in one record",
            combinators,
            json!(vec![0; 400_000]),
            1,
        ),
        build_case(
            "Backtracking pattern",
            pattern,
            json!("a".repeat(40)),
            15_000,
        ),
        CostlyProducerCase {
            version_count: 100,
            settings: "framing = 'none'",
            ..build_case(
                "Unframed, first of 100 versions",
                json!({}),
                json!({}),
                50_000,
            )
        },
        CostlyProducerCase {
            expected_code: INVALID_RECORD,
            ..build_case("Rejections", required, json!({}), 60_000)
        },
        CostlyProducerCase {
            expected_code: INVALID_RECORD,
            ..build_case(
                "7 MB against uniqueItems",
                unique_items,
                json!(vec![0; 3_500_000]),
                1,
            )
        },
    ]
}

/// Returns the longest round trip of a costly batch, a moderately costly batch, a cheap batch and a
/// health check.
fn measure_longest_round_trips(
    environment: &BenchEnvironment,
    case: &CostlyProducerCase,
    producer_count: usize,
) -> [Duration; 4] {
    let proxy = start_proxy(environment, case);
    let cheap_request = encode_request(case, &case.cheap_payload, 1);
    let costly_request = encode_request(case, &case.costly_payload, case.record_count);
    let moderate_request = match (case.record_count, &case.costly_payload) {
        (1, Value::Array(items)) => encode_request(case, &json!(items[..items.len() / 50]), 1),
        (record_count, payload) => encode_request(case, payload, record_count / 50),
    };
    let connect = || BenchClient::connect_plaintext(proxy.bootstrap);
    let (mut quiet_client, mut moderate_client) = (connect(), connect());
    assert_eq!(quiet_client.send_produce(&cheap_request), 0);

    // Each connection starts with a costly batch, and then alternates cheap and costly batches.
    let run_costly_producer = || {
        let mut client = connect();
        let mut send_request = |request: &[u8], expected_code| {
            measure_duration(&mut || assert_eq!(client.send_produce(request), expected_code))
        };
        let first_duration = send_request(&costly_request, case.expected_code);
        send_request(&cheap_request, 0);
        let second_duration = send_request(&costly_request, case.expected_code);
        first_duration.max(second_duration)
    };
    let (start_time, is_done) = (Instant::now(), AtomicBool::new(false));
    let measure_longest = |operation: &mut dyn FnMut()| {
        let mut longest = Duration::ZERO;
        while !is_done.load(Relaxed) {
            longest = longest.max(measure_duration(operation));
            std::thread::sleep(Duration::from_millis(10));
        }
        longest
    };
    std::thread::scope(|scope| {
        let spawn_costly_producer = |_| {
            scope.spawn(|| {
                let mut longest = Duration::ZERO;
                while start_time.elapsed() < MEASUREMENT_DURATION {
                    longest = longest.max(run_costly_producer());
                }
                longest
            })
        };
        let costly_threads: Vec<_> = (0..producer_count).map(spawn_costly_producer).collect();
        let moderate = scope.spawn(|| {
            measure_longest(&mut || {
                assert_eq!(
                    moderate_client.send_produce(&moderate_request),
                    case.expected_code
                )
            })
        });
        let quiet = scope.spawn(|| {
            measure_longest(&mut || assert_eq!(quiet_client.send_produce(&cheap_request), 0))
        });
        let health = scope.spawn(|| {
            measure_longest(&mut || {
                let response = process::send_http_request(proxy.admin, "GET /healthz", "");
                assert_eq!(response.unwrap().0, 200);
            })
        });
        let costly_results: Vec<_> = costly_threads
            .into_iter()
            .map(|thread| thread.join())
            .collect();
        is_done.store(true, Relaxed);
        let costly = costly_results
            .into_iter()
            .map(Result::unwrap)
            .max()
            .unwrap();
        let [moderate, quiet, health] =
            [moderate, quiet, health].map(|thread| thread.join().unwrap());
        [costly, moderate, quiet, health]
    })
}

fn measure_duration(operation: &mut dyn FnMut()) -> Duration {
    let start_time = Instant::now();
    operation();
    start_time.elapsed()
}

fn start_proxy(environment: &BenchEnvironment, case: &CostlyProducerCase) -> ProxyProcess {
    let (dir, mut ids) = (tempfile::tempdir().unwrap(), String::new());
    for version in 1..=case.version_count {
        let schema = match version {
            1 => case.schema.clone(),
            _ => json!({"required": [format!("field{version}")]}),
        };
        let path = format!("schemas/validated-value/{version}.json");
        process::write_file(dir.path(), &path, &schema.to_string());
        ids += &format!("subjects.validated-value.{version}.id = {version}\n");
    }
    process::write_file(dir.path(), "schemas/ids.toml", &ids);
    let settings = format!(
        "[registry]\ndir = 'schemas'\n[[policy]]\ntopics = 'validated'\n[policy.value]\n{}",
        case.settings
    );
    ProxyProcess::start(dir, &environment.broker.to_string(), &settings)
}

fn encode_request(case: &CostlyProducerCase, payload: &Value, record_count: usize) -> Vec<u8> {
    let text = payload.to_string();
    let record = Record::from_value(match case.version_count {
        1 => kafka::add_confluent_prefix(1, text.as_bytes()),
        _ => text.into_bytes(),
    });
    let batch = Batch::new(CompressionCodec::Lz4, &vec![record; record_count]).encode();
    let request = kafka::build_produce_request(1, &[("validated", 0, &batch)]);
    kafka::encode_request_frame(&request, PRODUCE_VERSION, 0)
}
