//! Measures workloads that the proxy was not optimized for.

use schemagate::protocol::wire::codec::CompressionCodec;
use schemagate::registry::directory::SchemaDirectory;
use schemagate::schema::framing::SchemaId;

use crate::client::{BenchClient, INVALID_RECORD};
use crate::cpu_cost::{
    COLUMNS, LOAD_BYTES, compare_proxies, compute_seconds_per_gb, measure_validation_cost,
    print_comparison_row,
};
use crate::environment::{
    BenchEnvironment, ClientTransport, PARTITION_COUNT, ProxyUnderTest, SCHEMA_COPY_IDS,
};
use crate::kafka::{Record, add_confluent_prefix};
use crate::load::{ProduceWorkload, WorkloadOptions, build_prefixed_records};
use crate::print_table_header;

const RUN_COUNT: usize = 3;
const CONNECTION_COUNT: usize = 1000;

pub(crate) fn bench_mixed_workloads(environment: &BenchEnvironment) {
    print_table_header(
        "Other traffic: CPU seconds per GB of record values, 16 KiB batches unless stated",
        &COLUMNS,
    );
    let proxies = environment.start_proxies(ClientTransport::Plaintext);
    let build_records = |shape| build_prefixed_records(shape, environment.get_schema_id(shape));
    let (order, event) = (&environment.shapes[0], &environment.shapes[1]);
    let many_ids = order
        .records
        .iter()
        .zip(SCHEMA_COPY_IDS.cycle())
        .map(|(body, id)| Record::from_value(add_confluent_prefix(id, body)));
    let partitioned = WorkloadOptions {
        partition_count: PARTITION_COUNT,
        batch_bytes: 1 << 10,
        ..WorkloadOptions::for_topic("partitioned")
    };
    let zstd = WorkloadOptions::with_batch_size(256 << 10, CompressionCodec::Zstd);
    let small_window = WorkloadOptions {
        window_log: Some(16),
        ..zstd
    };
    let mut cases = vec![
        (
            "Orders with keys, headers and GUIDs",
            WorkloadOptions::for_topic("keyed"),
            build_keyed_records(environment),
        ),
        (
            "Orders, 500 partitions of 1 KiB in a request",
            partitioned,
            build_records(order),
        ),
        (
            "Orders, 100 schema ids in a batch",
            WorkloadOptions::DEFAULT,
            many_ids.collect(),
        ),
        (
            "Orders under a CEL rule",
            WorkloadOptions::for_topic("with_rule"),
            build_records(order),
        ),
        (
            "Events without framing",
            WorkloadOptions::for_topic("unframed"),
            event
                .records
                .iter()
                .cloned()
                .map(Record::from_value)
                .collect(),
        ),
        (
            "Events in zstd batches of 256 KiB",
            zstd,
            build_records(event),
        ),
        (
            "The same with a 64 KiB window",
            small_window,
            build_records(event),
        ),
    ];
    cases.extend(
        environment
            .extra_shapes
            .iter()
            .map(|shape| (shape.name, WorkloadOptions::DEFAULT, build_records(shape))),
    );
    for (case, options, records) in cases {
        let load = ProduceWorkload::new(options, &records);
        print_comparison_row(
            case,
            compare_proxies(&proxies, RUN_COUNT, |proxy| {
                measure_validation_cost(proxy, &load, LOAD_BYTES / 3)
            }),
        );
    }

    let truncate_every = |interval: usize| {
        let mut records = build_records(order);
        records
            .iter_mut()
            .step_by(interval)
            .for_each(|record| _ = record.value.as_mut().unwrap().pop());
        records
    };
    let invalid_cases = [
        (
            "Orders, all rejected",
            "validated",
            truncate_every(1),
            INVALID_RECORD,
        ),
        (
            "Orders in audit mode, 1 in 100 invalid",
            "audited",
            truncate_every(100),
            0,
        ),
        (
            "Orders, every batch to dead letters",
            "with_dead_letters",
            truncate_every(100),
            INVALID_RECORD,
        ),
    ];
    for (case, topic, records, expected_code) in invalid_cases {
        let load = ProduceWorkload::new(WorkloadOptions::for_topic(topic), &records);
        let measure_cost = |proxy: &ProxyUnderTest| {
            let mut client = BenchClient::connect_plaintext(proxy.get_address());
            let (seconds, sent) = proxy.measure_cpu_seconds(|| {
                let sent = client.send_load(
                    &load,
                    LOAD_BYTES / 20,
                    proxy.as_schemagate().map_or(0, |_| expected_code),
                );
                if let Some(schemagate) = proxy
                    .as_schemagate()
                    .filter(|_| topic == "with_dead_letters")
                {
                    let (dead_letter_metric, validated_metric) = (
                        "schemagate_dead_letters_total",
                        "schemagate_records_checked_total{topic=\"with_dead_letters\"}",
                    );
                    crate::process::wait_until("the dead letters are written", || {
                        schemagate.get_metric(dead_letter_metric)
                            >= schemagate.get_metric(validated_metric)
                    });
                }
                sent
            });
            compute_seconds_per_gb(seconds, sent.bytes)
        };
        print_comparison_row(case, compare_proxies(&proxies, RUN_COUNT, measure_cost));
    }

    print_table_header(
        "One-record batches from 1,000 connections: CPU microseconds per request",
        &COLUMNS,
    );
    let load = ProduceWorkload::new(
        WorkloadOptions::with_batch_size(1, CompressionCodec::None),
        &build_records(order),
    );
    print_comparison_row(
        "Orders",
        compare_proxies(&proxies, RUN_COUNT, |proxy| {
            measure_many_connections_cost(proxy, &load)
        }),
    );
}

