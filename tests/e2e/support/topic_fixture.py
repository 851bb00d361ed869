"""Sends to one topic through one proxy, and verifies the topic's contents at the end."""

from typing import NamedTuple, Self

from confluent_kafka import KafkaError

from clients.behaviour import INVALID_RECORD
from harness.client import SyncProducer
from harness.kafka import KafkaCluster
from harness.proxy import Proxy


class Message(NamedTuple):
    value: bytes
    headers: tuple[tuple[str, bytes], ...] = ()
    key: bytes | None = None

    def truncate_value(self) -> Self:
        return self._replace(value=self.value[:-1])

    def replace_bytes(self, old: bytes, new: bytes) -> Self:
        assert self.value.count(old) == 1
        return self._replace(value=self.value.replace(old, new))


class TopicFixture:
    """On exit from a `with` block, asserts that the topic holds exactly the accepted records."""

    def __init__(self, kafka: KafkaCluster, proxy: Proxy, topic: str):
        self._kafka, self._proxy, self._topic = kafka, proxy, topic
        self._expected_values = (
            kafka.read_values(topic) if any(kafka.fetch_end_offsets(topic).values()) else []
        )
        self._producer = SyncProducer(proxy.bootstrap, {"message.timeout.ms": 20_000}).producer
        # Otherwise librdkafka finds the topic's leader only on its once-a-second scan.
        self._producer.list_topics(topic, 20)

    def assert_accepted(self, *messages: Message) -> None:
        for message in messages:
            assert self._send_and_wait(message) is None
            self._expected_values.append(message.value)

    def assert_rejected(self, message: Message, reason: str, *log_fragments: str) -> None:
        """`log_fragments` must be on one log line. The proxy logs a repeated violation once."""
        initial_count = self._count_rejections(reason)
        error = self._send_and_wait(message)
        assert error is not None
        assert error.code() == INVALID_RECORD
        assert self._count_rejections(reason) == initial_count + 1
        if log_fragments:
            self._proxy.wait_for_log(self._topic, *log_fragments, timeout=5)

    def assert_held(self, message: Message, *log_fragments: str) -> None:
        """Asserts that `message` is pending when the proxy logs `log_fragments`, then drops it."""
        delivery_results = self._enqueue_message(message)
        self._proxy.wait_for_log(*log_fragments)
        self._producer.poll(0)
        assert delivery_results == []
        self._producer.purge()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type, *_) -> None:
        self._producer.purge()
        self._producer.close()
        if exception_type is None:
            assert self._kafka.read_values(self._topic) == self._expected_values

    def _send_and_wait(self, message: Message) -> KafkaError | None:
        delivery_results = self._enqueue_message(message)
        self._producer.flush()
        return delivery_results[0]

    def _enqueue_message(self, message: Message) -> list[KafkaError | None]:
        delivery_results: list[KafkaError | None] = []
        self._producer.produce(
            self._topic,
            message.value,
            message.key,
            headers=list(message.headers),
            on_delivery=lambda error, _: delivery_results.append(error),
        )
        return delivery_results

    def _count_rejections(self, reason: str) -> float:
        metric_name = "schemagate_batches_rejected_total"
        return self._proxy.fetch_metric(metric_name, topic=self._topic, reason=reason)
