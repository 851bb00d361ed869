"""`doctor` tests each dependency of a configuration, and names the fix for each failure."""

from support.commands import run_doctor
from support.dead_letters import build_dead_letter_policy
from support.records import create_producer, read_committed_records


def test_a_correct_setup_passes_every_check_and_nothing_is_written(
    kafka, start_proxy, topic, dead_letter_topic, schema_id
):
    proxy = start_proxy(policy=build_dead_letter_policy(topic))
    # This makes the proxy open the broker's port.
    create_producer(proxy.bootstrap).list_topics(topic, 30)

    checks = "gate bootstrap brokers advertised emptied_partition dead_letters registry subjects"
    assert list(run_doctor(proxy)) == [(check, "ok") for check in checks.split()]
    assert (
        read_committed_records(kafka, topic)
        == read_committed_records(kafka, dead_letter_topic)
        == []
    )


def test_each_failure_is_reported_with_its_fix(
    kafka, registry, start_proxy, topic, unreachable_address
):
    # Broker 1 is advertised two ports above the bootstrap port.
    host, port = unreachable_address.split(":")
    proxy = start_proxy(
        kafka={"bootstrap": [*kafka.get_addresses(), unreachable_address]},
        registry={"url": [registry.url, f"http://{unreachable_address}"]},
        listen={"advertise": f"{host}:{int(port) - 2}"},
        policy=build_dead_letter_policy(topic),
    )

    findings = run_doctor(proxy, expected_exit_code=1)

    for check, expected_fix in [
        ("bootstrap", "correct [kafka]"),
        ("advertised", "listen.advertise"),
        ("registry", "[registry]"),
    ]:
        assert unreachable_address in findings[check, "failed"]
        assert expected_fix in findings[check, "failed"]
    assert f"{topic}.dlq; create" in findings["dead_letters", "failed"]
    assert f"{topic} ({topic}-value); register" in findings["subjects", "warning"]
    assert read_committed_records(kafka, topic) == []


def test_the_listener_certificate_is_checked_for_expiry_and_names(create_proxy, root_ca):
    listen = {"tls": root_ca.issue_certificate("CN=proxy").config_table, "advertise": "localhost"}

    findings = run_doctor(create_proxy(listen=listen, policy=[]), expected_exit_code=1)

    assert "renew it" in findings["certificate", "warning"]
    assert "does not cover localhost" in findings["advertised", "failed"]
    assert "no proxy responds" in findings["gate", "warning"]
