"""Input that is built to be costly gets a clear error, and affects only its batch or connection."""

import json
import struct
from collections.abc import Callable, Iterator

import pytest

from harness import orders
from support import compression_bombs, schemas, wire
from support.batches import (
    add_length_prefix,
    build_raw_batch,
    encode_raw_record,
    encode_record,
    encode_zigzag,
)
from support.raw_producer import RawProducer
from support.resource_usage import ResourceUsage
from support.wire import encode_varint

pytestmark = pytest.mark.fake_registry

MAX_INT32 = 2**31 - 1
# These limits are for a debug build, and allow for `limits.decompressed_batch`.
MAX_CPU_SECONDS = 10
MAX_GROWTH_MIB = 160
BOMB_BUILDERS = {
    "gzip": compression_bombs.build_gzip_bomb,
    "snappy": compression_bombs.build_snappy_bomb,
    "lz4": compression_bombs.build_lz4_bomb,
    "zstd": compression_bombs.build_zstd_bomb,
}


@pytest.fixture
def producer(proxy, open_raw_producer, schema_id) -> Iterator[RawProducer]:
    """On teardown, asserts bounded CPU time and memory, and that another connection still works."""
    other_producer = open_raw_producer(proxy)
    other_producer.assert_accepted(orders.encode_valid_order(schema_id, 1))
    usage_before = ResourceUsage.measure(proxy)
    yield open_raw_producer(proxy)
    other_producer.assert_accepted(orders.encode_valid_order(schema_id, 2))
    usage_after = ResourceUsage.measure(proxy)
    cpu_seconds, growth_mib = (
        usage_after.cpu_seconds - usage_before.cpu_seconds,
        usage_after.peak_mib - usage_before.peak_mib,
    )
    print(f"it cost {cpu_seconds:.3f} s and {growth_mib:.0f} MiB")
    assert cpu_seconds < MAX_CPU_SECONDS
    assert growth_mib < MAX_GROWTH_MIB


@pytest.fixture
def register_and_frame(registry, topic) -> Callable[[str, object, bytes], bytes]:
    """Returns a function that registers a schema and prefixes `payload` with its id."""

    def register_and_frame(schema_type: str, schema: object, payload: bytes) -> bytes:
        text = schema if isinstance(schema, str) else json.dumps(schema)
        return orders.add_confluent_prefix(
            registry.register_schema(f"{topic}-value", text, schemaType=schema_type), payload
        )

    return register_and_frame


def build_produce_frame(topics: bytes) -> bytes:
    return wire.Request(
        wire.PRODUCE_API_KEY, 12, b"\0" + struct.pack(">hi", -1, 1000) + topics
    ).encode_frame()


MALFORMED_FRAMES = {
    # Every partition's rejection would repeat the name.
    "long-topic-name": (
        wire.build_multi_topic_produce_request(
            {"orders." + "x" * 32_000: [b""] * 10_000}
        ).encode_frame(),
        "name",
    ),
    "2-GiB-frame": (MAX_INT32.to_bytes(4) + bytes(8), "raise limits.request"),
    "negative-frame": (b"\xff" * 4 + bytes(8), "raise limits.request"),
    "topic-count": (build_produce_frame(encode_varint(MAX_INT32)), "closing a connection"),
    "partition-count": (
        build_produce_frame(b"\x02\x02t" + encode_varint(MAX_INT32)),
        "closing a connection",
    ),
    "batch-length": (
        build_produce_frame(b"\x02\x02t\x02" + bytes(4) + encode_varint(MAX_INT32)),
        "closing a connection",
    ),
    "20001-partitions": (
        wire.build_multi_topic_produce_request({"t": [b""] * 20_001}).encode_frame(),
        "20,000 partitions",
    ),
}


