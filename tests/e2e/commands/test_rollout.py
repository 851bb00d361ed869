"""The full rollout, from a topic with invalid records to an enforced and repaired one."""

import json
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import orders, web
from harness.wait import wait_until
from support.commands import run_json_command, write_config
from support.dead_letters import wait_for_dead_letters
from support.records import create_producer, read_committed_records, send_records, write_to_broker
from support.schemas import UniqueSchema


@pytest.mark.smoke
@pytest.mark.fake_registry
def test_a_topic_with_invalid_records_is_scanned_audited_enforced_and_repaired(
    kafka, registry, create_proxy, topic, dead_letter_topic, schema_id
):
    proxy = create_proxy(policy=[])
    existing_values = [
        orders.encode_valid_order(schema_id, 0),
        orders.encode_invalid_enum_order(schema_id, 1),
        orders.encode_valid_order(schema_id, 2),
    ]
    write_to_broker(kafka, topic, existing_values)

    [topic_report] = run_json_command(proxy, "scan", topic, expected_exit_code=1)["topics"]
    assert (topic_report["records"], topic_report["invalid"]) == (3, 1)
    [drafted_policy] = tomllib.loads(
        proxy.run_command("scan", "--all", "--emit-policy", topic).stdout
    )["policy"]
    assert drafted_policy["mode"] == "audit"

    proxy.config["policy"] = [drafted_policy | {"dead_letter": dead_letter_topic}]
    proxy.start()
    billing_producer = create_producer(proxy.bootstrap, client_id="billing")
    audited_value = orders.encode_invalid_enum_order(schema_id, 3)
    assert send_records(billing_producer, topic, [audited_value]) == [None]
    proxy.wait_for_log("bad_payload", "audit")
    [violation] = json.loads(web.send_request(f"{proxy.admin_url}/api/violations").text)[
        "violations"
    ]
    assert (violation["client_id"], violation["field"]) == ("billing", "Order.status")

    stop_event, produced_values, client_errors = threading.Event(), [], []
    shop_producer = create_producer(
        proxy.bootstrap, client_id="shop", retries=0, on_error=client_errors.append
    )

    def produce_continuously() -> None:
        while len(produced_values) < 50_000 and not stop_event.wait(0.005):
            values = [
                orders.encode_valid_order(schema_id, 100 + len(produced_values) + index)
                for index in range(10)
            ]
            assert send_records(shop_producer, topic, values) == [None] * 10
            produced_values.extend(values)

    def wait_for_progress() -> None:
        initial_count = len(produced_values)
        wait_until(
            lambda: len(produced_values) > initial_count + 100 or producer_future.done(),
            "more records",
        )

    with ThreadPoolExecutor(1) as executor:
        producer_future = executor.submit(produce_continuously)
        try:
            wait_for_progress()
            connection_count = proxy.fetch_metric("schemagate_connections_total")
            proxy.config["policy"][0]["mode"] = "enforce"
            write_config(proxy)
            wait_until(
                lambda: proxy.fetch_metric("schemagate_topic_info", mode="enforce"), "the reload"
            )
            wait_for_progress()
        finally:
            stop_event.set()
        producer_future.result()
    assert client_errors == []
    assert proxy.fetch_metric("schemagate_connections_total") == connection_count

    # This schema is registered, but not for this topic.
    refund_schema = UniqueSchema("Refund")
    wrong_subject_value = refund_schema.encode_value(
        registry.register_schema(refund_schema.full_name, refund_schema.text)
    )
    batch = [
        orders.encode_valid_order(schema_id, 4),
        wrong_subject_value,
        orders.encode_invalid_enum_order(schema_id, 5),
    ]
    assert all(send_records(billing_producer, topic, batch))
    wait_for_dead_letters(proxy, 3)
    assert (
        run_json_command(proxy, "replay", dead_letter_topic, expected_exit_code=1)["written"] == 0
    )

    registry.register_schema(f"{topic}-value", refund_schema.text)
    replay_report = run_json_command(
        proxy, "replay", dead_letter_topic, "--include-valid", expected_exit_code=1
    )
    assert (replay_report["written"], replay_report["still_invalid"]) == (2, 1)
    assert [record.value for record in read_committed_records(kafka, topic)] == [
        *existing_values,
        audited_value,
        *produced_values,
        *batch[:2],
    ]
