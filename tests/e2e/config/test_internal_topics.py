"""Globs skip internal topics and those under `except`, in the proxy and in every command."""

import tomllib

from harness import orders
from support import programs
from support.commands import run_doctor, run_json_command
from support.records import FullRecord, write_to_broker
from support.traffic import try_send_record


def test_except_adds_to_the_internal_topics_and_include_internal_removes_them(
    kafka, start_proxy, topic
):
    user_topic, excepted_topic, changelog = topics = [
        f"{topic}.{suffix}" for suffix in ("eu", "raw", "store-changelog")
    ]
    for name in topics:
        kafka.create_topic(name)
    proxy = start_proxy(policy=[{"topics": ["*"], "except": ["*.raw"]}])
    first_value, second_value = orders.encode_plain_json_order(1), orders.encode_plain_json_order(2)

    default_reasons = [try_send_record(proxy, name, first_value) for name in topics]
    proxy.config["policy"][0]["include_internal"] = True
    proxy.reload_config()
    included_reasons = [try_send_record(proxy, name, second_value) for name in topics]

    assert default_reasons == ["no_schema_id", None, None]
    assert included_reasons == ["no_schema_id", None, "no_schema_id"]
    assert kafka.read_values(user_topic) == []
    assert kafka.read_values(excepted_topic) == [first_value, second_value]
    assert kafka.read_values(changelog) == [first_value]


def test_a_streams_job_with_foreign_key_joins_runs_under_a_glob(
    kafka, registry, start_proxy, create_topic, topic, tmp_path
):
    output_topic, application_id = create_topic(), f"{topic}-job"
    schema_id = registry.register_schema(f"{output_topic}-value", orders.SCHEMA)
    records = [
        FullRecord(orders.encode_valid_order(schema_id, number), key=str(number).encode())
        for number in range(5)
    ]
    write_to_broker(kafka, topic, records)
    expected_values = {record.value for record in records}
    proxy = start_proxy(policy=[{"topics": ["*"], "except": ["connect-*"]}])
    job_arguments = (proxy.bootstrap, application_id, topic, output_topic, tmp_path / "state")

    with programs.start_java_program(tmp_path, "ForeignKeyJoin", *job_arguments) as streams:
        streams.wait_until(
            lambda: set(kafka.read_values(output_topic)) == expected_values, "the job's output"
        )

    join_topics = [
        name
        for name in kafka.admin.list_topics(timeout=30).topics
        if name.startswith(application_id) and name.endswith("-topic")
    ]
    assert sum("-KTABLE-FK-JOIN-SUBSCRIPTION-" in name for name in join_topics) == 2
    assert sum("-second-subscription-" in name for name in join_topics) == 2
    assert all(kafka.read_values(name) for name in join_topics)
    assert proxy.fetch_metric("schemagate_batches_rejected_total") == 0
    assert proxy.fetch_metric("schemagate_records_checked_total", topic=output_topic) >= 5


def test_following_the_advice_of_doctor_leaves_internal_topics_skipped(kafka, create_proxy, topic):
    kafka.create_topic(f"{topic}-store-changelog")
    proxy = create_proxy(policy=[{"topics": [f"{topic}*"]}])

    warning = run_doctor(proxy)["subjects", "warning"]
    proxy.config["policy"][0]["except"] = [topic]

    assert f": {topic} ({topic}-value); " in warning
    assert "add it to the policy's except" in warning
    assert "enforced topics: 0" in run_doctor(proxy)["subjects", "ok"]


def test_a_draft_does_not_override_except_or_copy_settings_for_globs(kafka, create_proxy, topic):
    excepted_topic, changelog = f"{topic}.raw", f"{topic}-store-changelog"
    for name in (excepted_topic, changelog):
        kafka.create_topic(name)
    proxy = create_proxy(policy=[{"topics": [f"{topic}*"], "except": ["*.raw"], "mode": "audit"}])

    default_draft = proxy.run_command("scan", "--emit-policy", f"{topic}*").stdout
    proxy.config["policy"][0]["include_internal"] = True
    included_draft = proxy.run_command("scan", "--emit-policy", f"{topic}*").stdout

    assert tomllib.loads(default_draft)["policy"] == [{"topics": [topic], "mode": "audit"}]
    assert "lists it under except" in default_draft
    assert tomllib.loads(included_draft)["policy"] == [
        {"topics": [name], "mode": "audit"} for name in (topic, changelog)
    ]
    (proxy.directory / "drafted.toml").write_text(included_draft)
    proxy.config["include"] = ["drafted.toml"]
    assert run_json_command(proxy, "check")["policies"] == 3
