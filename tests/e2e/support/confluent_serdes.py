"""Confluent's Python serializers and deserializers, for any of the three formats."""

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.json_format import MessageToDict

from .formats import AVRO, PARCEL, PROTOBUF, SchemaFormat, get_message_class
from .topic_fixture import Message


class ConfluentSerdes:
    def __init__(self, registry_url: str, topic: str, serializer_settings: dict | None = None):
        self._client = SchemaRegistryClient({"url": registry_url})
        self._topic = topic
        self._serializer_settings = serializer_settings or {}

    def serialize_parcel(self, format_: SchemaFormat) -> Message:
        if format_ is PROTOBUF:
            return self.serialize_protobuf("shipping.Parcel", PARCEL)
        self.register_schema(format_.reference_name, format_.build_registration("address"))
        schema = Schema.from_dict(format_.build_registration("parcel"))
        if format_ is AVRO:
            return self.serialize_avro(schema, PARCEL)
        return self._serialize_message(
            JSONSerializer(schema, self._client, conf=self._serializer_settings), PARCEL
        )

    def serialize_avro(self, schema: Schema | str | None, datum: object) -> Message:
        return self._serialize_message(
            AvroSerializer(self._client, schema, conf=self._serializer_settings), datum
        )

    def serialize_protobuf(self, message_name: str, fields: dict) -> Message:
        """The serializer registers the file's imports itself."""
        message_class = get_message_class(message_name)
        return self._serialize_message(
            ProtobufSerializer(message_class, self._client, self._serializer_settings),
            message_class(**fields),
        )

    def register_schema(self, subject: str, registration: dict) -> int:
        return self._client.register_schema(subject, Schema.from_dict(registration))

    def deserialize(self, format_: SchemaFormat, message: Message) -> object:
        """Decodes by the schema that the registry has under the record's id."""
        context = SerializationContext(self._topic, MessageField.VALUE, list(message.headers))
        if format_ is PROTOBUF:
            deserializer = ProtobufDeserializer(
                get_message_class("shipping.Parcel"), {}, self._client
            )
            return MessageToDict(deserializer(message.value, context))
        if format_ is AVRO:
            return AvroDeserializer(self._client)(message.value, context)
        return JSONDeserializer(None, schema_registry_client=self._client)(message.value, context)

    def _serialize_message(self, serializer, datum: object) -> Message:
        headers: list[tuple[str, bytes]] = []
        value = serializer(datum, SerializationContext(self._topic, MessageField.VALUE, headers))
        return Message(value, tuple(headers))
