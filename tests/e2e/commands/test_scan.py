"""`scan` reports what topics hold, and changes nothing."""

import os
import pty
import subprocess
import time
import tomllib

import pytest
from confluent_kafka.cimpl import NewTopic

from harness import orders
from harness.kafka import KafkaCluster
from harness.proxy import find_schemagate_binary
from harness.wait import wait_until
from support.commands import run_json_command, write_config
from support.records import (
    FullRecord,
    create_producer,
    read_committed_records,
    send_records,
    write_to_broker,
)
from support.schemas import UniqueSchema

TOPIC_COUNT = int(os.environ.get("SCHEMAGATE_SCAN_TOPICS", "40"))


def test_framing_schemas_and_causes_are_reported_without_contents(
    kafka, create_proxy, topic, schema_id
):
    proxy = create_proxy()
    records = [orders.encode_valid_order(schema_id, number, "confidential") for number in range(4)]
    records += [FullRecord(None, b"key"), b'{"note": "confidential"}']
    records += [orders.encode_invalid_enum_order(schema_id, number) for number in range(2)]
    write_to_broker(kafka, topic, records)

    [topic_report] = run_json_command(proxy, "scan", topic, expected_exit_code=1)["topics"]
    text_report = proxy.run_command("scan", topic).stdout

    assert (topic_report["outcome"], topic_report["invalid_share"]) == ("invalid", 3 / 8)
    assert topic_report["framing"] == {"prefix": 6, "null": 1, "plain_json": 1}
    subject_fields = {"format": "AVRO", "subject": f"{topic}-value", "version": 1}
    assert topic_report["schemas"] == [{"id": schema_id, "records": 6, **subject_fields}]
    causes = [
        (cause["reason"], cause["field"], cause["records"], cause["offset"])
        for cause in topic_report["causes"]
    ]
    assert causes == [("bad_payload", "Order.status", 2, 6), ("no_schema_id", "", 1, 5)]
    assert "invalid: 3 (37.5%)" in text_report
    assert "confidential" not in text_report + str(topic_report)
    assert len(read_committed_records(kafka, topic)) == len(records)


def test_a_sample_is_the_newest_records_and_aborted_ones_never_count(
    kafka, create_proxy, topic, schema_id
):
    proxy = create_proxy()
    write_to_broker(
        kafka,
        topic,
        [
            orders.encode_plain_json_order(0),
            *(orders.encode_valid_order(schema_id, number) for number in range(5)),
        ],
    )
    producer = create_producer(kafka.bootstrap, transactional_id=topic)
    producer.init_transactions(60)
    producer.begin_transaction()
    assert send_records(producer, topic, [orders.encode_plain_json_order(1)]) == [None]
    producer.abort_transaction(60)
    assert len(read_committed_records(kafka, topic)) == 6

    [sample_report] = run_json_command(proxy, "scan", "--sample", "5", topic)["topics"]
    [full_report] = run_json_command(proxy, "scan", "--all", topic, expected_exit_code=1)["topics"]

    # The aborted record and its marker take two of the five offsets.
    assert (sample_report["outcome"], sample_report["records"]) == ("clean", 3)
    assert (full_report["records"], full_report["invalid"]) == (6, 1)
    assert len(kafka.read_records(topic)) == 7


def test_a_registry_failure_is_neither_invalid_nor_clean(
    kafka, create_proxy, topic, schema_id, unreachable_address
):
    proxy = create_proxy(
        registry={"url": f"http://{unreachable_address}", "when_down": "allow"}, policy=[]
    )
    write_to_broker(kafka, topic, [orders.encode_valid_order(schema_id, 0)])

    scan_report = run_json_command(
        proxy, "scan", "--all", "--emit-policy", topic, expected_exit_code=1
    )

    [topic_report] = scan_report["topics"]
    assert (topic_report["outcome"], topic_report["invalid"], topic_report["unchecked"]) == (
        "incomplete",
        0,
        1,
    )
    assert "the registry failed" in topic_report["error"]
    assert tomllib.loads(scan_report["policy"])["policy"][0]["mode"] == "audit"
    assert len(read_committed_records(kafka, topic)) == 1


