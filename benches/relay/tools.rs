//! Measures whole programs: Kafka's load generator, and the commands that read topics.

use std::process::Command;

use crate::client::{BenchClient, INVALID_RECORD};
use crate::environment::{BenchEnvironment, ClientTransport};
use crate::footprint::measure_seconds;
use crate::kafka::{Record, add_confluent_prefix};
use crate::load::{ProduceWorkload, WorkloadOptions, build_prefixed_records};
use crate::process::{self, ProxyProcess};
use crate::{compute_median, print_table_header};

pub(crate) fn bench_tools(environment: &BenchEnvironment) {
    let schemagate = environment.start_schemagate(ClientTransport::Plaintext);
    bench_producer_performance(environment, &schemagate);
    bench_commands(environment, &schemagate);
}

fn bench_producer_performance(environment: &BenchEnvironment, schemagate: &ProxyProcess) {
    const RECORD_COUNT: usize = 600_000;
    let classpath = std::env::var("KAFKA_CLASSPATH").expect("run this through scripts/bench");
    // The tool reads its payloads as text, so these are records whose every byte is ASCII.
    let ascii = environment
        .extra_shapes
        .iter()
        .find(|shape| shape.name == "ascii")
        .unwrap();
    let payloads: Vec<_> = ascii
        .records
        .iter()
        .map(|body| add_confluent_prefix(environment.get_schema_id(ascii), body))
        .collect();
    let file = environment.resolve_path("payloads");
    std::fs::write(&file, payloads.join(&b"@@@"[..])).unwrap();
    let measure_throughput = |address: std::net::SocketAddr| {
        let arguments = format!(
            "org.apache.kafka.tools.ProducerPerformance --topic validated --num-records {RECORD_COUNT} --throughput -1 \
             --payload-delimiter @@@ --bootstrap-server {address} --payload-file"
        );
        let output = Command::new("java")
            .args(["-cp", &classpath])
            .args(arguments.split(' '))
            .arg(&file)
            .output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        let summary = text
            .lines()
            .last()
            .and_then(|line| line.strip_prefix(&format!("{RECORD_COUNT} records sent, ")));
        summary
            .and_then(|remainder| remainder.split(' ').next()?.parse::<f64>().ok())
            .unwrap_or_else(|| panic!("{text}"))
    };
    let rounds: Vec<_> = (0..3)
        .map(|_| [environment.broker, schemagate.bootstrap].map(measure_throughput))
        .collect();
    let [direct, proxied] =
        [0, 1].map(|index| compute_median(rounds.iter().map(|round| round[index]).collect()));
    assert_eq!(
        schemagate.get_metric("schemagate_records_checked_total"),
        (3 * RECORD_COUNT) as f64
    );
    assert_eq!(
        schemagate.get_metric("schemagate_records_invalid_total"),
        0.0
    );
    print_table_header(
        "Kafka's ProducerPerformance with its default settings: records per second",
        &["Case", "Direct", "Through the proxy", "Ratio"],
    );
    println!(
        "| {} B records | {direct:.0} | {proxied:.0} | {:.2} |",
        payloads[0].len(),
        proxied / direct
    );
}

fn bench_commands(environment: &BenchEnvironment, schemagate: &ProxyProcess) {
    print_table_header(
        "Commands, from start to exit",
        &["Case", "Records", "Seconds"],
    );
    let run_command = |arguments: &[&str]| {
        measure_seconds(|| {
            process::build_schemagate_command(schemagate.dir.path())
                .args(arguments)
                .output()
                .unwrap()
        })
    };
    let event_records = build_prefixed_records(
        &environment.shapes[1],
        environment.get_schema_id(&environment.shapes[1]),
    );
    let stored = BenchClient::connect_plaintext(environment.broker).send_load(
        &ProduceWorkload::new(WorkloadOptions::for_topic("stored"), &event_records),
        200_000_000,
        0,
    );
    let (seconds, output) = run_command(&["scan", "--all", "stored"]);
    assert!(output.status.success(), "{output:?}");
    println!(
        "| `scan --all` of events | {} | {seconds:.1} |",
        stored.record_count
    );

    let mut records = event_records;
    records
        .iter_mut()
        .step_by(10)
        .for_each(|record| *record = Record::from_value("{}"));
    let load = ProduceWorkload::new(WorkloadOptions::for_topic("with_dead_letters"), &records);
    let rejected_count = BenchClient::connect_plaintext(schemagate.bootstrap)
        .send_load(&load, 7_000_000, INVALID_RECORD)
        .record_count;
    process::wait_until("the dead letters are written", || {
        schemagate.get_metric("schemagate_dead_letters_total{outcome=\"written\"")
            == rejected_count as f64
    });
    let (seconds, output) = run_command(&["replay", "--include-valid", "dead_letters"]);
    assert!(
        output.status.code().is_some_and(|code| code < 2),
        "{output:?}"
    );
    println!("| `replay --include-valid` | {rejected_count} | {seconds:.1} |");
}
