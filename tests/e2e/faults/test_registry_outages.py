"""Every client during a registry outage shorter than `hold`, and during a longer one.

All scenarios run concurrently in the background, starting with the module's first test.
"""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from clients import ClientDriver, RecordOutcome, catalog
from clients.topic_route import TopicRoute
from harness import orders
from harness.broker import LATEST_KAFKA_VERSION
from harness.kafka import KafkaCluster
from harness.proxy import Proxy
from harness.wait import wait_until
from support.fakes.confluent import FakeConfluentRegistry

pytestmark = pytest.mark.fake_registry

SHORT_OUTAGE_S, LONG_OUTAGE_S = 15, 45
ClientMode = tuple[catalog.ClientLibrary, bool]
CLIENT_MODES: list[ClientMode] = [
    (client, idempotent)
    for client in catalog.CURRENT_CLIENTS
    for idempotent in (False, True)
    if client.supports_idempotence or not idempotent
]
for_each_client_mode = pytest.mark.parametrize(
    "mode", CLIENT_MODES, ids=lambda mode: f"{mode[0]}-{'idempotent' if mode[1] else 'plain'}"
)


class OutageScenario:
    """Producers that each send a record a second, of a schema that the proxy cannot look up."""

    def __init__(
        self, kafka: KafkaCluster, registry: FakeConfluentRegistry, proxy: Proxy, duration_s: int
    ):
        self.proxy = proxy
        self._kafka = kafka
        self._registry = registry
        self._duration_s = duration_s
        self._barrier = threading.Barrier(len(CLIENT_MODES) + 1, timeout=120)
        self._outage_ended = threading.Event()
        self._results: dict[ClientMode, Future[tuple[TopicRoute, list[RecordOutcome]]]] = {}

    def start(self, executor: ThreadPoolExecutor) -> None:
        for index, mode in enumerate(CLIENT_MODES):
            topic = f"orders.outage{self._duration_s}-{index}"
            self._kafka.create_topic(topic)
            cached_id, uncached_id = (self._registry.register_new_version(topic) for _ in range(2))
            route = TopicRoute(
                self._kafka, topic, self.proxy.bootstrap, self._registry.url, cached_id, True
            )
            self._results[mode] = executor.submit(self._run_producer, mode, route, uncached_id)
        self._outage_future = executor.submit(self._run_outage)

    def find_discrepancies(self, mode: ClientMode) -> list[str]:
        self._outage_future.result()
        route, (*valid_outcomes, invalid_outcome) = self._results[mode].result()
        assert len(valid_outcomes) > 2
        assert [outcome for outcome in valid_outcomes if not outcome.acknowledged] == []
        assert invalid_outcome.error
        return route.find_discrepancies([*valid_outcomes, invalid_outcome])

    def _run_outage(self) -> None:
        try:
            self._barrier.wait()
            with self._registry.inject_fault("connection-refused"):
                self._barrier.wait()
                time.sleep(self._duration_s)
        finally:
            self._outage_ended.set()

    def _run_producer(
        self, mode: ClientMode, route: TopicRoute, uncached_id: int
    ) -> tuple[TopicRoute, list[RecordOutcome]]:
        client, idempotent = mode
        options = route.build_options(idempotent=idempotent, linger_ms=0, timeout_ms=90_000)
        with ClientDriver(client) as driver, driver.open_producer(options) as producer:

            def send_valid_record() -> None:
                # With a subject, KafkaJS would query the registry itself.
                producer.send([replace(route.build_valid_record(), subject=None)])

            send_valid_record()
            producer.flush()
            # Wait first until every producer is connected, then until the outage has begun.
            self._barrier.wait()
            self._barrier.wait()
            route.schema_id = uncached_id
            send_valid_record()
            while not self._outage_ended.wait(1):
                send_valid_record()
            producer.flush()
            producer.send([route.build_invalid_record()])
            return route, producer.flush()


@pytest.fixture(scope="module")
def outages(get_shared_cluster, tmp_path_factory) -> Iterator[dict[int, OutageScenario]]:
    kafka = get_shared_cluster(LATEST_KAFKA_VERSION)
    outages = {}
    with ExitStack() as exit_stack, ThreadPoolExecutor(2 * len(CLIENT_MODES) + 2) as executor:
        for duration_s in (LONG_OUTAGE_S, SHORT_OUTAGE_S):
            registry = exit_stack.enter_context(FakeConfluentRegistry())
            config = {
                "kafka": {"bootstrap": kafka.get_addresses()},
                "registry": {"url": registry.url},
                "policy": [{"topics": ["orders.*"]}],
            }
            proxy = exit_stack.enter_context(Proxy(tmp_path_factory.mktemp("proxy"), config))
            outages[duration_s] = OutageScenario(kafka, registry, proxy, duration_s)
            outages[duration_s].start(executor)
        yield outages


@pytest.mark.usefixtures("outages")
def test_a_running_proxy_applies_a_reassigned_schema_id(
    registry, proxy, open_raw_producer, schema_id
):
    """Waits 30 s for a refresh, so it runs while the outage scenarios do."""
    producer = open_raw_producer(proxy)
    producer.assert_accepted(orders.encode_valid_order(schema_id, 1))

    registry.reassign_id(schema_id, '"int"')

    int_value = orders.add_confluent_prefix(schema_id, b"\x02")
    wait_until(
        lambda: producer.produce_values(int_value).error_code == 0, "the new schema to apply", 90
    )
    producer.assert_rejected(orders.encode_valid_order(schema_id, 2), f"schema {schema_id}")


@for_each_client_mode
def test_a_15_second_outage_causes_no_loss_duplicates_or_reordering(outages, mode):
    assert outages[SHORT_OUTAGE_S].find_discrepancies(mode) == []
    assert outages[SHORT_OUTAGE_S].proxy.fetch_metric("schemagate_hold_timeouts_total") == 0


@for_each_client_mode
def test_a_45_second_outage_causes_no_loss_or_duplicates(outages, mode):
    discrepancies = outages[LONG_OUTAGE_S].find_discrepancies(mode)

    # After any closed connection, a client without sequence numbers may reorder. So does KafkaJS
    # with them, when the application does not await one `send` before the next.
    client, idempotent = mode
    keeps_order = idempotent and client is not catalog.KAFKAJS
    assert [
        discrepancy
        for discrepancy in discrepancies
        if keeps_order or "out of order" not in discrepancy
    ] == []
    assert outages[LONG_OUTAGE_S].proxy.fetch_metric("schemagate_hold_timeouts_total") > 0
