"""What an idempotent producer does when it retries at a broker that has just restarted.

A broker recognises a producer's last five batches, but its snapshot keeps only the last one. Each
case also runs without the proxy, which shows that the proxy does not cause the outcome.
"""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from clients import ClientDriver, Producer
from clients.driver import DriverError
from clients.interceptor import ProduceInterceptor
from clients.topic_route import TopicRoute
from harness.kafka import KafkaCluster
from harness.wait import wait_until

pytestmark = [
    pytest.mark.fake_registry,
    pytest.mark.parametrize("destination", ["proxy", "broker"]),
]


class ResponseDroppingInterceptor(ProduceInterceptor):
    """Drops every response while `drops_responses` is set."""

    drops_responses = False

    def _forward_response(self, frame: bytes, client: socket.socket) -> None:
        if not self.drops_responses:
            super()._forward_response(frame, client)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory) -> Iterator[KafkaCluster]:
    with KafkaCluster(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


@pytest.fixture
def write_and_restart_broker(
    kafka, registry, proxy, topic, schema_id, destination
) -> Iterator[Callable]:
    """Returns a function that writes three batches and restarts the broker before two are acked."""

    def write_and_restart_broker(driver: ClientDriver) -> tuple[Producer, list[bytes]]:
        via_proxy = destination == "proxy"
        interceptor = exit_stack.enter_context(
            ResponseDroppingInterceptor(proxy.bootstrap if via_proxy else kafka.bootstrap)
        )
        route = TopicRoute(kafka, topic, interceptor.bootstrap, registry.url, schema_id, via_proxy)
        options = route.build_options(idempotent=True, linger_ms=0, timeout_ms=60_000)
        producer = exit_stack.enter_context(driver.open_producer(options))
        records = [route.build_valid_record() for _ in range(3)]
        producer.send(records[:1])
        producer.flush()
        interceptor.drops_responses = True
        for count in (2, 3):
            producer.send([records[count - 1]])
            wait_until(
                lambda expected_offset=count: (
                    kafka.fetch_end_offsets(topic) == {0: expected_offset}
                ),
                "a batch to be written",
            )
        [broker] = kafka.brokers.values()
        broker.kill()
        interceptor.drops_responses = False
        broker.start()
        return producer, [record.value for record in records]

    with ExitStack() as exit_stack:
        yield write_and_restart_broker


def test_java_writes_the_unacknowledged_batches_again(
    kafka, topic, write_and_restart_broker, java_driver
):
    producer, values = write_and_restart_broker(java_driver)

    assert all(outcome.acknowledged for outcome in producer.flush())
    assert kafka.read_values(topic) == values + values[1:]


def test_librdkafka_fails_with_a_fatal_error(
    kafka, topic, write_and_restart_broker, librdkafka_driver
):
    producer, values = write_and_restart_broker(librdkafka_driver)

    with pytest.raises(DriverError, match="sequence desynchronization"):
        producer.flush()
    assert kafka.read_values(topic) == values
