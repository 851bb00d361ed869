"""One schema in each format: a parcel that references an address schema."""

import io
import json
import tempfile
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import fastavro
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from .topic_fixture import Message

SCHEMA_DIRECTORY = Path(__file__).parent / "schema_files"
ADDRESS = {"city": "Leeds"}
PARCEL = {"grams": 250, "to": ADDRESS}


@dataclass(frozen=True)
class SchemaFormat:
    name: str
    """As in Confluent's `schemaType`."""
    extension: str
    reference_name: str
    """The name by which the parcel references the address, which is also the address's subject."""
    corruption: tuple[bytes, bytes]
    """Old and new bytes: a replacement that makes only the city field invalid."""

    def read_schema(self, schema_name: str) -> str:
        return (SCHEMA_DIRECTORY / f"{schema_name}.{self.extension}").read_text()

    def build_registration(self, schema_name: str) -> dict:
        """Returns the body of a request that registers `schema_name`."""
        reference = {"name": self.reference_name, "subject": self.reference_name, "version": 1}
        references = [reference] if schema_name == "parcel" else []
        return {
            "schema": self.read_schema(schema_name),
            "schemaType": self.name,
            "references": references,
        }

    def corrupt_city_field(self, message: Message) -> Message:
        return message.replace_bytes(*self.corruption)


_NOT_UTF8 = (b"Leeds", b"Le\xff\xfes")
AVRO = SchemaFormat("AVRO", "avsc", "shipping.Address", _NOT_UTF8)
JSON = SchemaFormat("JSON", "json", "address.json", (b'"Leeds"', b"7"))
PROTOBUF = SchemaFormat("PROTOBUF", "proto", "common/address.proto", _NOT_UTF8)
FORMATS = (AVRO, JSON, PROTOBUF)


def get_format_test_id(parameter: object) -> str | None:
    """Returns the pytest id of a parameter."""
    return parameter.name.lower() if isinstance(parameter, SchemaFormat) else None


def encode_unframed_address(format_: SchemaFormat) -> bytes:
    if format_ is AVRO:
        return encode_avro(AVRO.read_schema("address"), ADDRESS)
    if format_ is JSON:
        return json.dumps(ADDRESS).encode()
    return get_message_class("shipping.Address")(**ADDRESS).SerializeToString()


def encode_avro(schema: str, datum: object) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, json.loads(schema), datum)
    return body.getvalue()


def get_message_class(name: str) -> type:
    return message_factory.GetMessageClass(_compile_descriptors().FindMessageTypeByName(name))


@cache
def _compile_descriptors() -> descriptor_pool.DescriptorPool:
    with tempfile.NamedTemporaryFile() as output_file:
        includes = [
            f"-I{SCHEMA_DIRECTORY}",
            f"-Icommon={SCHEMA_DIRECTORY}",
            f"-I{files('grpc_tools') / '_proto'}",
        ]
        options = ["--include_imports", f"--descriptor_set_out={output_file.name}"]
        assert protoc.main(["protoc", *includes, *options, "parcel.proto", "depot.proto"]) == 0
        descriptor_set = descriptor_pb2.FileDescriptorSet.FromString(output_file.read())
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_set.file:
        pool.Add(file)
    return pool
