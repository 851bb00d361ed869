"""Writes and reads whole records, including their headers and timestamps."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from harness.kafka import KafkaCluster
from harness.wait import wait_until


class FullRecord(NamedTuple):
    value: bytes | None
    key: bytes | None = None
    headers: tuple[tuple[str, bytes | None], ...] = ()
    timestamp: int = 0
    """0 means the current time."""
    partition: int = 0


def create_producer(bootstrap: str, on_error=None, **settings: Any) -> Producer:
    """Keyword arguments are librdkafka settings, with _ for each dot."""
    defaults = {"bootstrap_servers": bootstrap, "linger_ms": 2000}
    dotted_settings = {
        name.replace("_", "."): value for name, value in (defaults | settings).items()
    }
    return Producer({**dotted_settings, "log_level": 0, "error_cb": on_error or (lambda _: None)})


def send_records(
    producer: Producer, topic: str, records: Iterable[FullRecord | bytes]
) -> list[KafkaError | None]:
    """Sends one batch per partition, if the records fit, and returns each record's error."""
    errors = []
    producer.list_topics(topic, 30)
    for record in records:
        value, key, headers, timestamp, partition = (
            record if isinstance(record, FullRecord) else FullRecord(record)
        )
        producer.produce(
            topic,
            value,
            key,
            partition,
            on_delivery=lambda error, _: errors.append(error),
            timestamp=timestamp,
            headers=list(headers),
        )
    assert producer.flush(60) == 0
    return errors


def write_to_broker(kafka: KafkaCluster, topic: str, records: Iterable[FullRecord | bytes]) -> None:
    """Writes directly to the broker, bypassing the proxy."""
    assert not any(send_records(create_producer(kafka.bootstrap), topic, records))


def read_committed_records(kafka: KafkaCluster, topic: str) -> list[FullRecord]:
    """Reads the committed records of `topic`, waiting for open transactions to end."""
    settings = {
        "bootstrap.servers": kafka.bootstrap,
        "group.id": "harness",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 5,
    }
    pending_end_offsets = wait_until(lambda: kafka.fetch_end_offsets(topic), f"the end of {topic}")
    consumer = Consumer(settings)
    records = []
    try:
        consumer.assign([TopicPartition(topic, partition, 0) for partition in pending_end_offsets])
        while pending_end_offsets:
            message = consumer.poll(30)
            assert message is not None, f"{topic} was not read to its end"
            if (error := message.error()) is None:
                headers, (_, timestamp) = tuple(message.headers() or ()), message.timestamp()
                value, key, partition = message.value(), message.key(), message.partition()
                records.append(FullRecord(value, key, headers, timestamp, partition))
                continue
            assert error.code() == KafkaError._PARTITION_EOF
            if message.offset() >= pending_end_offsets.get(message.partition(), 0):
                pending_end_offsets.pop(message.partition(), None)
    finally:
        consumer.close()
    return sorted(records, key=lambda record: record.partition)
