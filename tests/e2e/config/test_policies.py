"""What each policy setting accepts, tested with confluent-kafka's producer and serializer."""

import json
import re

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.schema_registry import (
    record_subject_name_strategy,
    topic_record_subject_name_strategy,
    topic_subject_name_strategy,
)
from confluent_kafka.serialization import MessageField

from harness import orders
from harness.client import ConfluentAvroSerde, SyncProducer
from harness.wait import wait_until
from support import schemas
from support.traffic import try_send_record

STRATEGIES = {
    "topic": topic_subject_name_strategy,
    "record": record_subject_name_strategy,
    "topic-record": topic_record_subject_name_strategy,
}


@pytest.fixture
def start_with_policy(start_proxy):
    """Returns a function that starts a proxy with one policy, for `orders.*`, and `settings`."""
    return lambda **settings: start_proxy(policy=[{"topics": ["orders.*"], **settings}])


@pytest.mark.every_kafka
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_accepts_only_the_subjects_that_its_serializer_uses(
    kafka, registry, start_with_policy, topic, strategy
):
    proxy = start_with_policy(value={"strategy": strategy})
    values = {}
    for name, name_strategy in STRATEGIES.items():
        schema = schemas.UniqueSchema()
        serde = ConfluentAvroSerde(
            registry.url, schema.text, {"subject.name.strategy": name_strategy}
        )
        values[name] = serde.serialize(topic, schema.datum)

    reasons = {name: try_send_record(proxy, topic, value) for name, value in values.items()}

    assert reasons == dict.fromkeys(STRATEGIES, "wrong_subject") | {strategy: None}
    assert kafka.read_values(topic) == [values[strategy]]


def test_a_subject_template_replaces_the_strategy(
    kafka, registry, start_with_policy, topic, schema_id
):
    proxy = start_with_policy(value={"subject": ["contracts.{name}", "shared-*"]})
    named_schema, shared_schema, misnamed_schema = (schemas.UniqueSchema() for _ in range(3))
    valid_values = [
        named_schema.encode_value(
            registry.register_schema(f"contracts.{named_schema.name}", named_schema.text)
        ),
        shared_schema.encode_value(registry.register_schema(f"shared-{topic}", shared_schema.text)),
    ]
    invalid_value = misnamed_schema.encode_value(
        registry.register_schema(f"contracts.{topic}", misnamed_schema.text)
    )

    assert [try_send_record(proxy, topic, value) for value in valid_values] == [
        None,
        None,
    ]
    assert try_send_record(proxy, topic, invalid_value) == "wrong_subject"
    assert try_send_record(proxy, topic, orders.encode_valid_order(schema_id, 1)) == "wrong_subject"
    assert kafka.read_values(topic) == valid_values


@pytest.mark.every_kafka
def test_keys_are_validated_against_the_key_subject(
    kafka, registry, start_with_policy, topic, schema_id
):
    proxy = start_with_policy(key={"check": "payload"})
    schema = schemas.UniqueSchema("Key")
    key = ConfluentAvroSerde(registry.url, schema.text).serialize(
        topic, schema.datum, MessageField.KEY
    )
    value = orders.encode_valid_order(schema_id, 1)

    assert try_send_record(proxy, topic, value, key=b"customer-7") == "no_schema_id"
    assert try_send_record(proxy, topic, value, key=key[:-1]) == "bad_payload"
    assert try_send_record(proxy, topic, value, key=value) == "wrong_subject"
    assert try_send_record(proxy, topic, value, key=key) is None
    proxy.wait_for_log(f"{topic} key, record 0: ")
    assert [(record.key, record.value) for record in kafka.read_records(topic)] == [(key, value)]


def test_by_default_any_key_and_a_tombstone_pass(kafka, proxy, topic, schema_id):
    value = orders.encode_valid_order(schema_id, 1)

    assert try_send_record(proxy, topic, value, key=b"customer-7") is None
    assert try_send_record(proxy, topic, None, key=b"customer-7") is None
    assert try_send_record(proxy, topic, b"", key=b"customer-7") == "no_schema_id"
    assert kafka.read_values(topic) == [value, None]


