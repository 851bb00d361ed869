"""Dead letters, reloads and schemas keep the proxy within `limits.memory` plus its overhead.

SCHEMAGATE_MEMORY_MIB=512 runs each load at the size for the default limit.
"""

import base64
import gzip
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import orders, web
from harness.proxy import Proxy
from harness.wait import wait_until
from support.batches import add_length_prefix, build_raw_batch, encode_raw_record, encode_zigzag
from support.dead_letters import DEAD_LETTERS_METRIC, build_dead_letter_policy
from support.resource_usage import OVERHEAD_MIB, ResourceUsage
from support.schema_directory import add_schema_file, get_served_registry_url

MEMORY_MIB = int(os.environ.get("SCHEMAGATE_MEMORY_MIB", "64"))
LIMITS = {"memory": f"{MEMORY_MIB}MiB"}

pytestmark = pytest.mark.fake_registry


def scale_count_to_memory_limit(default_limit_count: int) -> int:
    return default_limit_count * MEMORY_MIB // 512


def assert_peak_memory_within_limit(proxy: Proxy) -> None:
    usage = ResourceUsage.measure(proxy)
    print(f"peak {usage.peak_mib:.0f} MiB, now {usage.resident_mib:.0f} MiB")
    assert usage.peak_mib < MEMORY_MIB + OVERHEAD_MIB


def wait_for_resident_size(proxy: Proxy, max_mib: float) -> None:
    wait_until(
        lambda: ResourceUsage.measure(proxy).resident_mib < max_mib,
        f"resident memory to fall below {max_mib:.0f} MiB",
        10,
    )


@pytest.mark.parametrize(("header_count", "header_bytes"), [(1, 16 << 10), (1000, 0)])
def test_dead_letters_count_with_their_headers(
    kafka, start_proxy, open_raw_producer, topic, dead_letter_topic, header_count, header_bytes
):
    """Small requests make the proxy's producer slower than the client."""
    slow_client_settings = {"batch.num.messages": 20, "max.in.flight": 1}
    proxy = start_proxy(
        kafka={"bootstrap": kafka.get_addresses(), "client": slow_client_settings},
        policy=build_dead_letter_policy(topic),
        limits=LIMITS,
    )
    producer, idle_mib = open_raw_producer(proxy), ResourceUsage.measure(proxy).resident_mib
    header = add_length_prefix(b"h") + add_length_prefix(bytes(header_bytes))
    contents = add_length_prefix(b"{}") + encode_zigzag(header_count) + header * header_count
    records = b"".join(encode_raw_record(contents, index) for index in range(200))
    batch = build_raw_batch(gzip.compress(records), 200, "gzip")
    batch_count = scale_count_to_memory_limit(640 if header_bytes else 320)

    for _ in range(batch_count):
        producer.send_batch(batch)
        producer.assert_rejection_received("record 0")
    wait_until(
        lambda: proxy.fetch_metric(DEAD_LETTERS_METRIC) == 200 * batch_count,
        "an outcome for every dead letter",
        scale_count_to_memory_limit(480),
    )

    assert_peak_memory_within_limit(proxy)
    assert proxy.fetch_metric(DEAD_LETTERS_METRIC, outcome="failed") == 0
    assert proxy.fetch_metric(DEAD_LETTERS_METRIC, outcome="written") >= 100 * batch_count
    wait_for_resident_size(proxy, idle_mib + 40)


def test_reloading_unchanged_schema_files_does_not_grow_the_proxy(create_serving_proxy):
    proxy = create_serving_proxy(limits=LIMITS)
    fields = [{"name": f"field{index}", "type": ["null", "string"]} for index in range(20)]
    for index in range(scale_count_to_memory_limit(10_000)):
        schema = {"type": "record", "name": f"Record{index}", "fields": fields}
        add_schema_file(proxy, f"subject{index}/1.avsc", json.dumps(schema))
    proxy.start()
    initial_usage = ResourceUsage.measure(proxy)
    print(f"at the start {initial_usage.resident_mib:.0f} MiB")

    for _ in range(5):
        proxy.reload_config()

    wait_for_resident_size(proxy, initial_usage.resident_mib + 16)
    assert_peak_memory_within_limit(proxy)


