"""Azure's Python encoders, configured for the fake registry."""

import time

from azure.core.credentials import AccessToken
from azure.schemaregistry import SchemaRegistryClient
from azure.schemaregistry.encoder.avroencoder import AvroEncoder
from azure.schemaregistry.encoder.jsonencoder import JsonSchemaEncoder

from .cloud import FakeCloud
from .topic_fixture import Message

_DRAFT_7 = "http://json-schema.org/draft-07/schema"


class AzureEncoders:
    def __init__(self, cloud: FakeCloud):
        self._issuer = cloud.token_issuer
        self._client = SchemaRegistryClient(
            cloud.azure.address, self, connection_verify=cloud.ca_file
        )

    def encode_avro(self, group: str, schema: str, datum: dict) -> Message:
        encoder = AvroEncoder(client=self._client, group_name=group, auto_register=True)
        return _to_kafka_message(encoder.encode(datum, schema=schema))

    def encode_json(self, group: str, name: str, schema: str, datum: dict) -> Message:
        schema_id = self._client.register_schema(group, name, schema, "Json").id
        encoder = JsonSchemaEncoder(client=self._client, validate=_DRAFT_7)
        return _to_kafka_message(encoder.encode(datum, schema_id=schema_id))

    def get_token(self, scope: str, **_) -> AccessToken:
        """Implements `TokenCredential`, so that the client searches for no other credential."""
        token = self._issuer.issue_token("producer", scope.removesuffix("/.default"))
        return AccessToken(token, int(time.time()) + self._issuer.token_lifetime_s)


def parse_schema_id(message: Message) -> bytes:
    return dict(message.headers)["content-type"].rpartition(b"+")[2]


def _to_kafka_message(encoded: dict) -> Message:
    return Message(encoded["content"], (("content-type", encoded["content_type"].encode()),))
