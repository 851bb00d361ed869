"""Sends valid and invalid records with real clients, and verifies the broker's log afterwards."""

import itertools
import shutil
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from clients import ClientDriver, Producer, ProducerPlan, ProducerRecord, RecordOutcome, catalog
from clients.behaviour import INVALID_RECORD
from clients.topic_route import TopicRoute
from harness.client import SyncProducer
from harness.kafka import KafkaCluster
from harness.proxy import Proxy
from harness.wait import wait_until

from . import wire
from .relay import LoadBalancer

TOPIC_AUTHORIZATION_FAILED = 29

type RejectionReason = str


def try_send_record(
    proxy: Proxy, topic: str, value: bytes | None, key: bytes | None = None
) -> RejectionReason | None:
    """Sends one record. Returns None if it is acknowledged, or else its metric's `reason` label."""

    def count_rejections_by_reason() -> Counter[str]:
        metric_name = "schemagate_batches_rejected_total"
        return sum(
            (
                Counter({sample.labels["reason"]: sample.value})
                for sample in proxy.fetch_metrics()
                if sample.name == metric_name
            ),
            Counter(),
        )

    counts_before = count_rejections_by_reason()
    error = SyncProducer(proxy.bootstrap).send(topic, value, key)
    if error is None:
        return None
    assert error.code() == INVALID_RECORD
    [reason] = count_rejections_by_reason() - counts_before
    return reason


def send_valid_and_invalid(
    producer: Producer, route: TopicRoute, error_code: int = INVALID_RECORD
) -> list[RecordOutcome]:
    """Sends valid, invalid and valid records to each partition, and asserts their outcomes."""
    partitions = sorted(route.kafka.fetch_partition_metadata(route.topic))
    for build_record in (
        route.build_valid_record,
        route.build_invalid_record,
        route.build_valid_record,
    ):
        producer.send([build_record(partition) for partition in partitions])
        outcomes = producer.flush()
    for outcome in outcomes:
        if outcome.record.value in route.invalid_values:
            assert outcome.error, outcome
            assert outcome.error.code == error_code
        else:
            assert outcome.acknowledged, outcome.error
    return outcomes


def assert_schema_enforced(
    driver: ClientDriver, route: TopicRoute, error_code: int = INVALID_RECORD, **options
) -> None:
    """Asserts that `route` stores valid records and rejects invalid ones with `error_code`."""
    with driver.open_producer(route.build_options(**options)) as producer:
        outcomes = send_valid_and_invalid(producer, route, error_code)
    assert route.find_discrepancies(outcomes) == []


def assert_survives_restart(
    java_driver: ClientDriver,
    route: TopicRoute,
    proxy: Proxy,
    load_balancer: LoadBalancer,
    keep_state: bool,
    **settings,
) -> None:
    """Restarts the proxy under a producer that can no longer reach the bootstrap port."""
    options = route.build_options(
        idempotent=True, settings={"metadata.recovery.strategy": "none"} | settings
    )
    with java_driver.open_producer(options) as producer:
        send_valid_and_invalid(producer, route)
        with load_balancer.relays[0].drop_connections():
            proxy.kill()
            if not keep_state:
                shutil.rmtree(proxy.state_dir)
            proxy.start()
            outcomes = send_valid_and_invalid(producer, route)
    assert route.find_discrepancies(outcomes) == []


def assert_no_broker_address_leaked(
    load_balancer: LoadBalancer, kafka: KafkaCluster, *former_ports: int
) -> None:
    """Asserts that no response held a broker's address, which would bypass the proxy."""
    ports = {broker.ports["PLAINTEXT"] for broker in kafka.brokers.values()} | {*former_ports}
    responses = b"".join(connection.response_bytes for connection in load_balancer.connections)
    assert [port for port in ports if wire.encode_endpoint(port) in responses] == []


def send_in_separate_batches(
    driver: ClientDriver, route: TopicRoute, records, **options
) -> list[RecordOutcome]:
    """Sends every record in a batch of its own."""
    return driver.run_plan(
        ProducerPlan(route.build_options(**options), [[record] for record in records])
    ).outcomes


def make_partition_growth_predicate(
    kafka: KafkaCluster, topic: str, record_count: int = 1
) -> Callable[[], bool]:
    """Returns a predicate: whether every partition has grown by `record_count` since this call."""
    initial_offsets = wait_until(lambda: kafka.fetch_end_offsets(topic), f"the leaders of {topic}")

    def has_grown() -> bool:
        end_offsets = kafka.fetch_end_offsets(topic)
        return bool(end_offsets) and all(
            end_offsets[partition] >= initial_offset + record_count
            for partition, initial_offset in initial_offsets.items()
        )

    return has_grown


