//! Measures round-trip latency, and how connections share the proxy's cores.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use schemagate::protocol::wire::codec::CompressionCodec;

use crate::client::{BenchClient, INVALID_RECORD};
use crate::cpu_cost::{COLUMNS, compare_proxies, print_comparison_row};
use crate::environment::{BenchEnvironment, ClientTransport, ProxyUnderTest};
use crate::load::{ProduceWorkload, WorkloadOptions, build_prefixed_records};
use crate::{compute_median, print_table_header};

/// Returns the 99th percentile of the round-trip time of single records, in microseconds.
fn measure_p99_round_trip_micros(
    client: &mut BenchClient,
    load: &ProduceWorkload,
    request_count: usize,
    pause: Duration,
) -> f64 {
    let measure_round_trip = |request: &crate::load::EncodedProduceRequest| {
        std::thread::sleep(pause);
        let start_time = Instant::now();
        assert_eq!(client.send_produce(&request.frame), 0);
        start_time.elapsed().as_secs_f64() * 1e6
    };
    let mut latencies: Vec<_> = load
        .requests
        .iter()
        .cycle()
        .take(request_count)
        .map(measure_round_trip)
        .collect();
    latencies.sort_by(f64::total_cmp);
    latencies[request_count * 99 / 100]
}

fn build_single_record_load(environment: &BenchEnvironment, shape_index: usize) -> ProduceWorkload {
    let shape = &environment.shapes[shape_index];
    ProduceWorkload::new(
        WorkloadOptions::with_batch_size(1, CompressionCodec::None),
        &build_prefixed_records(shape, environment.get_schema_id(shape)),
    )
}

/// Builds a request whose batch decompresses to `bytes`. The batch is invalid, so it costs the
/// proxy as much as a valid one and the broker nothing. On a small machine this isolates the
/// proxy's cost.
fn build_large_invalid_request(environment: &BenchEnvironment, bytes: usize) -> Vec<u8> {
    let event = &environment.shapes[1];
    ProduceWorkload::new(
        WorkloadOptions::with_batch_size(bytes, CompressionCodec::Zstd),
        &build_prefixed_records(event, environment.get_schema_id(event))[..200],
    )
    .invalid_frame
}

pub(crate) fn bench_round_trip(environment: &BenchEnvironment) {
    print_table_header(
        "One record at a time: 99th percentile of the round trip, in microseconds",
        &COLUMNS,
    );
    let proxies = environment.start_proxies(ClientTransport::Plaintext);
    for (shape_index, shape) in environment.shapes.iter().enumerate() {
        let load = build_single_record_load(environment, shape_index);
        print_comparison_row(
            shape.name,
            compare_proxies(&proxies, 7, |proxy| {
                measure_p99_round_trip_micros(
                    &mut BenchClient::connect_plaintext(proxy.get_address()),
                    &load,
                    3000,
                    Duration::ZERO,
                )
            }),
        );
    }
}

pub(crate) fn bench_fairness(environment: &BenchEnvironment) {
    let columns = ["Case", "Alone", "Under load", "Ratio"];
    print_table_header(
        "One client's 99th percentile while another sends huge batches, in microseconds",
        &columns,
    );
    let (schemagate, load, large_request) = (
        environment.start_schemagate(ClientTransport::Plaintext),
        build_single_record_load(environment, 0),
        build_large_invalid_request(environment, 50 << 20),
    );
    let mut client = BenchClient::connect_plaintext(schemagate.bootstrap);
    let mut measure = || {
        compute_median(
            (0..5)
                .map(|_| {
                    measure_p99_round_trip_micros(&mut client, &load, 600, Duration::from_millis(1))
                })
                .collect(),
        )
    };
    let mut measure_under_load = |background_work: &mut (dyn FnMut() + Send)| {
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    background_work();
                }
            });
            // The first measurement only warms up the broker.
            let p99 = [measure(), measure()][1];
            is_done.store(true, Relaxed);
            p99
        })
    };
    let mut load_client = BenchClient::connect_plaintext(schemagate.bootstrap);
    let loaded_p99 = measure_under_load(&mut || {
        assert_eq!(load_client.send_produce(&large_request), INVALID_RECORD)
    });
    // The kernel can leave a thread queued behind one that has just started a burst of work.
    let control_p99 = measure_under_load(&mut || {
        let start_time = Instant::now();
        while start_time.elapsed() < Duration::from_millis(35) {}
        std::thread::sleep(Duration::from_millis(1));
    });
    let baseline_p99 = measure_under_load(&mut || std::thread::sleep(Duration::from_millis(100)));
    print_comparison_row(
        "zstd batches of 50 MiB, without pause",
        [baseline_p99, loaded_p99],
    );
    print_comparison_row(
        "Control: bursts of 35 ms, outside the proxy",
        [baseline_p99, control_p99],
    );
}

pub(crate) fn bench_cores(environment: &BenchEnvironment) {
    const BATCH_BYTES: usize = 900 << 10;
    const CONNECTION_COUNT: usize = 8;
    const REQUESTS_PER_CONNECTION: usize = 250;
    print_table_header(
        "Eight connections that send zstd batches of 900 KiB",
        &["Case", "One core", "Two cores", "Ratio"],
    );
    let frame = build_large_invalid_request(environment, BATCH_BYTES);
    let all_cpus = nix::sched::sched_getaffinity(Pid::from_raw(0)).unwrap();
    let measure_throughput = |core_count: usize| {
        let mut allowed_cpus = CpuSet::new();
        (0..CpuSet::count())
            .filter(|&cpu| all_cpus.is_set(cpu).unwrap())
            .take(core_count)
            .for_each(|cpu| allowed_cpus.set(cpu).unwrap());
        // The proxy process inherits this affinity, and sizes its thread pool by it.
        sched_setaffinity(Pid::from_raw(0), &allowed_cpus).unwrap();
        let schemagate =
            ProxyUnderTest::Schemagate(environment.start_schemagate(ClientTransport::Plaintext));
        sched_setaffinity(Pid::from_raw(0), &all_cpus).unwrap();
        let send_load = || {
            std::thread::scope(|scope| {
                for _ in 0..CONNECTION_COUNT {
                    let mut client = BenchClient::connect_plaintext(schemagate.get_address());
                    let frame = &frame;
                    scope.spawn(move || {
                        (0..REQUESTS_PER_CONNECTION)
                            .for_each(|_| assert_eq!(client.send_produce(frame), INVALID_RECORD))
                    });
                }
            })
        };
        let measure_once = |_| {
            let start_time = Instant::now();
            let (cpu_seconds, ()) = schemagate.measure_cpu_seconds(send_load);
            let seconds = start_time.elapsed().as_secs_f64();
            [
                (CONNECTION_COUNT * REQUESTS_PER_CONNECTION * BATCH_BYTES) as f64 / 1e9 / seconds,
                cpu_seconds / seconds,
            ]
        };
        let runs: Vec<_> = (0..3).map(measure_once).collect();
        [0, 1].map(|column| compute_median(runs.iter().map(|run| run[column]).collect()))
    };
    let (one_core, two_cores) = (measure_throughput(1), measure_throughput(2));
    print_comparison_row("GB validated per second", [one_core[0], two_cores[0]]);
    print_comparison_row("Cores that the proxy used", [one_core[1], two_cores[1]]);
}
