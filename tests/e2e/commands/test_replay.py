"""`replay` writes each valid dead letter once, and leaves the others replayable."""

import time

import pytest

from harness import orders
from support.commands import get_nonzero_counts, run_json_command, start_command
from support.dead_letters import build_dead_letter, build_dead_letter_policy, wait_for_dead_letters
from support.records import (
    FullRecord,
    create_producer,
    read_committed_records,
    send_records,
    write_to_broker,
)


@pytest.fixture
def stopped_proxy(create_proxy, topic):
    """A configuration whose proxy is not running."""
    return create_proxy(policy=build_dead_letter_policy(topic))


def read_committed_values(kafka, topic) -> list[bytes | None]:
    return [record.value for record in read_committed_records(kafka, topic)]


def test_a_record_returns_to_its_partition_as_it_was_sent(
    kafka, create_proxy, create_topic, registry
):
    topic = create_topic(3)
    kafka.create_topic(dead_letter_topic := f"{topic}.dlq")
    schema_id = registry.register_schema(f"{topic}-value", orders.SCHEMA)
    proxy = create_proxy(policy=build_dead_letter_policy(topic))
    # The record's own headers imitate a dead letter for another topic, and a receipt.
    original_headers = (
        *build_dead_letter(FullRecord(b""), "elsewhere").headers,
        ("schemagate.receipt", b"1"),
    )
    record = FullRecord(
        orders.encode_valid_order(schema_id, 0),
        b"key",
        original_headers,
        int(time.time() * 1000) - 5000,
        2,
    )
    write_to_broker(kafka, dead_letter_topic, [build_dead_letter(record, topic)])

    report = run_json_command(proxy, "replay", dead_letter_topic, "--dry-run")
    assert get_nonzero_counts(report) == {"written": 1}
    assert kafka.fetch_end_offsets(dead_letter_topic) == {0: 1}
    assert read_committed_records(kafka, topic) == []

    report = run_json_command(proxy, "replay", dead_letter_topic)
    assert get_nonzero_counts(report) == {"written": 1}
    # Another machine has no state, and there are no consumer offsets that could expire.
    report = run_json_command(
        create_proxy(policy=build_dead_letter_policy(topic)), "replay", dead_letter_topic
    )
    assert get_nonzero_counts(report) == {"already_written": 1}
    groups = kafka.admin.list_consumer_groups().result().valid
    assert [group for group in groups if "schemagate" in group.group_id] == []
    assert read_committed_records(kafka, topic) == [record]


def test_skipped_dead_letters_are_counted_and_written_with_include_flags(
    kafka, start_proxy, topic, dead_letter_topic, schema_id
):
    proxy = start_proxy(policy=build_dead_letter_policy(topic, value={"null": False}))
    now_ms = int(time.time() * 1000)
    valid_record = FullRecord(orders.encode_valid_order(schema_id, 0), b"valid", timestamp=now_ms)
    tombstone = FullRecord(None, b"gone", timestamp=now_ms)
    producer = create_producer(proxy.bootstrap)
    for _sent_and_resent in range(2):
        assert all(send_records(producer, topic, [valid_record, tombstone, tombstone]))
    transactional_producer = create_producer(proxy.bootstrap, transactional_id=topic)
    transactional_producer.init_transactions(60)
    transactional_producer.begin_transaction()
    assert all(send_records(transactional_producer, topic, [FullRecord(None, b"aborted")]))
    transactional_producer.abort_transaction(60)
    wait_for_dead_letters(proxy, 7)
    proxy.config["policy"] = build_dead_letter_policy(topic)

    report = run_json_command(proxy, "replay", dead_letter_topic)
    assert get_nonzero_counts(report) == {
        "written": 2,
        "skipped_duplicates": 2,
        "skipped_valid": 2,
        "skipped_transactional": 1,
    }
    include_flags = ("--include-valid", "--include-transactional")
    report = run_json_command(proxy, "replay", dead_letter_topic, *include_flags)
    assert get_nonzero_counts(report) == {
        "written": 2,
        "already_written": 2,
        "skipped_duplicates": 3,
    }
    assert [record.key for record in read_committed_records(kafka, topic)] == [
        b"gone",
        b"gone",
        b"valid",
        b"aborted",
    ]
    report = run_json_command(proxy, "replay", dead_letter_topic, "--include-duplicates")
    assert report["written"] == 2
    assert len(read_committed_records(kafka, topic)) == 6


