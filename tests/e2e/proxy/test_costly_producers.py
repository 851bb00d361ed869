"""A producer whose batches take long to validate delays neither other producers nor /healthz.

Each bound is relative to the duration of a costly batch. `benches/relay` has the absolute figures.
"""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from clients.behaviour import INVALID_RECORD
from harness import orders
from support import costly_loads
from support.costly_loads import CostlyWorkload, build_zstd_batch, encode_prefixed_json
from support.raw_producer import RawProducer

pytestmark = pytest.mark.fake_registry

COSTLY_PRODUCER_COUNT = 4
LOADS = {
    "rule": costly_loads.build_rule_load(item_count=50, record_count=40),
    "rule-on-large-records": costly_loads.build_rule_load(item_count=130, record_count=6),
    "combinators": costly_loads.build_combinator_load(item_count=100, record_count=100),
    "combinators-in-one-record": costly_loads.build_combinator_load(20_000, record_count=1),
    "patterns": costly_loads.build_pattern_load(record_count=150),
    "rejections": costly_loads.build_rejection_load(record_count=15_000),
}


def measure_seconds(operation: Callable[[], object]) -> float:
    start_time = time.monotonic()
    operation()
    return time.monotonic() - start_time


class CostlyTopic:
    """A topic with the schema and the policy of `load`, behind a new proxy."""

    def __init__(self, load: CostlyWorkload, name: str, registry, start_proxy):
        self.load, self.name = load, name
        schema_id = registry.register_schema(
            f"{name}-value", json.dumps(load.schema), schemaType="JSON"
        )
        self.cheap_value = encode_prefixed_json(schema_id, load.cheap_payload)
        self.costly_value = encode_prefixed_json(schema_id, load.costly_payload)
        self.acknowledged_values: list[bytes] = []
        self.proxy = start_proxy(
            policy=[{"topics": [name], "value": load.value_settings}, {"topics": ["orders.*"]}]
        )
        with self.open_producer() as producer:
            producer.assert_accepted(self.cheap_value)

    def open_producer(self) -> RawProducer:
        return RawProducer(self.proxy, self.name, self.acknowledged_values)

    def produce_costly_batch(self, producer: RawProducer, record_count: int) -> float:
        """Returns the round-trip time in seconds."""
        values = (self.costly_value,) * record_count
        producer.send_batch(build_zstd_batch(values), values)
        start_time = time.monotonic()
        error_code, error_message = producer.receive_result()
        assert error_code == (0 if self.load.is_valid else INVALID_RECORD), error_message
        return time.monotonic() - start_time


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
def test_costly_batches_delay_no_other_client(
    load, kafka, registry, start_proxy, create_topic, schema_id, open_raw_producer
):
    costly_topic = CostlyTopic(load, create_topic(), registry, start_proxy)
    quiet_producer = open_raw_producer(costly_topic.proxy)
    quiet_value = orders.encode_valid_order(schema_id, 1)
    quiet_producer.assert_accepted(quiet_value)

    def run_costly_producer(_: int) -> float:
        """The first batch of the connection is costly, and so is one that follows a cheap batch."""
        with costly_topic.open_producer() as producer:
            first_seconds = costly_topic.produce_costly_batch(producer, load.record_count)
            producer.assert_accepted(costly_topic.cheap_value)
            second_seconds = costly_topic.produce_costly_batch(producer, load.record_count)
        return (first_seconds + second_seconds) / 2

    def check_health() -> None:
        with urlopen(f"{costly_topic.proxy.admin_url}/healthz") as response:
            assert response.read() == b"ok\n"

    produce_seconds, health_seconds = [], []
    with ThreadPoolExecutor(COSTLY_PRODUCER_COUNT) as executor:
        futures = [executor.submit(run_costly_producer, i) for i in range(COSTLY_PRODUCER_COUNT)]
        while not all(future.done() for future in futures):
            produce_seconds.append(
                measure_seconds(lambda: quiet_producer.assert_accepted(quiet_value))
            )
            health_seconds.append(measure_seconds(check_health))
            time.sleep(0.02)
    costly_seconds = max(future.result() for future in futures)
    print(
        f"a costly batch took {costly_seconds:.3f} s, a quiet one at most "
        f"{max(produce_seconds):.3f} s, and /healthz at most {max(health_seconds):.3f} s"
    )
    assert max(produce_seconds) < costly_seconds / 4
    assert max(health_seconds) < costly_seconds / 4
    stored_values = kafka.read_values(costly_topic.name)
    assert sorted(stored_values) == sorted(costly_topic.acknowledged_values)


@pytest.mark.parametrize("load_name", ["rule", "combinators"])
def test_moderately_costly_batch_does_not_wait_for_whole_costly_batches(
    load_name, registry, start_proxy, topic
):
    load = LOADS[load_name]
    costly_topic = CostlyTopic(load, topic, registry, start_proxy)

    def produce_batch(record_count: int) -> float:
        with costly_topic.open_producer() as producer:
            return costly_topic.produce_costly_batch(producer, record_count)

    with ThreadPoolExecutor(COSTLY_PRODUCER_COUNT) as executor:
        futures = [
            executor.submit(produce_batch, 2 * load.record_count)
            for _ in range(COSTLY_PRODUCER_COUNT)
        ]
        moderate_seconds = []
        while not any(future.done() for future in futures):
            moderate_seconds.append(produce_batch(load.record_count // 20))
    costly_seconds = max(future.result() for future in futures)
    print(f"costly: {costly_seconds:.3f} s; moderate: at most {max(moderate_seconds):.3f} s")
    assert max(moderate_seconds) < costly_seconds / 4
