"""Ten thousand unknown ids or topics use bounded resources, and do not starve valid lookups."""

import time
from collections.abc import Iterator

import pytest

from harness import orders
from harness.wait import wait_until
from support import wire
from support.batches import build_batch
from support.resource_usage import OVERHEAD_MIB, ResourceUsage
from support.stalled_connections import StalledConnections

UNKNOWN_ID_COUNT = 10_000
MAX_LOOKUPS_PER_SECOND = 50
MAX_TOPICS_IN_METRICS = 10_000
MAX_LOG_LINES_PER_SECOND = 100


@pytest.fixture
def assert_bounded_resources(registry, proxy) -> Iterator[None]:
    """On teardown, asserts that registry calls, memory, disk use and the log stayed bounded."""
    start_time, usage_before = time.monotonic(), ResourceUsage.measure(proxy)
    yield
    call_count, line_count, usage_after = (
        len(registry.requests),
        len(proxy.find_log_lines()),
        ResourceUsage.measure(proxy),
    )
    elapsed_s, growth_mib = (
        time.monotonic() - start_time,
        usage_after.peak_mib - usage_before.peak_mib,
    )
    print(f"{call_count} calls, {line_count} lines and {growth_mib:.0f} MiB in {elapsed_s:.1f} s")
    assert call_count <= MAX_LOOKUPS_PER_SECOND * elapsed_s + 1
    assert line_count <= MAX_LOG_LINES_PER_SECOND * (elapsed_s + 10)
    assert growth_mib < OVERHEAD_MIB
    assert proxy.fetch_metric("schemagate_schemas_cached") <= 5
    assert len(list(proxy.state_dir.rglob("*"))) <= 10


pytestmark = [pytest.mark.fake_registry, pytest.mark.usefixtures("assert_bounded_resources")]


def build_unknown_id_values(numbers: range) -> list[bytes]:
    return [orders.add_confluent_prefix(1_000_000 + number, b"") for number in numbers]


def wait_for_held_requests(proxy, request_count: int) -> None:
    wait_until(
        lambda: proxy.fetch_metric("schemagate_requests_held") >= request_count,
        "lookups to queue up",
    )


def test_a_batch_of_unknown_ids_is_rejected_after_a_few_lookups(registry, proxy, open_raw_producer):
    producer = open_raw_producer(proxy)

    producer.send_values(*build_unknown_id_values(range(UNKNOWN_ID_COUNT)))

    producer.assert_rejection_received("is not in the registry")
    assert len(registry.requests) <= 50


@pytest.mark.parametrize("connection_count", [1, 100])
def test_unknown_ids_do_not_starve_a_valid_lookup(
    proxy, open_raw_producer, topic, schema_id, connection_count
):
    """With acks=0 the proxy must look up every id, to tell which records to keep."""
    values_by_connection = (
        build_unknown_id_values(range(index, UNKNOWN_ID_COUNT, connection_count))
        for index in range(connection_count)
    )

    with StalledConnections(proxy.port, connection_count) as stalled_connections:
        stalled_connections.send_until_blocked(
            wire.build_multi_topic_produce_request(
                {topic: [build_batch(values)]}, acks=0
            ).encode_frame()
            for values in values_by_connection
        )
        wait_for_held_requests(proxy, connection_count)
        open_raw_producer(proxy).assert_accepted(orders.encode_valid_order(schema_id, 1))


def test_unknown_topics_do_not_starve_a_valid_lookup(
    registry, proxy, open_raw_producer, topic, schema_id
):
    """Each topic name is a subject that must be looked up in the registry."""
    batches = [build_batch([orders.encode_valid_order(schema_id, 0)])]
    request = wire.build_multi_topic_produce_request(
        {f"orders.unknown{index}": batches for index in range(UNKNOWN_ID_COUNT)}
    )

    with StalledConnections(proxy.port, 1) as stalled_connections:
        stalled_connections.send_until_blocked([request.encode_frame()])
        wait_for_held_requests(proxy, 1)
        open_raw_producer(proxy).assert_accepted(
            orders.encode_valid_order(registry.register_new_version(topic), 1)
        )


def test_unknown_topics_leave_metrics_and_the_log_bounded(proxy, open_raw_producer, schema_id):
    producer, batches, topic_count = (
        open_raw_producer(proxy),
        [build_batch([b"{}"])],
        MAX_TOPICS_IN_METRICS + 2000,
    )

    for first_index in range(0, topic_count, 1000):
        names = (f"orders.unknown{index}" for index in range(first_index, first_index + 1000))
        assert producer.send_request(
            wire.build_multi_topic_produce_request(dict.fromkeys(names, batches))
        )

    topics = {sample.labels.get("topic") for sample in proxy.fetch_metrics()} - {None, "(other)"}
    assert len(topics) <= MAX_TOPICS_IN_METRICS
    producer.assert_accepted(orders.encode_valid_order(schema_id, 1))
