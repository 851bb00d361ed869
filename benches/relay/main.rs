//! Compares schemagate with HAProxy in front of a real broker, in one run, and prints Markdown.
//! `scripts/bench` starts the broker. Arguments name the sections to run; the default is all.

#![allow(clippy::print_stdout, reason = "the tables are the result")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/it/support/broker.rs"]
mod broker;
mod chart;
mod client;
mod costly_producers;
mod cpu_cost;
#[path = "../datasets/mod.rs"]
pub mod datasets;
mod environment;
mod footprint;
#[path = "../../tests/it/support/kafka.rs"]
mod kafka;
mod latency;
mod load;
mod metadata;
mod mixed_workloads;
#[path = "../../tests/it/support/process.rs"]
mod process;
#[path = "../../tests/it/support/server.rs"]
mod server;
mod tools;

use environment::BenchEnvironment;

type BenchSection = fn(&BenchEnvironment);

const SECTIONS: [(&str, BenchSection); 13] = [
    ("produce", cpu_cost::bench_produce),
    ("codecs", cpu_cost::bench_codecs),
    ("relay", cpu_cost::bench_relay),
    ("metadata", metadata::bench_metadata),
    ("latency", latency::bench_round_trip),
    ("fairness", latency::bench_fairness),
    ("costly", costly_producers::bench_costly_producers),
    ("cores", latency::bench_cores),
    // Runs before `wide`, or `replay` would also read the dead letters that `wide` writes.
    ("tools", tools::bench_tools),
    ("wide", mixed_workloads::bench_mixed_workloads),
    ("policies", mixed_workloads::bench_policies),
    ("memory", footprint::bench_memory),
    ("schemas", footprint::bench_schemas),
];

fn main() {
    let broker = std::env::var("KAFKA_BOOTSTRAP").expect("run this through scripts/bench");
    let selected_sections: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let environment = BenchEnvironment::new(broker.parse().unwrap());
    for (name, section) in SECTIONS {
        if selected_sections.is_empty() || selected_sections.iter().any(|argument| argument == name)
        {
            section(&environment);
        }
    }
}

/// Prints the title and header of a Markdown table.
fn print_table_header(title: &str, columns: &[&str]) {
    println!(
        "\n{title}\n\n| {} |\n{}|",
        columns.join(" | "),
        "|---".repeat(columns.len())
    );
}

fn compute_median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