def test_only_a_topic_whose_policy_names_this_dead_letter_topic_is_written(
    kafka, create_proxy, create_topic, registry, topic, dead_letter_topic, schema_id
):
    other_topic = create_topic()
    registry.register_schema(f"{other_topic}-value", orders.SCHEMA)
    proxy = create_proxy(policy=build_dead_letter_policy(topic, other_topic))
    record = FullRecord(orders.encode_valid_order(schema_id, 0))
    write_to_broker(
        kafka,
        dead_letter_topic,
        [build_dead_letter(record, other_topic), build_dead_letter(record, "no-policy"), record],
    )

    report = run_json_command(proxy, "replay", dead_letter_topic, expected_exit_code=1)
    assert get_nonzero_counts(report) == {"misdirected": 2, "not_dead_letters": 1}
    report = run_json_command(proxy, "replay", topic, expected_exit_code=1)
    assert f"name {dead_letter_topic}" in report["error"]
    assert read_committed_records(kafka, other_topic) == read_committed_records(kafka, topic) == []


def test_dead_letters_stay_replayable_after_a_registry_or_broker_error(
    kafka, create_proxy, create_topic, registry, unreachable_address
):
    topic = create_topic(config={"cleanup.policy": "compact"})
    kafka.create_topic(dead_letter_topic := f"{topic}.dlq")
    schema_id = registry.register_schema(f"{topic}-value", orders.SCHEMA)
    valid_values = [orders.encode_valid_order(schema_id, number) for number in range(4)]
    # The broker rejects a record without a key, and there is no partition 1.
    records = [
        FullRecord(valid_values[0], b"a"),
        FullRecord(valid_values[1]),
        FullRecord(valid_values[2], b"b"),
        FullRecord(valid_values[3], partition=1),
    ]
    write_to_broker(
        kafka, dead_letter_topic, [build_dead_letter(record, topic) for record in records]
    )
    proxy = create_proxy(policy=build_dead_letter_policy(topic))

    proxy_without_registry = create_proxy(
        policy=build_dead_letter_policy(topic), registry={"url": f"http://{unreachable_address}"}
    )
    report = run_json_command(
        proxy_without_registry, "replay", dead_letter_topic, expected_exit_code=1
    )
    assert get_nonzero_counts(report) == {"unchecked": 4}
    first_report = run_json_command(proxy, "replay", dead_letter_topic, expected_exit_code=1)
    assert get_nonzero_counts(first_report) == {"written": 2, "failed": 2}, first_report["errors"]
    dry_run_report = run_json_command(
        proxy, "replay", dead_letter_topic, "--dry-run", expected_exit_code=1
    )
    assert get_nonzero_counts(dry_run_report) == {"already_written": 2, "written": 1, "failed": 1}
    assert kafka.read_values(topic) == [valid_values[0], valid_values[2]]


@pytest.fixture
def backlog(kafka, topic, dead_letter_topic, schema_id) -> list[bytes]:
    """Enough dead letters for twenty transactions."""
    values = [orders.encode_valid_order(schema_id, number, "x" * 20_000) for number in range(240)]
    write_to_broker(
        kafka, dead_letter_topic, [build_dead_letter(FullRecord(value), topic) for value in values]
    )
    return values


def wait_for_first_records(kafka, topic, process) -> None:
    process.wait_until(lambda: kafka.fetch_end_offsets(topic).get(0, 0) > 20, "the first records")


def test_a_run_after_kill_9_duplicates_nothing(
    kafka, stopped_proxy, create_proxy, topic, dead_letter_topic, backlog
):
    with start_command(stopped_proxy, "replay", dead_letter_topic) as first_run:
        wait_for_first_records(kafka, topic, first_run)

    second_report = run_json_command(
        create_proxy(policy=build_dead_letter_policy(topic)), "replay", dead_letter_topic
    )

    assert 0 < second_report["written"] < len(backlog)
    assert read_committed_values(kafka, topic) == backlog


def test_a_concurrent_second_run_fences_the_first(
    kafka, stopped_proxy, topic, dead_letter_topic, backlog
):
    with start_command(stopped_proxy, "replay", dead_letter_topic) as first_run:
        wait_for_first_records(kafka, topic, first_run)
        with first_run.suspend():
            report = run_json_command(stopped_proxy, "replay", dead_letter_topic)
            assert 0 < report["written"] < len(backlog)
        assert first_run.wait_for_exit() == 1
        assert "has taken over" in first_run.log

    assert read_committed_values(kafka, topic) == backlog