class BackgroundProducer:
    """An idempotent producer that sends in the background, with an occasional invalid record."""

    _MAX_ROUNDS = 10_000
    _ROUND_INTERVAL_S = 0.02
    _ROUNDS_PER_INVALID_RECORD = 25

    def __init__(self, driver: ClientDriver, route: TopicRoute, **options):
        self.route = route
        self._partitions = sorted(route.kafka.fetch_partition_metadata(route.topic))
        self._driver = driver
        self._options = route.build_options(
            idempotent=True, linger_ms=0, timeout_ms=90_000, **options
        )
        self._producer = Producer(driver, self._options)
        self._stop_event = threading.Event()
        self._executor = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._send_first_batches()
        self._send_future = self._executor.submit(self._send_rounds)
        return self

    def __exit__(self, *_) -> None:
        self._stop_event.set()
        self._executor.shutdown()
        self._send_future.result()
        self.outcomes = self._producer.flush()
        self._producer.close()

    def assert_running(self) -> None:
        assert not self._send_future.done(), self._send_future.result()

    def wait_for_progress(self) -> None:
        """Waits until an invalid record has been sent and every partition has grown."""
        kafka, topic = self.route.kafka, self.route.topic
        initial_invalid_count = len(self.route.invalid_values)
        wait_until(
            lambda: len(self.route.invalid_values) > initial_invalid_count,
            "an invalid record to be sent",
        )
        wait_until(
            make_partition_growth_predicate(kafka, topic, 21),
            f"every partition of {topic} to grow",
            timeout=90,
        )

    def assert_no_loss_or_duplicates(self) -> None:
        """A valid record may fail only in a batch with an invalid one, and is then not stored."""
        assert self.route.find_discrepancies(self.outcomes) == []
        unacknowledged = [outcome for outcome in self.outcomes if not outcome.acknowledged]
        assert self.route.invalid_values <= {outcome.record.value for outcome in unacknowledged}
        assert {outcome.error for outcome in unacknowledged if not was_rejected(outcome)} == set()
        stored_records = self.route.kafka.read_records(self.route.topic)
        assert len(stored_records) == len(self.outcomes) - len(unacknowledged)

    def _send_first_batches(self) -> None:
        # A broker accepts any first sequence number from a producer that it has no state for.
        self._producer.send(
            [self.route.build_valid_record(partition) for partition in self._partitions]
        )
        self._producer.flush()

    def _send_rounds(self) -> None:
        for round_number in range(1, self._MAX_ROUNDS):
            if self._stop_event.wait(self._ROUND_INTERVAL_S):
                return
            self._send_round(round_number)

    def _send_round(self, round_number: int) -> None:
        records = [
            self.route.build_valid_record(partition, padding=40)
            for partition in self._partitions * 3
        ]
        invalid_round_count, rounds_since_invalid = divmod(
            round_number, self._ROUNDS_PER_INVALID_RECORD
        )
        if rounds_since_invalid == 0:
            records.append(
                self.route.build_invalid_record(
                    self._partitions[invalid_round_count % len(self._partitions)]
                )
            )
        self._send_records(records)

    def _send_records(self, records: list[ProducerRecord]) -> None:
        if self._driver.client is not catalog.LIBRDKAFKA:
            self._producer.send(records)
            return
        # On any rejection librdkafka starts a new epoch, in which it duplicates batches whose
        # acknowledgement was lost, with or without the proxy. So no other request is in flight with
        # an invalid record.
        for is_invalid, group in itertools.groupby(
            records, lambda record: record.value in self.route.invalid_values
        ):
            if is_invalid:
                self._flush_producer()
            self._producer.send(list(group))
            if is_invalid:
                self._flush_producer()

    def _flush_producer(self) -> None:
        # `Producer.flush` would also fetch every outcome so far.
        assert self._driver.run_step({"step": "flush"}, self._options.timeout_ms / 1000) == {}


def was_rejected(outcome: RecordOutcome) -> bool:
    """Whether the record's batch was rejected.

    Java and librdkafka report other errors for the valid records of a rejected batch.
    """
    error = outcome.error
    return bool(error) and (
        error.code == INVALID_RECORD
        or "part of a batch" in error.text
        or error.name == "_INVALID_DIFFERENT_RECORD"
    )