pub(crate) fn bench_policies(environment: &BenchEnvironment) {
    const REQUEST_COUNT: usize = 20_000;
    print_table_header(
        "One-record batches: CPU microseconds per request",
        &["Case", "6 policies", "2,006 policies", "Ratio"],
    );
    let extra_policies: String = (0..2000)
        .map(|index| format!("[[policy]]\ntopics = ['team{index}.*', 'topic{index}']\n"))
        .collect();
    let proxies = ["", &extra_policies].map(|extra_policies| {
        ProxyUnderTest::Schemagate(
            environment.start_schemagate_with_policies(ClientTransport::Plaintext, extra_policies),
        )
    });
    let order = &environment.shapes[0];
    let load = ProduceWorkload::new(
        WorkloadOptions::with_batch_size(1, CompressionCodec::None),
        &build_prefixed_records(order, environment.get_schema_id(order)),
    );
    let measure_cost = |schemagate: &ProxyUnderTest| {
        let mut client = BenchClient::connect_plaintext(schemagate.get_address());
        let requests = load.requests.iter().cycle().take(REQUEST_COUNT);
        let (seconds, ()) = schemagate.measure_cpu_seconds(|| {
            requests.for_each(|request| assert_eq!(client.send_produce(&request.frame), 0))
        });
        seconds * 1e6 / REQUEST_COUNT as f64
    };
    print_comparison_row("Orders", compare_proxies(&proxies, RUN_COUNT, measure_cost));
}

fn build_keyed_records(environment: &BenchEnvironment) -> Vec<Record> {
    let schemas = SchemaDirectory::load_and_record_ids(
        &environment.resolve_path("schemas"),
        &Default::default(),
    )
    .unwrap();
    let SchemaId::Guid(guid) = schemas.get_guid(SchemaId::Number(
        environment.get_schema_id(&environment.shapes[0]),
    )) else {
        panic!("every schema has a GUID");
    };
    let id = Some([&[1], &guid.as_bytes()[..]].concat());
    let headers = vec![
        ("traceparent".into(), Some(vec![b'0'; 55])),
        ("__key_schema_id".into(), id.clone()),
        ("__value_schema_id".into(), id),
    ];
    let bodies = &environment.shapes[0].records;
    let build_record = |(key, value): (&Vec<u8>, &Vec<u8>)| Record {
        key: Some(key.clone()),
        value: Some(value.clone()),
        headers: headers.clone(),
    };
    bodies.iter().rev().zip(bodies).map(build_record).collect()
}

fn measure_many_connections_cost(proxy: &ProxyUnderTest, load: &ProduceWorkload) -> f64 {
    const ROUND_COUNT: usize = 15;
    let connect = |_| {
        let mut client = BenchClient::connect_plaintext(proxy.get_address());
        assert_eq!(client.send_produce(&load.requests[0].frame), 0);
        client
    };
    let mut clients: Vec<_> = (0..CONNECTION_COUNT).map(connect).collect();
    let mut requests = load.requests.iter().cycle();
    let (seconds, ()) = proxy.measure_cpu_seconds(|| {
        for _ in 0..ROUND_COUNT {
            clients
                .iter_mut()
                .zip(&mut requests)
                .for_each(|(client, request)| client.send_frame(&request.frame));
            clients
                .iter_mut()
                .for_each(|client| assert_eq!(client.read_error_code(), 0));
        }
    });
    seconds * 1e6 / (ROUND_COUNT * CONNECTION_COUNT) as f64
}
