"""One set of scenarios for every client library on real Kafka. Each verifies the topic's log.

A scenario that runs both via the proxy and directly expects the same result of each. That shows
that a client's errors after a rejection also occur on the broker's own INVALID_RECORD.
"""

import contextlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import pytest

from clients import (
    ClientDriver,
    DriverError,
    DriverPool,
    Producer,
    ProducerPlan,
    ProducerRecord,
    RecordOutcome,
    catalog,
)
from clients.behaviour import BEHAVIOUR_BY_CLIENT, StallScope
from clients.interceptor import ProduceInterceptor
from clients.topic_route import TopicRoute
from harness import orders, web
from harness.ports import HOST

CLIENTS = catalog.CURRENT_CLIENTS + catalog.OLD_CLIENTS
# kcat is a command, which takes all of its records at once.
LIBRARY_CLIENTS = [client for client in CLIENTS if client is not catalog.KCAT]
MULTI_PARTITION_CLIENTS = [
    client for client in CLIENTS if BEHAVIOUR_BY_CLIENT[client].mixes_partitions
]
# Larger than an lz4 block or a snappy chunk, so that the codec's framing has several parts.
LARGE_PADDING_BYTES = 150_000

via_proxy_and_broker = pytest.mark.parametrize("destination", ["proxy", "broker"])
via_broker_only = pytest.mark.parametrize("destination", ["broker"])
for_first_and_later_batch = pytest.mark.parametrize(
    "first_batch", [True, False], ids=["first", "later"]
)


def parametrize_clients(clients: Sequence[catalog.ClientLibrary]):
    return pytest.mark.parametrize("client", clients, ids=str)


def parametrize_codecs(clients: Sequence[catalog.ClientLibrary]):
    cases = [(client, codec) for client in clients for codec in client.codecs]
    return pytest.mark.parametrize(("client", "codec"), cases, ids=str)


def parametrize_idempotence_modes(clients: Sequence[catalog.ClientLibrary]):
    cases = [pytest.param(client, False, id=f"{client}-plain") for client in clients]
    cases += [
        pytest.param(client, True, id=f"{client}-idempotent")
        for client in clients
        if client.supports_idempotence
    ]
    return pytest.mark.parametrize(("client", "idempotent"), cases)


@pytest.fixture(scope="module")
def driver_pool() -> Iterator[DriverPool]:
    with DriverPool() as pool:
        yield pool


@pytest.fixture
def driver(driver_pool, client) -> Iterator[ClientDriver]:
    driver = driver_pool.get(client)
    yield driver
    print(f"The end of what {client} logged:\n{driver.read_log()[-4000:]}")


@pytest.fixture
def destination() -> str:
    return "proxy"


@pytest.fixture
def topic(create_topic, destination) -> str:
    return create_topic(3, {"cleanup.policy": "delete" if destination == "proxy" else "compact"})


@pytest.fixture
def route(request, destination, kafka, topic, registry, schema_id) -> TopicRoute:
    """The proxy is new, so every scenario also makes the client wait for a registry lookup."""
    via_proxy = destination == "proxy"
    bootstrap = request.getfixturevalue("proxy").bootstrap if via_proxy else kafka.bootstrap
    return TopicRoute(kafka, topic, bootstrap, registry.url, schema_id, via_proxy)


@pytest.fixture
def interceptor(route) -> Iterator[ProduceInterceptor]:
    with ProduceInterceptor(route.bootstrap) as interceptor:
        route.bootstrap = interceptor.bootstrap
        yield interceptor


def get_acknowledged_flags(outcomes: Sequence[RecordOutcome]) -> list[bool]:
    """Returns whether each record succeeded, and asserts that none is pending."""
    assert [outcome for outcome in outcomes if not outcome.acknowledged and not outcome.error] == []
    return [outcome.acknowledged for outcome in outcomes]


def send_and_flush(producer: Producer, *records: ProducerRecord) -> None:
    producer.send(records)
    producer.flush()


