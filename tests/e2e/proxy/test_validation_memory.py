"""The state of topics and the working memory of validation stay within the memory bound.

The loads and `limits.memory` are a quarter of their full size, unless FULL_SIZE_LOADS=1 is set.
"""

import json
import os
import time
from contextlib import ExitStack

import pytest

from clients.behaviour import INVALID_RECORD
from harness import orders
from support import wire
from support.batches import build_batch
from support.costly_loads import build_zstd_batch, encode_prefixed_json
from support.raw_producer import RawProducer
from support.resource_usage import OVERHEAD_MIB, ResourceUsage

pytestmark = pytest.mark.fake_registry

SCALE_DIVISOR = 1 if os.environ.get("FULL_SIZE_LOADS") == "1" else 4
MEMORY_MIB = 512 // SCALE_DIVISOR
LIMITS = {"memory": f"{MEMORY_MIB}MiB"}


def assert_memory_growth_within_limit(
    proxy, initial_usage: ResourceUsage, max_growth_mib: float
) -> None:
    """Other pools are empty in these tests, so `max_growth_mib` is the stricter condition."""
    peak_mib = ResourceUsage.measure(proxy).peak_mib
    print(f"resident memory rose from {initial_usage.resident_mib:.0f} to {peak_mib:.0f} MiB")
    assert peak_mib < MEMORY_MIB + OVERHEAD_MIB
    assert peak_mib - initial_usage.resident_mib < max_growth_mib


def test_idle_connections_that_wrote_to_many_topics(
    start_proxy, topic, schema_id, open_raw_producer
):
    """The other topics do not exist. The proxy validates their batches all the same."""
    connection_count = 926 // SCALE_DIVISOR
    policy = [{"topics": ["orders.*"], "value": {"subject": f"{topic}-value"}}]
    proxy = start_proxy(limits=LIMITS, policy=policy)
    value = orders.encode_valid_order(schema_id, 1)
    batches = {f"{topic}.absent-{index}": [build_batch([value])] for index in range(500)}
    frame = wire.build_multi_topic_produce_request(batches).encode_frame()
    open_raw_producer(proxy).assert_accepted(value)
    initial_usage = ResourceUsage.measure(proxy)
    with ExitStack() as exit_stack:
        for _ in range(connection_count):
            connection = exit_stack.enter_context(wire.KafkaConnection(proxy.port))
            connection.send_bytes(frame)
            assert connection.receive_response()
        validated_count = proxy.fetch_metric("schemagate_records_checked_total")
        assert validated_count == 1 + connection_count * len(batches)

        # Validation does not depend on free memory for topic states.
        producer = open_raw_producer(proxy)
        producer.assert_accepted(value)
        producer.assert_rejected(value[:-1], "record 0")
        assert_memory_growth_within_limit(proxy, initial_usage, MEMORY_MIB / 8 + 8)


@pytest.mark.parametrize(
    ("request_count", "item_count"),
    [(8, 3_500_000 // SCALE_DIVISOR), (32, 250_000 // SCALE_DIVISOR), (128, 20_000)],
)
def test_json_arrays_that_break_unique_items(
    request_count, item_count, registry, start_proxy, topic, kafka
):
    schema = json.dumps({"type": "array", "uniqueItems": True})
    schema_id = registry.register_schema(f"{topic}-value", schema, schemaType="JSON")
    proxy = start_proxy(limits=LIMITS)
    batch = build_zstd_batch([encode_prefixed_json(schema_id, [0] * item_count)])
    acknowledged_values: list[bytes] = []
    with ExitStack() as exit_stack:
        producers = [
            exit_stack.enter_context(RawProducer(proxy, topic, acknowledged_values))
            for _ in range(request_count)
        ]
        producers[0].assert_accepted(encode_prefixed_json(schema_id, [0, 1]))
        initial_usage = ResourceUsage.measure(proxy)
        for producer in producers:
            producer.send_batch(batch)
        deadline = time.monotonic() + 300
        for producer in producers:
            while producer.is_response_pending and time.monotonic() < deadline:
                time.sleep(0.05)
            error_code, error_message = producer.receive_result()
            assert error_code == INVALID_RECORD
            assert "two items are equal" in error_message
    assert_memory_growth_within_limit(proxy, initial_usage, MEMORY_MIB / 4 + 16)
    assert kafka.read_values(topic) == acknowledged_values
