"""What the proxy copies to a dead-letter topic, and that traffic never waits for it."""

import time

import pytest

from harness import orders
from harness.wait import wait_until
from support.commands import run_json_command
from support.dead_letters import (
    DEAD_LETTER_HEADERS,
    DEAD_LETTERS_METRIC,
    build_dead_letter_policy,
    wait_for_dead_letters,
)
from support.records import FullRecord, create_producer, read_committed_records, send_records


@pytest.mark.smoke
@pytest.mark.fake_registry
def test_a_rejected_batch_is_copied_whole(kafka, start_proxy, create_topic, registry):
    topic = create_topic(2)
    kafka.create_topic(dead_letter_topic := f"{topic}.dlq")
    schema_id = registry.register_schema(f"{topic}-value", orders.SCHEMA)
    proxy = start_proxy(policy=build_dead_letter_policy(topic))
    now_ms = int(time.time() * 1000)
    original_headers = (("trace", b"1"), ("trace", None), ("schemagate.topic", b"elsewhere"))
    batch = [
        FullRecord(
            orders.encode_valid_order(schema_id, 0), b"first", original_headers, now_ms - 2000, 1
        ),
        FullRecord(orders.encode_invalid_enum_order(schema_id, 1), None, (), now_ms - 1000, 1),
        FullRecord(None, b"", (), now_ms, 1),
    ]

    producer = create_producer(proxy.bootstrap, client_id="billing", compression_type="zstd")
    assert all(send_records(producer, topic, batch))

    wait_for_dead_letters(proxy, 3)
    dead_letters = read_committed_records(kafka, dead_letter_topic)
    assert [
        dead_letter._replace(headers=dead_letter.headers[:-7], partition=1)
        for dead_letter in dead_letters
    ] == batch
    reasons = ["batch_rejected", "bad_payload", "batch_rejected"]
    for dead_letter, reason in zip(dead_letters, reasons, strict=True):
        names, values = zip(*dead_letter.headers[-7:], strict=True)
        assert list(names) == DEAD_LETTER_HEADERS
        actual_reason, error, *other_values = ((value or b"").decode() for value in values)
        assert [actual_reason, *other_values] == [reason, topic, "1", "billing", "", "false"]
        assert error.startswith(f"{topic} value, record 1: Order.status")
    assert read_committed_records(kafka, topic) == []


def test_with_acks_0_only_the_invalid_records_are_copied(
    kafka, start_proxy, topic, dead_letter_topic, schema_id
):
    proxy = start_proxy(policy=build_dead_letter_policy(topic))
    values = [
        orders.encode_valid_order(schema_id, 0),
        orders.encode_plain_json_order(1),
        orders.encode_valid_order(schema_id, 2),
    ]

    producer = create_producer(proxy.bootstrap, acks=0)
    send_records(producer, topic, values)

    wait_for_dead_letters(proxy, 1)
    wait_until(lambda: kafka.read_values(topic), "the valid records")
    assert kafka.read_values(dead_letter_topic) == [values[1]]
    assert kafka.read_values(topic) == [values[0], values[2]]


@pytest.mark.parametrize("failure_mode", ["missing", "rejecting"])
def test_an_unusable_dead_letter_topic_is_counted_and_delays_nothing(
    kafka, start_proxy, topic, schema_id, failure_mode
):
    if failure_mode == "rejecting":
        kafka.create_topic(f"{topic}.dlq", config={"max.message.bytes": "100"})
    proxy = start_proxy(policy=build_dead_letter_policy(topic))
    producer = create_producer(proxy.bootstrap)
    valid_values = [orders.encode_valid_order(schema_id, number) for number in range(11)]
    assert send_records(producer, topic, valid_values[:1]) == [None]

    start_time = time.monotonic()
    for value in valid_values[1:]:
        assert all(send_records(producer, topic, [orders.encode_plain_json_order(0)]))
        assert send_records(producer, topic, [value]) == [None]
    # Waiting for one dead letter to a missing topic would take 2 s, and there are ten.
    assert time.monotonic() - start_time < 5

    wait_for_dead_letters(proxy, 10, "failed")
    assert proxy.fetch_metric(DEAD_LETTERS_METRIC, outcome="written") == 0
    proxy.wait_for_log(f"cannot write dead letters to {topic}.dlq")
    failed_findings = [
        finding
        for finding in run_json_command(proxy, "doctor", expected_exit_code=1)["findings"]
        if finding["status"] == "failed"
    ]
    assert (
        f"could not be written since the proxy started: 10 ({topic})"
        in failed_findings[0]["message"]
    )
    assert (f"{topic}.dlq" in failed_findings[-1]["message"]) == (failure_mode == "missing")
    assert kafka.read_values(topic) == valid_values
    assert (f"{topic}.dlq" in kafka.admin.list_topics(timeout=30).topics) == (
        failure_mode == "rejecting"
    )


def test_queued_dead_letters_are_written_on_shutdown(kafka, start_proxy, topic, dead_letter_topic):
    slow_client_settings = {"bootstrap": kafka.get_addresses(), "client": {"linger.ms": 3500}}
    proxy = start_proxy(kafka=slow_client_settings, policy=build_dead_letter_policy(topic))
    values = [orders.encode_plain_json_order(number) for number in range(50)]
    assert all(send_records(create_producer(proxy.bootstrap), topic, values))
    assert kafka.read_values(dead_letter_topic) == []

    assert proxy.stop() == 0

    assert kafka.read_values(dead_letter_topic) == values