def send_pipelined(
    producer: Producer,
    interceptor: ProduceInterceptor,
    groups: Sequence[list[ProducerRecord]],
    depth: int,
) -> None:
    """Sends every group before any response arrives, the first `depth` as separate requests."""
    initial_request_count = len(interceptor.requests)
    with interceptor.hold_requests():
        for count, group in enumerate(groups, 1):
            producer.send(group)
            interceptor.wait_for_requests(initial_request_count + min(count, depth))
        assert len(interceptor.requests) == initial_request_count + depth
    producer.flush()


@parametrize_codecs(CLIENTS)
def test_each_codec_is_validated_and_stored_as_sent(driver, route, codec):
    groups = [
        [route.build_valid_record(), route.build_valid_record(), route.build_valid_record()],
        [route.build_valid_record(), route.build_invalid_record(), route.build_valid_record()],
        [route.build_valid_record(padding=LARGE_PADDING_BYTES)],
    ]
    outcomes = driver.run_plan(ProducerPlan(route.build_options(codec=codec), groups)).outcomes

    assert get_acknowledged_flags(outcomes) == [True] * 3 + [False] * 3 + [True]
    assert route.find_discrepancies(outcomes) == []
    assert route.read_stored_codecs() == {codec}


@via_proxy_and_broker
@parametrize_idempotence_modes(CLIENTS)
def test_invalid_record_fails_its_whole_batch(driver, route, client, idempotent):
    expected = BEHAVIOUR_BY_CLIENT[client]
    groups = [
        [route.build_valid_record()],
        [route.build_valid_record(), route.build_invalid_record(), route.build_valid_record()],
        [route.build_valid_record()],
        [route.build_valid_record(partition=1)],
    ]
    outcomes = driver.run_plan(
        ProducerPlan(route.build_options(idempotent=idempotent), groups)
    ).outcomes

    stall_scope = expected.stall_scope if idempotent else StallScope.NONE
    later_results = [stall_scope is StallScope.NONE, stall_scope is not StallScope.PRODUCER]
    assert get_acknowledged_flags(outcomes) == [True, False, False, False, *later_results]
    error = outcomes[2].error
    assert (error.code, route.rejection_reason in error.text) == (
        expected.error_code,
        expected.shows_reason,
    )
    assert route.find_discrepancies(outcomes) == []
    batches = route.kafka.read_stored_batches(route.topic)
    assert sum(batch.record_count for batch in batches) == 1 + later_results[0]
    assert {batch.producer_id >= 0 for batch in batches} == {idempotent}


def send_five_with_one_invalid(driver, route, interceptor, *, idempotent: bool, first_batch: bool):
    """Sends five records, one of them invalid, without waiting; then sends one more.

    Returns the outcomes and the index of the invalid record among them.
    """
    depth = BEHAVIOUR_BY_CLIENT[driver.client].get_pipeline_depth(
        idempotent=idempotent, first_batch=first_batch
    )
    # A client with one request in flight would batch a later invalid record with others.
    invalid_index = 0 if first_batch or depth == 1 else 2
    with driver.open_producer(route.build_options(idempotent=idempotent, linger_ms=0)) as producer:
        send_and_flush(producer, route.build_valid_record(partition=1 if first_batch else 0))
        groups = [
            [route.build_invalid_record() if index == invalid_index else route.build_valid_record()]
            for index in range(5)
        ]
        send_pipelined(producer, interceptor, groups, depth)
        send_and_flush(producer, route.build_valid_record())
    return producer.get_outcomes(), 1 + invalid_index


def assert_five_in_flight_end_as_expected(
    driver, route, interceptor, idempotent, first_batch
) -> None:
    expected = BEHAVIOUR_BY_CLIENT[driver.client]
    outcomes, invalid_index = send_five_with_one_invalid(
        driver, route, interceptor, idempotent=idempotent, first_batch=first_batch
    )

    assert route.find_discrepancies(outcomes) == []
    can_continue = not expected.stalls_partition(idempotent=idempotent, first_batch=first_batch)
    queued_results = [can_continue and not expected.fails_queued_records] * (5 - invalid_index)
    assert get_acknowledged_flags(outcomes) == [True] * invalid_index + [
        False,
        *queued_results,
        can_continue,
    ]


