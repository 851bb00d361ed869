"""Replay continues from version 1 receipts, and new dead letters keep the version 1 digest."""

import pytest

from harness.kafka import KafkaCluster
from support.commands import get_nonzero_counts, run_json_command
from support.dead_letters import wait_for_dead_letters
from support.records import FullRecord, create_producer, read_committed_records, send_records

from .dead_letter_setup import (
    DEAD_LETTER_TOPIC,
    DISABLED_POLICIES,
    KEYED_TOPIC,
    PARTITION_COUNTS,
    RELAXED_POLICIES,
    STRICT_POLICIES,
    TOPIC,
    produce_rejected_batch,
)
from .fixture_files import decode_record, read_json_lines

pytestmark = pytest.mark.fake_registry

STORED_RECORDS = {
    line["offset"]: decode_record(line) for line in read_json_lines("dead_letters/topic.jsonl")
}
INCLUDE_SKIPPED = ("--include-valid", "--include-transactional")
PROXY_HEADER_COUNT = 7
MAX_ERROR_MESSAGES = 1000


@pytest.fixture(autouse=True)
def create_topics(create_named_topic) -> None:
    for name, partition_count in PARTITION_COUNTS.items():
        create_named_topic(name, partition_count)


@pytest.fixture
def registry_settings(schema_directory) -> dict[str, str]:
    return {"dir": str(schema_directory)}


def produce_stored_records(kafka: KafkaCluster) -> None:
    """Writes `STORED_RECORDS` at their original offsets, which the receipts refer to.

    Each gap held a transaction marker, so each run of consecutive offsets is one transaction.
    """
    producer = create_producer(kafka.bootstrap, transactional_id="stored-formats-loader")
    producer.init_transactions(60)
    consecutive_records = []
    for offset, record in STORED_RECORDS.items():
        consecutive_records.append(record)
        if offset + 1 not in STORED_RECORDS:
            producer.begin_transaction()
            assert not any(send_records(producer, DEAD_LETTER_TOPIC, consecutive_records))
            producer.commit_transaction(60)
            consecutive_records = []
    assert [record.offset for record in kafka.read_records(DEAD_LETTER_TOPIC)] == list(
        STORED_RECORDS
    )


def get_original_record(offset: int) -> FullRecord:
    """The record that the stored dead letter at `offset` is a copy of."""
    dead_letter = STORED_RECORDS[offset]
    return dead_letter._replace(
        headers=dead_letter.headers[:-PROXY_HEADER_COUNT],
        partition=int(dict(dead_letter.headers)["schemagate.partition"]),
    )


def truncate_error_header(dead_letter: FullRecord) -> FullRecord:
    """Drops the text after the first colon, which is not in the digest and may be reworded."""
    headers = tuple(
        (name, value.partition(b":")[0] if name == "schemagate.error" else value)
        for name, value in dead_letter.headers
    )
    return dead_letter._replace(headers=headers)


def test_replay_writes_exactly_the_dead_letters_without_a_receipt(
    kafka, create_proxy, registry_settings
):
    produce_stored_records(kafka)
    proxy = create_proxy(registry=registry_settings, policy=RELAXED_POLICIES)
    skipped_counts = {
        # Offsets 2 and 3 have a receipt, 28 and 29 match a stored digest, 32 and 33 repeat 30, 31.
        "skipped_duplicates": 6,
        "skipped_valid": 1,
        "skipped_transactional": 1,
        "still_invalid": 1,
    }

    first_summary = run_json_command(proxy, "replay", DEAD_LETTER_TOPIC, expected_exit_code=1)
    second_summary = run_json_command(proxy, "replay", DEAD_LETTER_TOPIC, expected_exit_code=1)

    assert get_nonzero_counts(first_summary) == skipped_counts | {
        "already_written": 14,
        "written": 3,
    }
    assert get_nonzero_counts(second_summary) == skipped_counts | {"already_written": 17}
    assert read_committed_records(kafka, TOPIC) == [
        get_original_record(offset) for offset in (30, 31, 34)
    ]

    proxy.config["policy"] = DISABLED_POLICIES
    run_json_command(proxy, "replay", DEAD_LETTER_TOPIC, *INCLUDE_SKIPPED)

    # Records are sorted by partition, and only the dead letter at offset 34 is for partition 1.
    assert read_committed_records(kafka, TOPIC) == [
        get_original_record(offset) for offset in (30, 31, 23, 25, 35, 34)
    ]
    assert read_committed_records(kafka, KEYED_TOPIC) == []


def test_new_dead_letters_for_the_same_input_have_the_same_headers_and_digests(
    kafka, start_proxy, registry_settings
):
    produce_stored_records(kafka)
    proxy = start_proxy(registry=registry_settings, policy=STRICT_POLICIES)
    expected_dead_letters = []
    for batch in read_json_lines("dead_letters/batches.jsonl"):
        produce_rejected_batch(proxy.bootstrap, batch)
        for index in range(len(batch["records"])):
            expected_dead_letters.append(STORED_RECORDS[batch["dead_letter_offset"] + index])
        wait_for_dead_letters(proxy, len(expected_dead_letters))
    assert proxy.stop() == 0

    new_dead_letters = read_committed_records(kafka, DEAD_LETTER_TOPIC)[len(STORED_RECORDS) :]
    assert [truncate_error_header(dead_letter) for dead_letter in new_dead_letters] == [
        truncate_error_header(dead_letter) for dead_letter in expected_dead_letters
    ]

    proxy.config["policy"] = DISABLED_POLICIES
    summary = run_json_command(proxy, "replay", DEAD_LETTER_TOPIC, *INCLUDE_SKIPPED)

    assert get_nonzero_counts(summary) == {
        "already_written": 14,
        "written": 6,
        "skipped_duplicates": 6 + len(new_dead_letters),
    }


def test_the_error_header_is_the_reason_after_the_message_limit(
    kafka, start_proxy, registry_settings
):
    """Such a header has no colon, so all of it is in the digest."""
    proxy = start_proxy(registry=registry_settings, policy=STRICT_POLICIES)
    tombstones = [FullRecord(None)] * (MAX_ERROR_MESSAGES + 1)

    assert all(send_records(create_producer(proxy.bootstrap), TOPIC, tombstones))

    wait_for_dead_letters(proxy, len(tombstones))
    last_dead_letters = map(
        truncate_error_header, read_committed_records(kafka, DEAD_LETTER_TOPIC)[-2:]
    )
    assert [dict(dead_letter.headers)["schemagate.error"] for dead_letter in last_dead_letters] == [
        b"orders.v1 value, record 999",
        b"null_not_allowed",
    ]