def test_null_false_rejects_tombstones(kafka, start_with_policy, topic):
    proxy = start_with_policy(value={"null": False})

    assert try_send_record(proxy, topic, None, key=b"customer-7") == "null_not_allowed"
    assert kafka.read_values(topic) == []


def test_null_false_requires_a_key_without_a_schema(kafka, start_with_policy, topic, schema_id):
    proxy = start_with_policy(key={"check": "off", "null": False})
    value = orders.encode_valid_order(schema_id, 1)

    assert try_send_record(proxy, topic, value) == "null_not_allowed"
    assert try_send_record(proxy, topic, value, key=b"customer-7") is None
    assert [record.key for record in kafka.read_records(topic)] == [b"customer-7"]


def test_check_id_does_not_read_the_payload(kafka, start_with_policy, topic, schema_id):
    proxy = start_with_policy(value={"check": "id"})
    invalid_value = orders.encode_invalid_enum_order(schema_id, 1)

    assert try_send_record(proxy, topic, invalid_value) is None
    assert (
        try_send_record(proxy, topic, orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 2))
        == "unknown_schema"
    )
    assert kafka.read_values(topic) == [invalid_value]


def test_duplicate_keys_pass_only_where_allowed(proxy, start_with_policy, registry, topic):
    schema = json.dumps({"properties": {"n": {"type": "integer"}}})
    schema_id = registry.register_schema(f"{topic}-value", schema, schema_type="JSON")
    prefix = orders.add_confluent_prefix(schema_id, b"")
    rules = [{"name": "positive", "expr": "message.n > 0"}]
    lenient_proxy = start_with_policy(value={"allow": ["duplicate-keys"], "rules": rules})

    assert try_send_record(proxy, topic, prefix + b'{"n":1,"n":1}') == "bad_payload"
    assert try_send_record(lenient_proxy, topic, prefix + b'{"n":1,"n":"x"}') == "bad_payload"
    assert try_send_record(lenient_proxy, topic, prefix + b'{"n":1,"n":0}') == "rule_failed"
    assert try_send_record(lenient_proxy, topic, prefix + b'{"n":"x","n":1}') is None


def test_trailing_bytes_pass_only_where_allowed(kafka, proxy, start_with_policy, topic, schema_id):
    lenient_proxy = start_with_policy(value={"allow": ["trailing-bytes"]})
    padded_value = orders.encode_valid_order(schema_id, 1) + b"\0"

    assert try_send_record(proxy, topic, padded_value) == "bad_payload"
    assert (
        try_send_record(lenient_proxy, topic, orders.encode_invalid_enum_order(schema_id, 2))
        == "bad_payload"
    )
    assert try_send_record(lenient_proxy, topic, padded_value) is None
    assert kafka.read_values(topic) == [padded_value]


def test_a_union_of_referenced_schemas_is_validated_inside_the_references(
    kafka, registry, proxy, topic
):
    schema = schemas.UniqueSchema()
    referenced_schemas = {"com.example.orders.Order": orders.SCHEMA, schema.full_name: schema.text}
    references = []
    for name, text in referenced_schemas.items():
        registry.register_schema(f"{topic}.parts.{name}", text)
        references.append({"name": name, "subject": f"{topic}.parts.{name}", "version": 1})
    union_id = registry.register_schema(
        f"{topic}-value", json.dumps(list(referenced_schemas)), references
    )

    def wrap_in_union(branch: int, value: bytes) -> bytes:
        return orders.add_confluent_prefix(union_id, bytes([branch * 2]) + value[5:])

    valid_values = [
        wrap_in_union(0, orders.encode_valid_order(0, 1)),
        wrap_in_union(1, schema.encode_value(0)),
    ]
    assert [try_send_record(proxy, topic, value) for value in valid_values] == [
        None,
        None,
    ]
    assert (
        try_send_record(proxy, topic, wrap_in_union(0, orders.encode_invalid_enum_order(0, 2)))
        == "bad_payload"
    )
    assert try_send_record(proxy, topic, wrap_in_union(2, schema.encode_value(0))) == "bad_payload"
    assert kafka.read_values(topic) == valid_values