@for_first_and_later_batch
@parametrize_idempotence_modes(LIBRARY_CLIENTS)
def test_invalid_batch_with_five_requests_in_flight_loses_nothing(
    driver, route, interceptor, idempotent, first_batch
):
    assert_five_in_flight_end_as_expected(driver, route, interceptor, idempotent, first_batch)


@via_broker_only
@for_first_and_later_batch
@parametrize_idempotence_modes([catalog.FRANZ_GO, catalog.KAFKA_PYTHON, catalog.AIOKAFKA])
def test_without_the_proxy_the_same_valid_records_fail_behind_an_invalid_batch(
    driver, route, interceptor, idempotent, first_batch
):
    assert_five_in_flight_end_as_expected(driver, route, interceptor, idempotent, first_batch)


@parametrize_clients([catalog.JAVA, catalog.JAVA_2_3])
def test_batch_sent_during_the_rejection_of_a_first_batch_is_not_reordered(
    driver, route, interceptor
):
    """The rejection frees an in-flight slot, so five batches follow it before any response."""
    with driver.open_producer(route.build_options(idempotent=True, linger_ms=0)) as producer:
        send_and_flush(producer, route.build_valid_record(partition=1))
        with interceptor.hold_requests():
            for count in range(1, 7):
                producer.send(
                    [route.build_invalid_record() if count == 1 else route.build_valid_record()]
                )
                if count == 6:
                    interceptor.release_oldest()
                interceptor.wait_for_requests(1 + count)
        producer.flush()
        send_and_flush(producer, route.build_valid_record())
    outcomes = producer.get_outcomes()

    assert route.find_discrepancies(outcomes) == []
    assert get_acknowledged_flags(outcomes) == [True, False] + [True] * 6


@parametrize_clients([catalog.KCAT])
def test_kcat_loses_nothing_behind_an_invalid_first_batch(driver, route, interceptor):
    options = route.build_options(idempotent=True, settings={"batch.num.messages": 1})
    with driver.open_producer(options) as producer, ThreadPoolExecutor(1) as executor:
        producer.send(
            [route.build_invalid_record(), *(route.build_valid_record() for _ in range(9))]
        )
        with interceptor.hold_requests():
            flush_future = executor.submit(producer.flush)
            interceptor.wait_for_requests(5)
        outcomes = flush_future.result()

    assert route.find_discrepancies(outcomes) == []
    assert get_acknowledged_flags(outcomes) == [False] + [True] * 9


@via_proxy_and_broker
@parametrize_clients([catalog.FRANZ_GO])
def test_plain_franz_go_reports_stored_later_records_as_failed(driver, route, interceptor):
    outcomes, invalid_index = send_five_with_one_invalid(
        driver, route, interceptor, idempotent=False, first_batch=False
    )

    assert get_acknowledged_flags(outcomes[invalid_index:]) == [False, False, False, True]
    valid_values = [
        outcome.record.value for outcome in outcomes if outcome is not outcomes[invalid_index]
    ]
    assert route.kafka.read_values(route.topic) == valid_values


@via_broker_only
@parametrize_clients([catalog.JAVA_2_3])
def test_without_the_proxy_java_2_3_loses_a_record_after_an_invalid_first_batch(
    driver, route, interceptor
):
    outcomes, _ = send_five_with_one_invalid(
        driver, route, interceptor, idempotent=True, first_batch=True
    )

    assert route.find_discrepancies(outcomes) == ["record 6 was acknowledged but is not stored"]


def send_with_one_invalid_partition(
    driver, route, interceptor, *, idempotent: bool, valid_partition: int, invalid_partition: int
):
    """Sends one request with a valid and an invalid partition, then a valid record to each."""
    groups = [
        [route.build_valid_record(valid_partition), route.build_valid_record(invalid_partition)],
        [route.build_valid_record(valid_partition), route.build_invalid_record(invalid_partition)],
        [route.build_valid_record(valid_partition)],
        [route.build_valid_record(invalid_partition)],
    ]
    outcomes = driver.run_plan(
        ProducerPlan(route.build_options(idempotent=idempotent), groups)
    ).outcomes
    two_partition_requests = [
        request for request in interceptor.requests if len(request.batches) == 2
    ]
    assert len(two_partition_requests) == 2
    return outcomes


