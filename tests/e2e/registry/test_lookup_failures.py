"""A registry failure never rejects a record, and never delays one whose schema is cached."""

import json
from contextlib import AbstractContextManager

import pytest

from harness import orders
from harness.wait import wait_until
from support import schemas
from support.fakes.confluent import REGISTRY_FAULTS, FakeConfluentRegistry
from support.fakes.server import HttpResponse

pytestmark = pytest.mark.fake_registry

SCHEMA_NOT_FOUND = HttpResponse({"error_code": 40403, "message": "Schema not found"}, 404)
VERSION_NOT_FOUND = HttpResponse({"error_code": 40402, "message": "Version not found"}, 404)


def wait_for_failed_lookup(proxy) -> None:
    metric_name = "schemagate_registry_calls_total"
    wait_until(
        lambda: proxy.fetch_metric(metric_name, outcome="error"), "a lookup to fail", timeout=20
    )


def register_with_reference(registry: FakeConfluentRegistry, topic: str) -> int:
    """The schema's records hold one int."""
    registry.register_schema("inner", schemas.build_record_schema("Inner", count="int"))
    references = [{"name": "Inner", "subject": "inner", "version": 1}]
    outer_schema = schemas.build_record_schema("Outer", inner="Inner")
    return registry.register_schema(f"{topic}-value", outer_schema, references=references)


def override_response_for_path(
    registry: FakeConfluentRegistry, path_segment: str, response: HttpResponse
) -> AbstractContextManager:
    """Sends `response` for every request whose path contains `path_segment`."""
    return registry.override_responses(
        lambda request, correct_response: (
            response if path_segment in request.path else correct_response
        )
    )


@pytest.mark.parametrize("fault", REGISTRY_FAULTS)
def test_a_fault_holds_a_new_schema_but_not_a_cached_one(
    registry, proxy, open_raw_producer, topic, schema_id, fault
):
    cached_producer, held_producer = open_raw_producer(proxy), open_raw_producer(proxy)
    cached_producer.assert_accepted(orders.encode_valid_order(schema_id, 0))

    with registry.inject_fault(fault):
        held_producer.send_values(
            orders.encode_valid_order(registry.register_new_version(topic), 1)
        )
        wait_until(lambda: proxy.fetch_metric("schemagate_requests_held"), "the request to be held")
        cached_producer.assert_accepted(orders.encode_valid_order(schema_id, 2))
        wait_for_failed_lookup(proxy)
        proxy.wait_for_log("the registry failed for schema")
        cached_producer.assert_accepted(orders.encode_valid_order(schema_id, 3))
        cached_producer.assert_rejected(
            orders.encode_invalid_enum_order(schema_id, 4), "enum index 7"
        )
        assert held_producer.is_response_pending

    assert held_producer.receive_result().error_code == 0


@pytest.mark.parametrize(
    ("path_segment", "response"),
    [
        ("inner", HttpResponse("", 500)),
        ("inner", VERSION_NOT_FOUND),
        ("versions", HttpResponse("<h1>Not Found</h1>", 404)),
    ],
    ids=["reference-fails", "reference-is-missing", "subjects-fail"],
)
def test_a_partly_failed_lookup_is_retried(
    registry, proxy, open_raw_producer, topic, path_segment, response
):
    schema_id = register_with_reference(registry, topic)
    producer = open_raw_producer(proxy)

    with override_response_for_path(registry, path_segment, response):
        producer.send_values(orders.add_confluent_prefix(schema_id, b"\x02"))
        wait_until(lambda: len(registry.requests) >= 6, "the proxy to retry")
        assert producer.is_response_pending

    assert producer.receive_result().error_code == 0
    producer.assert_rejected(orders.add_confluent_prefix(schema_id, b""), "count")


@pytest.mark.parametrize("missing_item", ["the-schema", "its-subject"])
def test_a_briefly_lagging_follower_is_queried_again(
    registry, proxy, open_raw_producer, schema_id, missing_item
):
    stale_responses = {f"/schemas/ids/{schema_id}": SCHEMA_NOT_FOUND}
    if missing_item == "its-subject":
        stale_responses = {f"/schemas/ids/{schema_id}/versions": HttpResponse([])}

    with registry.override_responses(
        lambda request, correct_response: stale_responses.pop(request.target, correct_response)
    ):
        open_raw_producer(proxy).assert_accepted(orders.encode_valid_order(schema_id, 1))
    assert stale_responses == {}


