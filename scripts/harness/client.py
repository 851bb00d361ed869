"""A synchronous producer and an Avro serializer, both from confluent-kafka."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import orders


class SyncProducer:
    """Sends each record in its own batch, so that it is accepted or rejected on its own.

    `settings` are librdkafka configuration properties.
    """

    def __init__(self, bootstrap: str, settings: Mapping[str, Any] | None = None) -> None:
        defaults = {"bootstrap.servers": bootstrap, "message.timeout.ms": 60_000, "log_level": 0}
        self.producer = Producer({**defaults, **(settings or {})})

    def send(
        self, topic: str, value: bytes | None, key: bytes | None = None, partition: int = -1
    ) -> KafkaError | None:
        """Sends one record and returns the delivery error, or None if it was acknowledged."""
        errors: list[KafkaError | None] = []
        self.producer.produce(
            topic, value, key, partition, on_delivery=lambda error, _: errors.append(error)
        )
        self.producer.flush()
        return errors[0]


class ConfluentAvroSerde:
    """Confluent's Avro serializer and deserializer. `settings` configure the serializer."""

    def __init__(
        self,
        registry_url: str,
        schema: str = orders.SCHEMA,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        registry = SchemaRegistryClient({"url": registry_url})
        self._serializer = AvroSerializer(registry, schema, conf=dict(settings or {}))
        self._deserializer = AvroDeserializer(registry)

    def serialize(
        self, topic: str, datum: object, field: MessageField = MessageField.VALUE
    ) -> bytes:
        data = self._serializer(datum, SerializationContext(topic, field))
        assert isinstance(data, bytes)
        return data

    def deserialize(self, topic: str, value: bytes | None) -> object:
        return self._deserializer(value, SerializationContext(topic, MessageField.VALUE))