@pytest.mark.parametrize(
    ("valid_partition", "invalid_partition"),
    [(0, 1), (1, 0)],
    ids=["invalid-last", "invalid-first"],
)
@parametrize_idempotence_modes(MULTI_PARTITION_CLIENTS)
def test_valid_and_invalid_partitions_in_one_request_lose_nothing(
    driver, route, interceptor, client, idempotent, valid_partition, invalid_partition
):
    expected = BEHAVIOUR_BY_CLIENT[client]
    outcomes = send_with_one_invalid_partition(
        driver,
        route,
        interceptor,
        idempotent=idempotent,
        valid_partition=valid_partition,
        invalid_partition=invalid_partition,
    )

    assert route.find_discrepancies(outcomes) == []
    stall_scope = expected.stall_scope if idempotent else StallScope.NONE
    mixed_results = [not expected.fails_whole_request, False]
    later_results = [stall_scope is not StallScope.PRODUCER, stall_scope is StallScope.NONE]
    assert get_acknowledged_flags(outcomes) == [True, True, *mixed_results, *later_results]


@via_proxy_and_broker
@parametrize_clients([catalog.KAFKAJS])
def test_plain_kafkajs_reports_the_stored_partition_as_failed(driver, route, interceptor):
    outcomes = send_with_one_invalid_partition(
        driver, route, interceptor, idempotent=False, valid_partition=0, invalid_partition=1
    )

    assert outcomes[2].error
    assert outcomes[2].record.value in route.kafka.read_values(route.topic)


@via_broker_only
@parametrize_clients([catalog.KAFKAJS])
def test_without_the_proxy_kafkajs_loses_a_record_after_a_mixed_request(driver, route, interceptor):
    outcomes = send_with_one_invalid_partition(
        driver, route, interceptor, idempotent=True, valid_partition=0, invalid_partition=1
    )

    assert route.find_discrepancies(outcomes) == ["record 4 was acknowledged but is not stored"]


@pytest.mark.every_kafka
@parametrize_clients([catalog.JAVA, catalog.JAVA_2_3, catalog.KAFKAJS, catalog.AIOKAFKA])
def test_first_batch_that_shares_a_request_with_an_invalid_one_is_not_reordered(
    driver, route, interceptor, client
):
    """Up to Produce v7 that batch gets a retriable error, and no later one may precede it."""
    expected = BEHAVIOUR_BY_CLIENT[client]
    # A short linger gathers two partitions into a request without a flush.
    with driver.open_producer(route.build_options(idempotent=True, linger_ms=100)) as producer:
        send_and_flush(producer, route.build_valid_record(partition=2))
        groups = [
            [route.build_valid_record(), route.build_invalid_record(partition=1)],
            *([route.build_valid_record()] for _ in range(4)),
        ]
        send_pipelined(
            producer,
            interceptor,
            groups,
            expected.get_pipeline_depth(idempotent=True, first_batch=True),
        )
        send_and_flush(producer, route.build_valid_record())
    outcomes = producer.get_outcomes()

    assert {
        (item.partition, item.batch.base_sequence) for item in interceptor.requests[1].batches
    } == {(0, 0), (1, 0)}
    assert route.find_discrepancies(outcomes) == []
    assert (
        get_acknowledged_flags(outcomes)
        == [True, not expected.fails_whole_request, False] + [True] * 5
    )


def run_transaction(producer: Producer, *groups: list[ProducerRecord]) -> bool:
    """Runs one transaction, and returns whether it committed."""
    producer.begin_transaction()
    for group in groups:
        send_and_flush(producer, *group)
    if commit_error := producer.commit_transaction():
        producer.abort_transaction()
    return not commit_error


