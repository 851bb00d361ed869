"""Dead letters and the commands under TLS, SASL and ACLs."""

import pytest
from confluent_kafka import admin

from harness import orders
from support.commands import run_doctor, run_json_command
from support.dead_letters import build_dead_letter_policy, wait_for_dead_letters
from support.records import create_producer, read_committed_records, send_records, write_to_broker
from support.secured_cluster import build_librdkafka_sasl_settings, grant_acl, start_secured_cluster
from support.traffic import TOPIC_AUTHORIZATION_FAILED


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, root_ca):
    with start_secured_cluster(
        tmp_path_factory.mktemp("secured"), root_ca, root_ca.cert
    ) as cluster:
        grant_acl(cluster, "alice", admin.AclOperation.WRITE)
        grant_acl(cluster, "proxy", admin.AclOperation.WRITE)
        grant_acl(cluster, "mallory", admin.AclOperation.READ)
        yield cluster


def build_kafka_settings(kafka, user: str, mechanism: str = "PLAIN") -> dict:
    return {
        "bootstrap": kafka.get_addresses("SASL"),
        "client": build_librdkafka_sasl_settings(mechanism, user),
    }


@pytest.mark.parametrize("acks", [0, -1])
def test_a_client_without_write_leaves_no_dead_letter(
    kafka, start_proxy, topic, dead_letter_topic, acks
):
    proxy = start_proxy(
        kafka=build_kafka_settings(kafka, "proxy"), policy=build_dead_letter_policy(topic)
    )
    mallory, alice = (
        create_producer(proxy.bootstrap, acks=acks, **build_librdkafka_sasl_settings("PLAIN", user))
        for user in ("mallory", "alice")
    )

    [error] = send_records(mallory, topic, [orders.encode_plain_json_order(0)])
    proxy.wait_for_log("no_schema_id", "User:mallory")
    send_records(alice, topic, [orders.encode_plain_json_order(1)])

    assert acks == 0 or error.code() == TOPIC_AUTHORIZATION_FAILED
    wait_for_dead_letters(proxy, 1)
    assert proxy.stop() == 0
    [dead_letter] = read_committed_records(kafka, dead_letter_topic)
    assert dead_letter.value == orders.encode_plain_json_order(1)
    assert dict(dead_letter.headers)["schemagate.principal"] == b"User:alice"


def test_scan_needs_read_and_nothing_else(kafka, create_proxy, topic, schema_id):
    write_to_broker(kafka, topic, [orders.encode_valid_order(schema_id, 0)])

    [readable] = run_json_command(
        create_proxy(kafka=build_kafka_settings(kafka, "mallory")), "scan", topic
    )["topics"]
    [denied] = run_json_command(
        create_proxy(kafka=build_kafka_settings(kafka, "alice")),
        "scan",
        topic,
        expected_exit_code=1,
    )["topics"]

    assert (readable["outcome"], denied["outcome"]) == ("clean", "incomplete")
    assert "needs Read" in denied["error"]
    assert len(read_committed_records(kafka, topic)) == 1


def test_doctor_authenticates_to_check_write_permission(
    kafka, create_proxy, root_ca, topic, dead_letter_topic
):
    tls_settings = build_kafka_settings(kafka, "proxy", "SCRAM-SHA-512")
    tls_settings |= {"bootstrap": kafka.get_addresses("SASLTLS"), "tls": {"ca": root_ca.cert}}
    del tls_settings["client"]["security.protocol"]

    writer_findings = run_doctor(
        create_proxy(kafka=tls_settings, policy=build_dead_letter_policy(topic))
    )
    reader_findings = run_doctor(
        create_proxy(
            kafka=build_kafka_settings(kafka, "mallory"), policy=build_dead_letter_policy(topic)
        ),
        expected_exit_code=1,
    )
    plaintext_findings = run_doctor(
        create_proxy(kafka={"bootstrap": kafka.get_addresses("TLS")}), expected_exit_code=1
    )

    assert {("emptied_partition", "ok"), ("dead_letters", "ok")} <= writer_findings.keys()
    assert "broker 1 expires" in writer_findings["certificate", "warning"]
    assert f"not writable: {dead_letter_topic}; give" in reader_findings["dead_letters", "failed"]
    assert "set kafka.tls" in plaintext_findings["bootstrap", "failed"]
    assert read_committed_records(kafka, dead_letter_topic) == []