@pytest.mark.parametrize("case", MALFORMED_FRAMES)
def test_a_malformed_frame_closes_only_its_connection(proxy, producer, case):
    frame, expected_log = MALFORMED_FRAMES[case]

    producer.send_bytes(frame)

    assert producer.receive_response() == b""
    proxy.wait_for_log(expected_log)


@pytest.mark.smoke
def test_a_batch_with_wrong_counts_or_lengths_is_rejected_alone(proxy, producer, topic, schema_id):
    value = orders.encode_valid_order(schema_id, 3)
    malformed_batches = [
        build_raw_batch(encode_record(value), record_count=MAX_INT32),
        build_raw_batch(encode_record(value) + encode_record(value, 1), record_count=1),
        build_raw_batch(encode_zigzag(MAX_INT32) + encode_record(value)[1:]),
        build_raw_batch(encode_raw_record(encode_zigzag(MAX_INT32) + value + encode_zigzag(0))),
        build_raw_batch(encode_raw_record(add_length_prefix(value) + encode_zigzag(MAX_INT32))),
        build_raw_batch(encode_record(value)) * 2,
    ]

    for batch in malformed_batches:
        producer.send_batch(batch)
        producer.assert_rejection_received(f"{topic} batch: ")

    assert proxy.fetch_metric("schemagate_batches_rejected_total", reason="bad_batch") == len(
        malformed_batches
    )
    producer.assert_accepted(value)


@pytest.mark.parametrize("codec", BOMB_BUILDERS)
@pytest.mark.smoke
def test_a_batch_that_decompresses_to_1_gib_is_rejected(proxy, producer, schema_id, codec):
    producer.send_batch(build_raw_batch(BOMB_BUILDERS[codec](), codec=codec))

    producer.assert_rejection_received("raise limits.decompressed_batch")
    assert proxy.fetch_metric("schemagate_batches_rejected_total", reason="over_limit") == 1
    producer.assert_accepted(orders.encode_valid_order(schema_id, 3))


def build_nested_protobuf(levels: int) -> bytes:
    message = b""
    for _ in range(levels):
        message = b"\x0a" + encode_varint(len(message)) + message
    return b"\0" + message


def build_exponential_avro_schema(levels: int) -> dict:
    """Returns a schema whose empty payload holds 2 ** `levels` records."""
    schema = {"type": "record", "name": "R0", "fields": []}
    for level in range(1, levels + 1):
        schema = json.loads(
            schemas.build_record_schema(f"R{level}", left=schema, right=f"R{level - 1}")
        )
    return schema


def build_exponential_json_schema(levels: int) -> dict:
    """Returns a schema with 2 ** `levels` paths to its last definition."""
    definitions = {
        f"d{level}": {"anyOf": [{"$ref": f"#/$defs/d{level + 1}"}] * 2} for level in range(levels)
    }
    return {"$ref": "#/$defs/d0", "$defs": definitions | {f"d{levels}": {"type": "string"}}}