@via_proxy_and_broker
@parametrize_clients([client for client in CLIENTS if client.supports_transactions])
def test_transaction_with_an_invalid_batch_never_commits_it(driver, route, client):
    expected = BEHAVIOUR_BY_CLIENT[client]
    options = route.build_options(idempotent=True, transactional_id=route.topic)
    before_rejection, with_rejection, first_after, second_after, after_restart = (
        route.build_valid_record() for _ in range(5)
    )
    with driver.open_producer(options) as producer:
        assert run_transaction(producer, [before_rejection])
        did_commit = run_transaction(
            producer, [with_rejection], [route.build_valid_record(), route.build_invalid_record()]
        )
        committed = [before_rejection, with_rejection] if did_commit else [before_rejection]
        for record in (first_after, second_after):
            # A stalled producer fails even to begin a transaction.
            with contextlib.suppress(DriverError):
                if run_transaction(producer, [record]) and producer.get_outcomes()[-1].acknowledged:
                    committed.append(record)
    with driver.open_producer(options) as new_producer:
        assert run_transaction(new_producer, [after_restart])

    assert did_commit == expected.commits_after_rejection
    assert (
        first_after in committed,
        second_after in committed,
    ) == expected.next_transactions_commit
    route.wait_until_stored(after_restart, committed=True)
    stored_values = route.kafka.read_values(route.topic, committed=True)
    assert stored_values == [record.value for record in (*committed, after_restart)]
    assert route.invalid_values.isdisjoint(route.kafka.read_values(route.topic))


def assert_only_invalid_records_were_dropped(
    route: TopicRoute, sent_records: Sequence[ProducerRecord]
) -> None:
    route.wait_until_stored(sent_records[-1])
    valid_records = [
        (record.key, record.value)
        for record in sent_records
        if record.value not in route.invalid_values
    ]
    assert [
        (record.key, record.value) for record in route.kafka.read_records(route.topic)
    ] == valid_records


@parametrize_codecs(CLIENTS)
def test_acks_0_drops_only_the_invalid_records(driver, route, codec):
    groups = [
        [route.build_valid_record()],
        [
            route.build_invalid_record(),
            route.build_valid_record(),
            route.build_invalid_record(),
            route.build_valid_record(),
        ],
        [route.build_invalid_record()],
        [route.build_valid_record()],
    ]
    with driver.open_producer(route.build_options(acks=0, codec=codec)) as producer:
        for group in groups:
            send_and_flush(producer, *group)
            # kcat opens a connection for each flush, and acks=0 has no order across connections.
            if driver.client is catalog.KCAT and group[-1].value not in route.invalid_values:
                route.wait_until_stored(group[-1])
        assert_only_invalid_records_were_dropped(
            route, [record for group in groups for record in group]
        )
    assert route.read_stored_codecs() == {codec}


@parametrize_clients(CLIENTS)
def test_acks_0_loses_nothing_valid_when_the_client_closes_at_once(driver, route):
    records = [
        route.build_invalid_record() if index % 4 == 1 else route.build_valid_record()
        for index in range(20)
    ]
    with driver.open_producer(route.build_options(acks=0)) as producer:
        producer.send(records)

    assert_only_invalid_records_were_dropped(route, records)


@parametrize_clients([catalog.KAFKAJS])
def test_kafkajs_serializer_works_against_the_served_directory(
    driver, kafka, topic, create_proxy, tmp_path
):
    subject_directory = tmp_path / "schemas" / f"{topic}-value"
    subject_directory.mkdir(parents=True)
    (subject_directory / "1.avsc").write_text(orders.SCHEMA)
    proxy = create_proxy(registry={"dir": str(subject_directory.parent)})
    address = proxy.config["registry"]["serve"] = f"{HOST}:{proxy.ports.allocate_ports()}"
    proxy.start()
    latest_version = json.loads(
        web.send_request(f"http://{address}/subjects/{subject_directory.name}/versions/latest").text
    )
    route = TopicRoute(
        kafka, topic, proxy.bootstrap, f"http://{address}", latest_version["id"], via_proxy=True
    )

    outcomes = driver.run_plan(
        ProducerPlan(
            route.build_options(), [[route.build_valid_record()], [route.build_invalid_record()]]
        )
    ).outcomes

    assert get_acknowledged_flags(outcomes) == [True, False]
    assert route.find_discrepancies(outcomes) == []