def test_json_schemas_with_unicode_patterns_stay_within_the_bound(
    registry, start_proxy, open_raw_producer, topic
):
    proxy = start_proxy(limits=LIMITS)
    producer = open_raw_producer(proxy)
    properties = {
        f"name{index}": {"type": "string", "pattern": rf"^[\p{{L}} '-]{{1,{50 + index}}}$"}
        for index in range(10)
    }

    for index in range(30):
        schema = json.dumps({"title": f"Person{index}", "properties": properties})
        schema_id = registry.register_schema(f"{topic}-value", schema, schemaType="JSON")
        value = json.dumps(dict.fromkeys(properties, "Zoë")).encode()
        producer.assert_accepted(orders.add_confluent_prefix(schema_id, value))

    assert_peak_memory_within_limit(proxy)


def build_map_schema(map_count: int, name: str = "M") -> str:
    fields = (f"map<int32,M> m{index}={20_000 + index};" for index in range(map_count))
    return f'syntax="proto3"; message M {{{"".join(fields)}}} message {name}_ {{}}'


def test_the_cache_evicts_schemas_by_their_compiled_size(
    registry, start_proxy, open_raw_producer, topic
):
    """Each schema has 70 kB of text, and compiles to about 2 MiB."""
    proxy = start_proxy(limits=LIMITS)
    values = []

    for index in range(scale_count_to_memory_limit(480)):
        schema = build_map_schema(2500, f"Version{index}")
        schema_id = registry.register_schema(f"{topic}-value", schema, schemaType="PROTOBUF")
        values.append(orders.add_confluent_prefix(schema_id, b"\0"))
        with open_raw_producer(proxy) as producer:
            producer.assert_accepted(values[-1])

    open_raw_producer(proxy).assert_accepted(values[0])
    assert_peak_memory_within_limit(proxy)


def build_registry_document(schema_type: str, schema: str) -> dict[str, object]:
    return {"schemaType": schema_type, "schema": schema}


COSTLY_DOCUMENTS: dict[str, Callable[[], dict[str, object]]] = {
    "maps-over-the-limit": lambda: build_registry_document("PROTOBUF", build_map_schema(70_000)),
    "maps-at-the-limit": lambda: build_registry_document("PROTOBUF", build_map_schema(24_990)),
    "messages-at-the-limit": lambda: build_registry_document(
        "PROTOBUF", "".join(f"message M{index}{{}}" for index in range(99_990))
    ),
    "descriptor-of-empty-messages": lambda: build_registry_document(
        "PROTOBUF", base64.b64encode(b"\x22\0" * 3_000_000).decode()
    ),
    "option-paths": lambda: build_registry_document("PROTOBUF", f"option {'a.' * 50}a=1;" * 9000),
    "avro-values": lambda: build_registry_document("AVRO", f"[{'[0],' * 2_000_000}0]"),
    "json-subschemas": lambda: build_registry_document(
        "JSON", json.dumps({"properties": {str(index): {"not": {}} for index in range(124_000)}})
    ),
    "unknown-member": lambda: (
        build_registry_document("AVRO", '"long"') | {"other": [0] * 4_000_000}
    ),
}


@pytest.mark.parametrize("name", COSTLY_DOCUMENTS)
def test_compiling_a_submitted_schema_stays_within_the_bound(create_serving_proxy, name):
    proxy = create_serving_proxy(limits=LIMITS)
    add_schema_file(proxy, "subject/1.avsc", '"int"')
    proxy.start()
    idle_mib = ResourceUsage.measure(proxy).resident_mib
    url, document = f"{get_served_registry_url(proxy)}/subjects/subject", COSTLY_DOCUMENTS[name]()

    with ThreadPoolExecutor() as executor:
        responses = list(executor.map(web.send_request, [url] * 2, [document] * 2))

    assert [response.status for response in responses] == [404] * 2
    assert_peak_memory_within_limit(proxy)
    wait_for_resident_size(proxy, idle_mib + 16)