NESTING_DEPTH = 100_000
NULL_ARRAY_SCHEMA = {"type": "array", "items": "null"}
BRANCHING_SCHEMA = {
    "type": "array",
    "anyOf": [{"items": {"$ref": "#"}, "minItems": min_items} for min_items in (0, 1)],
}
RECURSIVE_PROTO_SCHEMA = 'syntax = "proto3"; message Node { Node next = 1; }'
COMPILE_ERROR = "cannot be compiled"
COSTLY_INPUTS = {
    "avro-nesting": (
        "AVRO",
        schemas.build_record_schema("Node", next=["null", "Node"]),
        b"\x02" * NESTING_DEPTH + b"\0",
        "deep",
    ),
    "json-nesting": ("JSON", {}, b"[" * NESTING_DEPTH + b"]" * NESTING_DEPTH, "deep"),
    "protobuf-nesting": ("PROTOBUF", RECURSIVE_PROTO_SCHEMA, build_nested_protobuf(10_000), "deep"),
    "10^12-nulls": ("AVRO", NULL_ARRAY_SCHEMA, encode_zigzag(10**12) + b"\0", "items"),
    "10^12-nulls-in-parts": (
        "AVRO",
        {"type": "array", "items": NULL_ARRAY_SCHEMA},
        encode_zigzag(10**5) + (encode_zigzag(10**7) + b"\0") * 10**5 + b"\0",
        "items",
    ),
    "avro-string-length": ("AVRO", '"string"', encode_zigzag(10**12), "past the end"),
    "protobuf-field-length": (
        "PROTOBUF",
        RECURSIVE_PROTO_SCHEMA,
        b"\0\x0a" + encode_varint(MAX_INT32),
        "past the end",
    ),
    "avro-doubling-schema": ("AVRO", build_exponential_avro_schema(60), b"", "records"),
    "json-doubling-schema": ("JSON", build_exponential_json_schema(60), b"1", COMPILE_ERROR),
    "json-forking-payload": ("JSON", BRANCHING_SCHEMA, b"[" * 60 + b"1" + b"]" * 60, "no branch"),
    "json-endless-reference": ("JSON", {"$ref": "#"}, b"1", COMPILE_ERROR),
    "avro-deep-schema": (
        "AVRO",
        '{"type":"array","items":' * NESTING_DEPTH + '"int"' + "}" * NESTING_DEPTH,
        b"\0",
        COMPILE_ERROR,
    ),
    "json-deep-schema": (
        "JSON",
        '{"not":' * NESTING_DEPTH + "{}" + "}" * NESTING_DEPTH,
        b"1",
        COMPILE_ERROR,
    ),
    "protobuf-deep-schema": (
        "PROTOBUF",
        "message M {" * NESTING_DEPTH + "}" * NESTING_DEPTH,
        b"\0",
        COMPILE_ERROR,
    ),
    "9-MiB-schema": ("AVRO", {"type": "int", "doc": "x" * (9 << 20)}, b"\0", COMPILE_ERROR),
    "backtracking-pattern": (
        "JSON",
        {"pattern": "^(a+)+$"},
        b'"' + b"a" * NESTING_DEPTH + b'!"',
        "pattern",
    ),
    "huge-pattern": ("JSON", {"pattern": "((a{1000}){1000}){1000}"}, b'"a"', "pattern"),
}


@pytest.mark.parametrize("case", COSTLY_INPUTS)
def test_a_costly_schema_or_payload_is_rejected(producer, register_and_frame, schema_id, case):
    schema_type, schema, payload, expected_text = COSTLY_INPUTS[case]

    producer.assert_rejected(register_and_frame(schema_type, schema, payload), expected_text)
    producer.assert_accepted(orders.encode_valid_order(schema_id, 3))


class TestCostlyRules:
    @pytest.fixture
    def proxy(self, start_proxy, expr):
        rules = [{"name": "costly", "expr": f"!has(message.items) || {expr}"}]
        return start_proxy(policy=[{"topics": ["orders.*"], "value": {"rules": rules}}])

    @pytest.mark.parametrize(
        "expr",
        [
            "message.items.all(a, message.items.all(b, message.items.all(c, a + b + c >= 0)))",
            "message.items.map(a, message.text + message.text).size() > 0",
            "message.items.all(a, !message.text.matches('(x+x+)+y'))",
        ],
        ids=["cubic-loop", "large-copies", "pattern-in-a-loop"],
    )
    def test_a_long_running_rule_is_stopped(self, proxy, producer, register_and_frame):
        schema = schemas.build_record_schema(
            "Bag", items={"type": "array", "items": "int"}, text="string"
        )
        payload = encode_zigzag(5000) + bytes(5000) + b"\0" + add_length_prefix(b"x" * 200_000)

        producer.assert_rejected(register_and_frame("AVRO", schema, payload), "costly")
        assert proxy.fetch_metric("schemagate_batches_rejected_total", reason="over_limit") == 1
