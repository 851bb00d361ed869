"""Valid batches are stored unchanged and invalid ones never, on each Kafka version."""

import pytest
from confluent_kafka import KafkaError

from clients import ProducerPlan, ProducerRecord
from clients.behaviour import INVALID_RECORD
from harness import orders
from harness.batch import CODECS
from harness.client import ConfluentAvroSerde, SyncProducer
from support import schemas, wire
from support.traffic import send_in_separate_batches

pytestmark = pytest.mark.every_kafka


@pytest.fixture(params=["java", "librdkafka"])
def driver(request):
    return request.getfixturevalue(f"{request.param}_driver")


@pytest.fixture
def route(create_route, proxy):
    return create_route(proxy.bootstrap)


@pytest.fixture
def invalid_cases(registry, route) -> dict[str, tuple[bytes, str]]:
    """By case name, an invalid value and a fragment of its error message."""
    subject = f"refunds-for-{route.topic}-value"
    refund_schema = schemas.UniqueSchema("Refund")
    other_subject_id = registry.register_schema(subject, refund_schema.text)
    return {
        "plain JSON": (
            orders.encode_plain_json_order(1),
            "no schema id; this looks like plain JSON",
        ),
        "unknown id": (
            orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 2),
            str(orders.UNKNOWN_SCHEMA_ID),
        ),
        "another topic's id": (
            refund_schema.encode_value(other_subject_id),
            f"{route.topic}-value",
        ),
        "truncated": (orders.encode_truncated_order(route.schema_id, 3), "Order.note"),
        "invalid enum": (
            orders.encode_invalid_enum_order(route.schema_id, 4),
            "Order.status: enum index 7, but Status has 4 symbols"
            f" (schema {route.schema_id}, {route.topic}-value v1)",
        ),
    }


def test_valid_batches_are_stored_byte_for_byte_in_every_codec(
    driver, kafka, registry, create_proxy, load_balancer, create_route
):
    proxy = load_balancer.start_proxy(create_proxy())
    route = create_route(load_balancer.bootstrap)
    serde = ConfluentAvroSerde(registry.url)
    sent_orders = []
    for codec in CODECS:
        batch = [
            orders.build_order(len(sent_orders) + index, f"{codec} " * 100) for index in range(20)
        ]
        records = [
            ProducerRecord(route.topic, serde.serialize(route.topic, order)) for order in batch
        ]
        result = driver.run_plan(
            ProducerPlan(route.build_options(codec=codec, idempotent=True), [records])
        )
        assert [outcome.error for outcome in result.outcomes] == [None] * len(batch)
        sent_orders += batch

    stored_batches = kafka.read_stored_batches(route.topic)
    assert {batch.codec for batch in stored_batches} == set(CODECS)
    assert [batch.client_written_bytes for batch in stored_batches] == [
        batch.client_written_bytes
        for connection in load_balancer.connections
        for batch in wire.find_produced_batches(connection.request_bytes)
    ]
    assert proxy.fetch_metric("schemagate_records_checked_total", topic=route.topic) == len(
        sent_orders
    )
    assert [
        serde.deserialize(route.topic, value) for value in kafka.read_values(route.topic)
    ] == sent_orders


@pytest.mark.parametrize("codec", CODECS)
def test_java_gets_each_invalid_records_own_message(
    java_driver, kafka, route, invalid_cases, codec
):
    valid_record = route.build_valid_record()
    invalid_records = [ProducerRecord(route.topic, value) for value, _ in invalid_cases.values()]

    *rejected_outcomes, accepted_outcome = send_in_separate_batches(
        java_driver, route, [*invalid_records, valid_record], codec=codec
    )

    for outcome, (_, message) in zip(rejected_outcomes, invalid_cases.values(), strict=True):
        assert outcome.error.code == INVALID_RECORD
        assert f"{route.topic} value, record 0: " in outcome.error.text
        assert message in outcome.error.text
    assert accepted_outcome.acknowledged
    assert kafka.read_values(route.topic) == [valid_record.value]


def test_java_can_tell_which_records_of_a_batch_were_invalid(java_driver, kafka, route):
    json_record = ProducerRecord(route.topic, orders.encode_plain_json_order(0))
    batch = [
        route.build_valid_record(),
        route.build_invalid_record(),
        route.build_valid_record(),
        json_record,
    ]

    errors = [
        outcome.error
        for outcome in java_driver.run_plan(ProducerPlan(route.build_options(), [batch])).outcomes
    ]

    assert "record 1: Order.status: enum index 7" in errors[1].text
    assert "record 3: no schema id" in errors[3].text
    for valid_record_error in (errors[0], errors[2]):
        assert "part of a batch" in valid_record_error.text
    assert kafka.read_values(route.topic) == []


def test_other_clients_get_invalid_record_and_the_log_has_the_message(
    kafka, registry, proxy, route, invalid_cases
):
    producer = SyncProducer(proxy.bootstrap, {"client.id": "checkout"})
    reasons = ["no_schema_id", "unknown_schema", "wrong_subject", "bad_payload", "bad_payload"]

    for (value, message), reason in zip(invalid_cases.values(), reasons, strict=True):
        assert producer.send(route.topic, value).code() == KafkaError.INVALID_RECORD
        proxy.wait_for_log("WARN", message, "topic=", route.topic, "checkout", "reason=", reason)

    valid_value = ConfluentAvroSerde(registry.url).serialize(route.topic, orders.build_order(5))
    assert producer.send(route.topic, valid_value) is None
    assert "order-" not in proxy.log, "the log quotes a record"
    assert kafka.read_values(route.topic) == [valid_value]
