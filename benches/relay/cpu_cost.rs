//! Measures CPU per GB for schemagate and HAProxy, on the three standard record shapes.

use std::hint::black_box;
use std::time::Instant;

use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::schema::SchemaFormat;

use crate::client::{BenchClient, INVALID_RECORD};
use crate::datasets::{BulkInput, Dataset, compile_schema};
use crate::environment::{BenchEnvironment, ClientTransport, ProxyUnderTest};
use crate::load::{ProduceWorkload, WorkloadOptions, build_prefixed_records};
use crate::{chart, compute_median, print_table_header};

pub(crate) const LOAD_BYTES: usize = 100_000_000;
pub(crate) const COLUMNS: [&str; 4] = ["Case", "HAProxy", "schemagate", "Ratio"];
const RUN_COUNT: usize = 5;

/// Returns the median cost of each proxy. Their runs alternate, after one round that only warms up
/// the broker.
pub(crate) fn compare_proxies(
    proxies: &[ProxyUnderTest; 2],
    run_count: usize,
    mut measure_cost: impl FnMut(&ProxyUnderTest) -> f64,
) -> [f64; 2] {
    let rounds: Vec<_> = (0..=run_count)
        .map(|_| proxies.each_ref().map(&mut measure_cost))
        .collect();
    [0, 1].map(|proxy_index| {
        compute_median(rounds[1..].iter().map(|round| round[proxy_index]).collect())
    })
}

/// Returns CPU seconds per GB of record values. Also asserts that schemagate validated every record
/// and still rejects an invalid one.
pub(crate) fn measure_validation_cost(
    proxy: &ProxyUnderTest,
    load: &ProduceWorkload,
    bytes: usize,
) -> f64 {
    let read_validated_count = || {
        proxy
            .as_schemagate()
            .map(|schemagate| schemagate.get_metric("schemagate_records_checked_total"))
    };
    let (before, mut client) = (
        read_validated_count(),
        BenchClient::connect_plaintext(proxy.get_address()),
    );
    let (seconds, sent) = proxy.measure_cpu_seconds(|| client.send_load(load, bytes, 0));
    if let Some((before, after)) = before.zip(read_validated_count()) {
        assert_eq!(after - before, sent.record_count as f64);
        assert_eq!(client.send_produce(&load.invalid_frame), INVALID_RECORD);
    }
    compute_seconds_per_gb(seconds, sent.bytes)
}

pub(crate) fn compute_seconds_per_gb(seconds: f64, bytes: usize) -> f64 {
    seconds * 1e9 / bytes as f64
}

pub(crate) fn print_comparison_row(case: &str, [baseline, measured]: [f64; 2]) {
    println!(
        "| {case} | {baseline:.2} | {measured:.2} | {:.2} |",
        measured / baseline
    );
}

/// Prints a row for each shape and one for their geometric mean, which it returns.
fn measure_each_dataset(
    environment: &BenchEnvironment,
    case: &str,
    mut measure_costs: impl FnMut(&Dataset) -> [f64; 2],
) -> [f64; 2] {
    let mut means = [1.0; 2];
    for shape in &environment.shapes {
        let costs = measure_costs(shape);
        print_comparison_row(&format!("{case}, {}", shape.name), costs);
        means = [0, 1]
            .map(|index| means[index] * costs[index].powf(1.0 / environment.shapes.len() as f64));
    }
    print_comparison_row(&format!("**{case}, mean**"), means);
    means
}

pub(crate) fn bench_produce(environment: &BenchEnvironment) {
    print_table_header(
        "Validating every record: CPU seconds per GB of record values",
        &COLUMNS,
    );
    let proxies = environment.start_proxies(ClientTransport::Plaintext);
    let cases = [
        ("16 KiB", WorkloadOptions::DEFAULT),
        (
            "16 KiB lz4",
            WorkloadOptions::with_batch_size(16 << 10, CompressionCodec::Lz4),
        ),
        (
            "256 KiB",
            WorkloadOptions::with_batch_size(256 << 10, CompressionCodec::None),
        ),
    ];
    let means = cases.map(|(case, options)| {
        let means = measure_each_dataset(environment, case, |shape| {
            let load = ProduceWorkload::new(
                options,
                &build_prefixed_records(shape, environment.get_schema_id(shape)),
            );
            compare_proxies(&proxies, RUN_COUNT, |proxy| {
                measure_validation_cost(proxy, &load, LOAD_BYTES)
            })
        });
        (case, means)
    });
    chart::write_chart(&means);
}

