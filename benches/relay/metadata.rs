//! Measures Metadata responses for 50,000 partitions. They come from the fake broker, because a real
//! one needs minutes to create that many.

use std::time::{Duration, Instant};

use kafka_protocol::messages::MetadataRequest;
use kafka_protocol::messages::metadata_response::MetadataResponseBroker;

use crate::broker::FakeBroker;
use crate::client::BenchClient;
use crate::cpu_cost::{COLUMNS, compare_proxies, print_comparison_row};
use crate::environment::{BenchEnvironment, ClientTransport, ProxyUnderTest};
use crate::kafka::{
    build_topic_metadata, encode_request_frame, encode_response_frame, to_str_bytes,
};
use crate::print_table_header;
use crate::process::ProxyProcess;

const VERSION: i16 = 13;
/// The fake broker sends the large response to requests with this correlation id.
const LARGE_CORRELATION_ID: i32 = 99;
const REQUEST_COUNT: usize = 200;
const RUN_COUNT: usize = 5;

pub(crate) fn bench_metadata(environment: &BenchEnvironment) {
    let broker = FakeBroker::start();
    let settings = format!(
        "[registry]\ndir = {:?}",
        environment.resolve_path("schemas")
    );
    let proxies = [
        environment.start_haproxy(ClientTransport::Plaintext, broker.address),
        ProxyUnderTest::Schemagate(ProxyProcess::start(
            tempfile::tempdir().unwrap(),
            &broker.address.to_string(),
            &settings,
        )),
    ];
    let node = MetadataResponseBroker::default()
        .with_node_id(1.into())
        .with_host(to_str_bytes("127.0.0.1"))
        .with_port(broker.address.port().into());
    let large_request =
        encode_request_frame(&MetadataRequest::default(), VERSION, LARGE_CORRELATION_ID);
    print_table_header("Metadata for 50,000 partitions, in milliseconds", &COLUMNS);
    for (topic_count, partitions_per_topic) in [(500, 100), (10_000, 5)] {
        let metadata = build_topic_metadata(topic_count, partitions_per_topic)
            .with_brokers(vec![node.clone()]);
        let response = encode_response_frame(&metadata, VERSION, LARGE_CORRELATION_ID);
        broker.lock_state().fixed_response = Some((LARGE_CORRELATION_ID, response.into()));
        print_comparison_row(
            &format!("CPU per response, {topic_count} topics"),
            compare_proxies(&proxies, RUN_COUNT, |proxy| {
                measure_cpu_millis_per_response(proxy, &large_request)
            }),
        );
        print_comparison_row(
            &format!(
                "Another client's longest round trip during {REQUEST_COUNT} at once, {topic_count} topics"
            ),
            compare_proxies(&proxies, RUN_COUNT, |proxy| {
                measure_longest_round_trip_millis(proxy, &large_request)
            }),
        );
    }
}

fn measure_cpu_millis_per_response(proxy: &ProxyUnderTest, large_request: &[u8]) -> f64 {
    let mut client = BenchClient::connect_plaintext(proxy.get_address());
    let (seconds, ()) = proxy.measure_cpu_seconds(|| {
        (0..REQUEST_COUNT).for_each(|_| drop(client.send_and_receive(large_request)))
    });
    seconds * 1e3 / REQUEST_COUNT as f64
}

fn measure_longest_round_trip_millis(proxy: &ProxyUnderTest, large_request: &[u8]) -> f64 {
    let small_request = encode_request_frame(&MetadataRequest::default(), VERSION, 0);
    let connect = || {
        let mut client = BenchClient::connect_plaintext(proxy.get_address());
        client.send_and_receive(&small_request);
        client
    };
    let mut quiet_client = connect();
    let mut clients: Vec<_> = (0..REQUEST_COUNT).map(|_| connect()).collect();
    std::thread::scope(|scope| {
        let burst = scope.spawn(|| {
            clients
                .iter_mut()
                .for_each(|client| client.send_frame(large_request));
            clients
                .iter_mut()
                .for_each(|client| drop(client.receive_frame()));
        });
        let mut longest_round_trip = Duration::ZERO;
        while !burst.is_finished() {
            let start_time = Instant::now();
            quiet_client.send_and_receive(&small_request);
            longest_round_trip = longest_round_trip.max(start_time.elapsed());
        }
        longest_round_trip.as_secs_f64() * 1e3
    })
}
