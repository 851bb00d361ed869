"""Below the limits, ten times the input takes about ten times the CPU time and memory."""

import json

import pytest

from harness import orders
from support import schemas
from support.batches import add_length_prefix, build_batch, encode_zigzag
from support.resource_usage import MIB, ResourceUsage

pytestmark = pytest.mark.fake_registry

# Clients and brokers allow batches of about 1 MB by default.
BASE_SIZE_BYTES = 500_000
# The geometric mean of linear (10) and quadratic (100) growth.
MAX_SLOWDOWN = 32
MAX_MEMORY_PER_INPUT_BYTE = 12


def build_avro_records(size: int) -> list[bytes]:
    return [add_length_prefix(b"x" * 98)] * (size // 100)


def build_avro_map(size: int) -> list[bytes]:
    return [
        encode_zigzag(size // 20)
        + (add_length_prefix(b"k" * 9) + add_length_prefix(b"v" * 9)) * (size // 20)
        + b"\0"
    ]


def build_json_unique_items(size: int) -> list[bytes]:
    return [json.dumps([f"item-{index:041}" for index in range(size // 50)]).encode()]


def build_json_properties(size: int) -> list[bytes]:
    return [json.dumps({f"key-{index:039}": 1 for index in range(size // 50)}).encode()]


def build_protobuf_repeated(size: int) -> list[bytes]:
    return [b"\0" + (b"\x0a\x12" + b"x" * 18) * (size // 20)]


SCHEMA_BY_BUILDER = {
    build_avro_records: ("AVRO", schemas.build_record_schema("Note", text="string")),
    build_avro_map: ("AVRO", '{"type": "map", "values": "string"}'),
    build_json_unique_items: ("JSON", '{"uniqueItems": true, "items": {"type": "string"}}'),
    build_json_properties: ("JSON", '{"additionalProperties": {"type": "integer"}}'),
    build_protobuf_repeated: (
        "PROTOBUF",
        'syntax = "proto3"; message M { repeated string texts = 1; }',
    ),
}


@pytest.mark.parametrize("build_payloads", SCHEMA_BY_BUILDER)
def test_time_and_memory_grow_linearly(registry, proxy, open_raw_producer, topic, build_payloads):
    schema_type, schema = SCHEMA_BY_BUILDER[build_payloads]
    schema_id = registry.register_schema(f"{topic}-value", schema, schemaType=schema_type)
    producer = open_raw_producer(proxy)

    def measure_min_cpu_seconds(size: int) -> float:
        values = tuple(
            orders.add_confluent_prefix(schema_id, payload) for payload in build_payloads(size)
        )
        batch, cpu_times = build_batch(values), []
        for _ in range(2):
            initial_cpu_seconds = ResourceUsage.measure(proxy).cpu_seconds
            producer.send_batch(batch, values)
            assert producer.receive_result() == (0, "")
            cpu_times.append(ResourceUsage.measure(proxy).cpu_seconds - initial_cpu_seconds)
        return min(cpu_times)

    base_seconds, base_peak_mib = (
        measure_min_cpu_seconds(BASE_SIZE_BYTES),
        ResourceUsage.measure(proxy).peak_mib,
    )
    tenfold_seconds, growth_mib = (
        measure_min_cpu_seconds(10 * BASE_SIZE_BYTES),
        ResourceUsage.measure(proxy).peak_mib - base_peak_mib,
    )

    print(
        f"{base_seconds * 1000:.1f} ms,"
        f" then {tenfold_seconds * 1000:.1f} ms and {growth_mib:.0f} MiB more"
    )
    assert tenfold_seconds < MAX_SLOWDOWN * base_seconds
    assert growth_mib * MIB < MAX_MEMORY_PER_INPUT_BYTE * 10 * BASE_SIZE_BYTES