class TestPermanentlyLaggingFollower:
    @pytest.fixture
    def proxy(self, registry, start_proxy):
        with FakeConfluentRegistry() as follower:
            yield start_proxy(registry={"url": [follower.url, registry.url]})
            assert follower.requests

    def test_the_result_of_the_other_url_is_used(self, proxy, open_raw_producer, schema_id):
        producer = open_raw_producer(proxy)
        producer.assert_accepted(orders.encode_valid_order(schema_id, 1))
        producer.assert_rejected(
            orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 2), "is not in the registry"
        )

    def test_not_found_is_not_final_while_the_other_url_fails(
        self, registry, proxy, open_raw_producer, schema_id
    ):
        producer = open_raw_producer(proxy)
        with registry.inject_fault("503"):
            producer.send_values(orders.encode_valid_order(schema_id, 1))
            # By the third call the proxy has received the follower's "not found" result.
            wait_until(
                lambda: len(registry.requests) >= 3 or not producer.is_response_pending, "retries"
            )
        assert producer.receive_result() == (0, "")


@pytest.mark.smoke
def test_a_proxy_killed_during_an_outage_still_validates_with_cached_schemas(
    registry, proxy, open_raw_producer, topic
):
    subject = f"{topic}-value"
    json_id = registry.register_schema(subject, json.dumps({"type": "integer"}), schemaType="JSON")
    proto = 'syntax = "proto3"; message Count { int32 count = 1; }'
    protobuf_id = registry.register_schema(subject, proto, schemaType="PROTOBUF")
    value_pairs = [
        (orders.add_confluent_prefix(json_id, b"1"), orders.add_confluent_prefix(json_id, b"[]")),
        (
            orders.add_confluent_prefix(protobuf_id, b"\0\x08\x01"),
            orders.add_confluent_prefix(protobuf_id, b"\0\x08"),
        ),
        (
            orders.add_confluent_prefix(
                outer_id := register_with_reference(registry, topic), b"\x02"
            ),
            orders.add_confluent_prefix(outer_id, b""),
        ),
    ]
    for number in range(10):
        schema_id = registry.register_new_version(topic)
        value_pairs.append(
            (
                orders.encode_valid_order(schema_id, number),
                orders.encode_invalid_enum_order(schema_id, number),
            )
        )
    open_raw_producer(proxy).assert_accepted(*(valid_value for valid_value, _ in value_pairs))

    with registry.inject_fault("connection-refused"):
        proxy.kill()
        proxy.start()
        producer = open_raw_producer(proxy)
        for valid_value, invalid_value in value_pairs:
            producer.assert_rejected(
                invalid_value, f"(schema {orders.parse_schema_id(invalid_value)}, {subject} v"
            )
            producer.assert_accepted(valid_value)
        # A second connection triggers refreshes, whose failure must not evict the schemas.
        open_raw_producer(proxy).assert_accepted(*(valid_value for valid_value, _ in value_pairs))
        wait_for_failed_lookup(proxy)
        open_raw_producer(proxy).assert_accepted(*(valid_value for valid_value, _ in value_pairs))


def test_when_down_allow_is_counted_and_logged_and_ends_with_the_outage(
    registry, start_proxy, open_raw_producer, topic, schema_id
):
    proxy = start_proxy(registry={"url": registry.url, "when_down": "allow"})
    producer = open_raw_producer(proxy)
    producer.assert_accepted(orders.encode_valid_order(schema_id, 0))
    uncached_id = registry.register_new_version(topic)

    with registry.inject_fault("500"):
        producer.assert_accepted(orders.encode_invalid_enum_order(uncached_id, 1))
        producer.assert_rejected(orders.encode_invalid_enum_order(schema_id, 2), "enum index 7")
    unchecked_count = proxy.fetch_metric(
        "schemagate_batches_unchecked_total", topic=topic, cause="registry_down"
    )
    assert unchecked_count == 1
    proxy.wait_for_log(f"a batch for {topic} was forwarded without validation")

    wait_until(
        lambda: (
            producer.produce_values(orders.encode_invalid_enum_order(uncached_id, 3)).error_code
        ),
        "validation to resume",
        20,
    )


@pytest.mark.parametrize(
    ("schema_type", "schema"),
    [("AVRO", '{"type": "wibble"}'), ("JSON", '{"type": 7}'), ("PROTOBUF", "message {")],
    ids=["avro", "json", "protobuf"],
)
def test_a_schema_that_does_not_compile_is_reported_without_waiting(
    registry, proxy, open_raw_producer, topic, schema_type, schema
):
    schema_id = registry.register_schema(f"{topic}-value", schema, schemaType=schema_type)

    open_raw_producer(proxy).assert_rejected(
        orders.add_confluent_prefix(schema_id, b"\0"), "is registered, but cannot be compiled"
    )

    assert proxy.fetch_metric("schemagate_registry_calls_total", outcome="error") == 0
    proxy.wait_for_log(f"schema {schema_id}", "cannot be compiled")