def test_only_topics_under_an_enforcing_policy_are_validated(kafka, start_proxy, topic):
    topic_by_case = {
        "enforced": f"{topic}.eu",
        "switched off by exact name": f"{topic}.legacy",
        "excepted by default": f"{topic}.store-changelog",
        "unmatched": f"other-{topic}",
    }
    for name in topic_by_case.values():
        kafka.create_topic(name)
    proxy = start_proxy(
        policy=[{"topics": ["orders.*"]}, {"topics": [f"{topic}.legacy"], "mode": "off"}]
    )
    value = orders.encode_plain_json_order(1)

    reasons = {case: try_send_record(proxy, name, value) for case, name in topic_by_case.items()}

    assert reasons == dict.fromkeys(topic_by_case) | {"enforced": "no_schema_id"}
    stored_values = {case: kafka.read_values(name) for case, name in topic_by_case.items()}
    assert stored_values == {case: [value] for case in topic_by_case} | {"enforced": []}


@pytest.mark.every_kafka
def test_audit_mode_stores_invalid_records_and_reports_them(
    kafka, start_with_policy, topic, schema_id
):
    proxy = start_with_policy(mode="audit")
    producer = SyncProducer(proxy.bootstrap)
    values = [
        orders.encode_invalid_enum_order(schema_id, 1),
        orders.encode_valid_order(schema_id, 2),
        orders.encode_plain_json_order(3),
    ]

    assert [producer.send(topic, value) for value in values] == [None] * 3

    def count_invalid_records(**labels) -> float:
        return proxy.fetch_metric(
            "schemagate_records_invalid_total", topic=topic, mode="audit", **labels
        )

    wait_until(lambda: count_invalid_records() == 2, "both invalid records to be counted")
    assert (
        count_invalid_records(reason="bad_payload"),
        count_invalid_records(reason="no_schema_id"),
    ) == (1, 1)
    assert proxy.fetch_metric("schemagate_batches_rejected_total") == 0
    proxy.wait_for_log("Order.status: enum index 7")
    assert kafka.read_values(topic) == values


@pytest.mark.every_kafka
def test_metrics_count_records_and_batches(kafka, proxy, topic, schema_id):
    producer = SyncProducer(proxy.bootstrap, {"linger.ms": 20_000}).producer
    # With the partition known, the records of one flush form one batch.
    producer.list_topics(topic)
    valid_values = [orders.encode_valid_order(schema_id, number) for number in range(3)]
    mixed_values = [
        valid_values[0],
        orders.encode_invalid_enum_order(schema_id, 3),
        orders.encode_plain_json_order(4),
        orders.encode_plain_json_order(5),
    ]
    for batch in (valid_values, mixed_values):
        for value in batch:
            producer.produce(topic, value)
        producer.flush()

    def fetch_counter(name: str, **labels) -> float:
        return proxy.fetch_metric(f"schemagate_{name}_total", topic=topic, **labels)

    assert fetch_counter("records_checked") == 7
    assert fetch_counter("records_invalid", mode="enforce", reason="bad_payload") == 1
    assert fetch_counter("records_invalid", mode="enforce", reason="no_schema_id") == 2
    assert (
        fetch_counter("batches_rejected")
        == fetch_counter("batches_rejected", reason="bad_payload")
        == 1
    )
    assert fetch_counter("batches_unchecked") == 0
    assert kafka.read_values(topic) == valid_values


def test_a_repeated_violation_is_counted_each_time_but_not_logged_each_time(
    kafka, proxy, topic, schema_id
):
    producer = SyncProducer(proxy.bootstrap, {"linger.ms": 0})
    for number in range(100):
        error = producer.send(topic, orders.encode_invalid_enum_order(schema_id, number))
        assert error.code() == KafkaError.INVALID_RECORD

    assert proxy.fetch_metric("schemagate_records_invalid_total", topic=topic) == 100
    assert 1 <= len(proxy.find_log_lines("enum index 7")) <= 10

    def count_logged_violations() -> int:
        matches = [
            re.search(r"repeats=(\d+)", line) for line in proxy.find_log_lines("enum index 7")
        ]
        return sum(int(match[1]) if match else 1 for match in matches)

    wait_until(lambda: count_logged_violations() == 100, "the repeats to be logged")
    assert producer.send(topic, orders.encode_invalid_enum_order(schema_id, 100)) is not None
    assert proxy.stop() == 0
    assert count_logged_violations() == 101
    assert kafka.read_values(topic) == []