def test_a_drafted_policy_enforces_only_topics_that_a_full_scan_found_clean(
    kafka, create_proxy, create_topic, registry
):
    clean_topic, invalid_topic, empty_topic, configured_topic, header_topic = topics = [
        create_topic() for _ in range(5)
    ]
    for name in (clean_topic, invalid_topic, configured_topic):
        schema_id = registry.register_schema(f"{name}-value", orders.SCHEMA)
        write_to_broker(
            kafka,
            name,
            [orders.encode_valid_order(schema_id, 0), *[b"{}"] * (name == invalid_topic)],
        )
    schema = UniqueSchema()
    framed_value = schema.encode_value(registry.register_schema(schema.full_name, schema.text))
    write_to_broker(
        kafka,
        header_topic,
        [FullRecord(framed_value[5:], headers=(("__value_schema_id", framed_value[:5]),))],
    )
    owner = 'team "a"\n[[policy]]\x1b[2J'
    glob_policy = {"topics": [f"{clean_topic}*"], "mode": "audit", "owner": owner}
    proxy = create_proxy(policy=[glob_policy, {"topics": [configured_topic]}])

    sample_draft = proxy.run_command("scan", "--emit-policy", *topics).stdout
    draft = proxy.run_command("scan", "--emit-policy", "--all", *topics).stdout

    assert {policy["mode"] for policy in tomllib.loads(sample_draft)["policy"]} == {"audit"}
    inferred_settings = {"framing": "header", "strategy": "record"}
    assert tomllib.loads(draft)["policy"] == [
        {"topics": [clean_topic], "mode": "enforce", "owner": owner},
        {"topics": [invalid_topic], "mode": "audit"},
        {"topics": [empty_topic], "mode": "audit"},
        {"topics": [header_topic], "mode": "enforce", "value": inferred_settings},
    ]
    assert "\x1b" not in draft
    (proxy.directory / "drafted.toml").write_text(draft)
    proxy.config["include"] = ["drafted.toml"]
    assert run_json_command(proxy, "check")["policies"] == 6
    assert len(read_committed_records(kafka, header_topic)) == 1


def test_progress_is_drawn_only_on_a_terminal(kafka, create_proxy, topic, schema_id):
    proxy = create_proxy()
    write_to_broker(kafka, topic, [orders.encode_valid_order(schema_id, 0)])
    write_config(proxy)
    primary_fd, secondary_fd = pty.openpty()
    try:
        command_line = [
            find_schemagate_binary(),
            "scan",
            topic,
            "--config",
            proxy.directory / "proxy.toml",
        ]
        subprocess.run(
            command_line, stderr=secondary_fd, env={"TERM": "xterm"}, check=True, timeout=60
        )
        os.set_blocking(primary_fd, False)
        assert b"/1 offsets" in os.read(primary_fd, 1 << 16)
    finally:
        os.close(primary_fd)
        os.close(secondary_fd)
    assert proxy.run_command("scan", topic).stderr == ""


@pytest.mark.timeout(900)
def test_many_topics_take_under_a_minute_and_the_cluster_is_unchanged(create_proxy, tmp_path):
    """Uses a new cluster, to show that not even Kafka's internal topics are created."""
    names = [f"many.t{number:04}" for number in range(TOPIC_COUNT)]
    schema_directory = tmp_path / "schemas"
    for number, name in enumerate(names):
        (schema_directory / f"{name}-value").mkdir(parents=True)
        schema_text = orders.SCHEMA.replace('"Order"', f'"Order{number}"')
        (schema_directory / f"{name}-value/1.avsc").write_text(schema_text)
    settings = {"auto.create.topics.enable": "true", "log.index.size.max.bytes": 4096}
    with KafkaCluster(tmp_path / "kafka", settings=settings) as kafka:
        proxy = create_proxy(
            kafka={"bootstrap": kafka.get_addresses()},
            registry={"dir": str(schema_directory)},
            policy=[],
        )
        id_by_subject = {
            schema["subject"]: schema["id"]
            for schema in run_json_command(proxy, "check")["schemas"]
        }
        for future in kafka.admin.create_topics([NewTopic(name, 1) for name in names]).values():
            future.result(300)
        wait_until(lambda: kafka.fetch_end_offsets(names[-1]), "the last topic", 300)
        producer = create_producer(
            kafka.bootstrap, enable_idempotence=True, queue_buffering_max_messages=0
        )
        bodies = [orders.encode_valid_order(0, number)[5:] for number in range(99)]
        for name in names:
            for body in bodies:
                producer.produce(
                    name, orders.add_confluent_prefix(id_by_subject[f"{name}-value"], body)
                )
            producer.produce(name, b"{}")
        assert producer.flush(300) == 0

        start_time = time.monotonic()
        topic_reports = run_json_command(proxy, "scan", expected_exit_code=1)["topics"]
        elapsed_s = time.monotonic() - start_time

        print(f"{TOPIC_COUNT} topics were scanned in {elapsed_s:.1f} s")
        assert [
            (topic_report["topic"], topic_report["valid"], topic_report["invalid"])
            for topic_report in topic_reports
        ] == [(name, 99, 1) for name in names]
        assert elapsed_s < 60
        assert (
            "no topic matches"
            in run_json_command(proxy, "scan", "misspelt", expected_exit_code=1)["error"]
        )
        assert sorted(kafka.admin.list_topics(timeout=60).topics) == names
        assert len(kafka.read_records(names[-1])) == 100