/// These codecs cost more than relaying, so the baseline is the sum of relaying, decompression and
/// validation.
pub(crate) fn bench_codecs(environment: &BenchEnvironment) {
    let columns = ["Case", "HAProxy + codec + validator", "schemagate", "Ratio"];
    print_table_header(
        "Heavy codecs, 256 KiB batches: CPU seconds per GB of record values",
        &columns,
    );
    let proxies = environment.start_proxies(ClientTransport::Plaintext);
    for (case, codec) in [
        ("zstd", CompressionCodec::Zstd),
        ("gzip", CompressionCodec::Gzip),
    ] {
        measure_each_dataset(environment, case, |shape| {
            let load = ProduceWorkload::new(
                WorkloadOptions::with_batch_size(256 << 10, codec),
                &build_prefixed_records(shape, environment.get_schema_id(shape)),
            );
            let [relay_cost, measured] = compare_proxies(&proxies, 3, |proxy| {
                measure_validation_cost(proxy, &load, LOAD_BYTES / 2)
            });
            [
                relay_cost + measure_in_process_cost(shape, &load, codec),
                measured,
            ]
        });
    }
}

/// Returns the CPU seconds per GB of decompressing `load` and validating its records, without a
/// proxy.
fn measure_in_process_cost(
    shape: &Dataset,
    load: &ProduceWorkload,
    codec: CompressionCodec,
) -> f64 {
    let (schema, mut scratch) = (
        compile_schema(SchemaFormat::Avro, &shape.schema),
        vec![0; 1 << 20],
    );
    let bulk_input = BulkInput::new(shape);
    let value_bytes = load
        .requests
        .iter()
        .map(|request| request.value_bytes)
        .sum();
    let measure_once = |_| {
        let start_time = Instant::now();
        for request in &load.requests {
            black_box(codec.decompress(&request.batch.body, &mut scratch).unwrap());
        }
        let decompression_cost =
            compute_seconds_per_gb(start_time.elapsed().as_secs_f64(), value_bytes);
        let start_time = Instant::now();
        assert!(bulk_input.are_all_valid(&schema));
        let record_count = load
            .requests
            .iter()
            .map(|request| request.record_count)
            .sum::<usize>();
        let seconds =
            start_time.elapsed().as_secs_f64() * record_count as f64 / shape.records.len() as f64;
        decompression_cost + compute_seconds_per_gb(seconds, value_bytes)
    };
    compute_median((0..21).map(measure_once).collect())
}

pub(crate) fn bench_relay(environment: &BenchEnvironment) {
    print_table_header("Without validation: CPU seconds per GB", &COLUMNS);
    let event_records = build_prefixed_records(
        &environment.shapes[1],
        environment.get_schema_id(&environment.shapes[1]),
    );
    BenchClient::connect_plaintext(environment.broker).send_load(
        &ProduceWorkload::new(WorkloadOptions::for_topic("stored"), &event_records),
        2 << 20,
        0,
    );
    for (name, transport) in [
        ("plain", ClientTransport::Plaintext),
        ("TLS", ClientTransport::Tls),
    ] {
        let proxies = environment.start_proxies(transport);
        let load = ProduceWorkload::new(WorkloadOptions::for_topic("unvalidated"), &event_records);
        let unvalidated_costs = compare_proxies(&proxies, RUN_COUNT, |proxy| {
            let mut client = environment.connect_client(proxy, transport);
            let (seconds, sent) =
                proxy.measure_cpu_seconds(|| client.send_load(&load, LOAD_BYTES, 0));
            compute_seconds_per_gb(seconds, sent.bytes)
        });
        print_comparison_row(
            &format!("Topic without a policy, {name}"),
            unvalidated_costs,
        );
        let fetch_costs = compare_proxies(&proxies, RUN_COUNT, |proxy| {
            let mut client = environment.connect_client(proxy, transport);
            let (seconds, bytes) =
                proxy.measure_cpu_seconds(|| client.fetch_until_byte_count(3 * LOAD_BYTES));
            compute_seconds_per_gb(seconds, bytes)
        });
        print_comparison_row(&format!("Fetch, {name}"), fetch_costs);
    }
}
