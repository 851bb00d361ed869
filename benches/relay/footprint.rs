//! Measures memory use, and the cost of many or large schemas.

use std::time::Instant;

use nix::sys::signal::Signal;
use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::schema::{Schema, SchemaFormat, SchemaSource};

use crate::client::BenchClient;
use crate::environment::{BenchEnvironment, ClientTransport};
use crate::load::{ProduceWorkload, WorkloadOptions, build_prefixed_records};
use crate::process::{self, ProxyProcess};
use crate::{compute_median, print_table_header};

const RESIDENT_MEMORY_METRIC: &str = "process_resident_memory_bytes";

pub(crate) fn bench_memory(environment: &BenchEnvironment) {
    print_table_header("Resident memory", &["Case", "Value"]);
    let schemagate = environment.start_schemagate(ClientTransport::Plaintext);
    let order = &environment.shapes[0];
    let frame = &ProduceWorkload::new(
        WorkloadOptions::with_batch_size(1, CompressionCodec::None),
        &build_prefixed_records(order, environment.get_schema_id(order))[..1],
    )
    .requests[0]
        .frame;
    let connect = |_| {
        let mut client = BenchClient::connect_plaintext(schemagate.bootstrap);
        assert_eq!(client.send_produce(frame), 0);
        client
    };
    drop(connect(0));
    let idle_bytes = schemagate.get_metric(RESIDENT_MEMORY_METRIC);
    println!("| Idle, with 106 schemas | {:.1} MB |", idle_bytes / 1e6);
    let anonymous_mb = read_anonymous_memory_bytes(&schemagate) / 1e6;
    println!(
        "| Of that, its own data; the rest is pages of program files | {anonymous_mb:.1} MB |"
    );
    // The proxy needs two file descriptors per connection.
    let connection_count = (rlimit::increase_nofile_limit(u64::MAX).unwrap() / 2 - 50).min(10_000);
    let _clients: Vec<_> = (0..connection_count).map(connect).collect();
    let bytes_per_connection =
        (schemagate.get_metric(RESIDENT_MEMORY_METRIC) - idle_bytes) / connection_count as f64;
    println!(
        "| Each of {connection_count} idle plaintext connections that have produced | {:.1} KB |",
        bytes_per_connection / 1e3
    );
}

fn read_anonymous_memory_bytes(schemagate: &ProxyProcess) -> f64 {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", schemagate.process.get_pid())).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"));
    let kibibytes = line.and_then(|line| line.trim().strip_suffix(" kB"));
    kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0
}

pub(crate) fn bench_schemas(environment: &BenchEnvironment) {
    const SCHEMA_COUNT: usize = 10_000;
    print_table_header("Schemas", &["Case", "Value"]);
    let fields = (0..20_000)
        .map(|index| format!(r#"{{"name":"column_{index:05}","type":["null","string"]}}"#));
    let text = format!(
        r#"{{"type":"record","name":"Big","fields":[{}]}}"#,
        fields.collect::<Vec<_>>().join(",  ")
    );
    let source = SchemaSource {
        format: SchemaFormat::Avro,
        text,
        references: Vec::new(),
    };
    let compile_seconds = compute_median(
        (0..5)
            .map(|_| measure_seconds(|| Schema::compile(&source).unwrap()).0)
            .collect(),
    );
    println!(
        "| Compiling an Avro schema of {:.1} MB | {:.0} ms |",
        source.text.len() as f64 / 1e6,
        compile_seconds * 1e3
    );

    let dir = tempfile::tempdir().unwrap();
    let mut ids = String::new();
    for index in 1..=SCHEMA_COUNT {
        let schema = environment.shapes[index % 2]
            .schema
            .replace("bench", &format!("team{index}"));
        process::write_file(
            dir.path(),
            &format!("schemas/topic{index}-value/1.avsc"),
            &schema,
        );
        ids += &format!("[subjects.topic{index}-value]\n1 = {{ id = {index} }}\n");
    }
    process::write_file(dir.path(), "schemas/ids.toml", &ids);
    let mut schemagate = ProxyProcess::start(
        dir,
        &environment.broker.to_string(),
        "[[policy]]\ntopics = '*'",
    );
    let (startup_seconds, ()) = measure_seconds(|| schemagate.restart_process());
    println!(
        "| Start-up with {SCHEMA_COUNT} schema files | {startup_seconds:.2} s, {:.0} MB |",
        schemagate.get_metric(RESIDENT_MEMORY_METRIC) / 1e6
    );
    let (reload_seconds, ()) = measure_seconds(|| {
        schemagate.process.send_signal(Signal::SIGHUP);
        process::wait_until("the proxy reloads", || {
            schemagate.get_metric("schemagate_reloads_total{outcome=\"ok\"}") == 1.0
        });
    });
    println!("| Reload with {SCHEMA_COUNT} schema files | {reload_seconds:.2} s |");
}

/// Returns the wall-clock seconds that `operation` takes, and its result.
pub(crate) fn measure_seconds<T>(operation: impl FnOnce() -> T) -> (f64, T) {
    let start_time = Instant::now();
    let result = operation();
    (start_time.elapsed().as_secs_f64(), result)
}
