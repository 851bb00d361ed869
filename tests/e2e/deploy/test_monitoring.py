"""The dashboard and alerts, on a Prometheus that scrapes two proxies with every kind of event."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import pytest

from harness import orders, web
from harness.broker import LATEST_KAFKA_VERSION
from harness.client import SyncProducer
from harness.proxy import Proxy
from harness.wait import wait_until
from support.fakes.confluent import FakeConfluentRegistry

from .dashboard import DASHBOARD, PANELS, expand_variables, get_clean_topics_query
from .prometheus import Prometheus
from .rule_evaluation import format_series_selector
from .tools import run_tool

CLEAN_TOPIC, INVALID_TOPIC, UNCHECKED_TOPIC = AUDITED_TOPICS = (
    "monitored.clean",
    "monitored.invalid",
    "monitored.unchecked",
)
ENFORCED_TOPIC = "monitored.enforced"
CHECKED_METRIC = "schemagate_records_checked_total"
UNCHECKED_METRIC = "schemagate_batches_unchecked_total"
EXPECTED_ALERTS = {
    "SchemagateBatchesUnchecked",
    "SchemagateCertificateAboutToExpire",
    "SchemagateCertificateExpiring",
    "SchemagateDeadLettersLost",
    "SchemagateRegistryFailing",
    "SchemagateRejectingBatches",
    "SchemagateReloadFailed",
}


class MonitoredProxies(NamedTuple):
    proxies: list[Proxy]
    prometheus: Prometheus


@pytest.fixture(scope="module")
def monitored(get_shared_cluster, root_ca, tmp_path_factory) -> Iterator[MonitoredProxies]:
    kafka = get_shared_cluster(LATEST_KAFKA_VERSION)
    with ExitStack() as exit_stack:
        registry = exit_stack.enter_context(FakeConfluentRegistry())
        config = {
            "kafka": {"bootstrap": kafka.get_addresses()},
            "listen": {"tls": root_ca.issue_certificate("CN=proxy").config_table},
            "registry": {"url": registry.url, "when_down": "allow", "hold": "1s"},
            "policy": [
                {"topics": AUDITED_TOPICS, "mode": "audit", "owner": "shop"},
                {"topics": [ENFORCED_TOPIC], "owner": "bank", "dead_letter": "monitored.missing"},
            ],
        }
        proxies = [
            exit_stack.enter_context(Proxy(tmp_path_factory.mktemp("proxy"), config)) for _ in "ab"
        ]
        targets = [proxy.config["admin"]["bind"] for proxy in proxies]
        prometheus = Prometheus(tmp_path_factory.mktemp("prometheus"), targets)
        prometheus.backfill_series(generate_clean_history(), days=8)
        exit_stack.enter_context(prometheus)

        schema_id_by_topic = {}
        for topic in (*AUDITED_TOPICS, ENFORCED_TOPIC):
            kafka.create_topic(topic)
            schema_id_by_topic[topic] = registry.register_new_version(topic)
        tls = {"security.protocol": "ssl", "ssl.ca.location": root_ca.cert}
        first_producer, second_producer = (SyncProducer(proxy.bootstrap, tls) for proxy in proxies)
        # Prometheus takes five seconds to find its targets, so these series start above zero.
        for topic, schema_id in schema_id_by_topic.items():
            assert first_producer.send(topic, orders.encode_valid_order(schema_id, 0)) is None
        # An audited batch is acknowledged before its lookups finish.
        wait_until(
            lambda: proxies[0].fetch_metric(CHECKED_METRIC) == len(schema_id_by_topic), "the audits"
        )
        assert second_producer.send(INVALID_TOPIC, orders.encode_plain_json_order(0)) is None
        assert second_producer.send(ENFORCED_TOPIC, orders.encode_plain_json_order(0))
        with registry.inject_fault("500"):
            # Two unknown ids, so that over a tenth of all calls fail regardless of retry timing.
            for number in (1, 2):
                assert (
                    second_producer.send(
                        UNCHECKED_TOPIC,
                        orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID + number, 0),
                    )
                    is None
                )
                wait_until(
                    lambda expected_count=number: (
                        proxies[1].fetch_metric(UNCHECKED_METRIC) == expected_count
                    ),
                    "an unchecked batch",
                )
        (proxies[0].directory / "proxy.toml").write_text("broken")

        # Rates need traffic between scrapes.
        wait_until(lambda: len(prometheus.run_query("schemagate_topic_info")) == 7, "both scrapes")
        assert (
            second_producer.send(
                CLEAN_TOPIC, orders.encode_valid_order(schema_id_by_topic[CLEAN_TOPIC], 1)
            )
            is None
        )
        total_query = f'job:schemagate_events:increase5m{{topic="{CLEAN_TOPIC}"}} == 2'
        wait_until(lambda: prometheus.run_query(total_query), "the rules")
        yield MonitoredProxies(proxies, prometheus)


def generate_clean_history() -> Iterator[str]:
    """Yields the series that the rules would have recorded for clean topics before the test."""
    yield format_series_selector("job:schemagate_replicas:count", job="proxies")
    for topic in AUDITED_TOPICS:
        labels = {"job": "proxies", "topic": topic, "mode": "audit", "owner": "shop"}
        yield format_series_selector("job:schemagate_topic:seen_timestamp_seconds", **labels)


def test_promtool_accepts_the_metrics(monitored):
    for proxy in monitored.proxies:
        text = web.send_request(f"{proxy.admin_url}/metrics").text
        assert CHECKED_METRIC in text
        run_tool("promtool", "check", "metrics", stdin=text)


def test_real_failures_raise_their_alerts(monitored):
    def get_active_alerts() -> dict[str, dict] | None:
        alerts = {
            alert["labels"]["alertname"]: alert
            for alert in monitored.prometheus.call_api("alerts")["alerts"]
        }
        return alerts if alerts.keys() >= EXPECTED_ALERTS else None

    alerts = wait_until(get_active_alerts, "the alerts", 20)
    assert alerts.keys() == EXPECTED_ALERTS
    rejecting_alert = alerts["SchemagateRejectingBatches"]
    assert rejecting_alert["labels"]["owner"] == "bank"
    summary = f"Batches for {ENFORCED_TOPIC} are rejected as no_schema_id."
    assert rejecting_alert["annotations"]["summary"] == summary
    groups = monitored.prometheus.call_api("rules")["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}


@pytest.mark.parametrize("panel", PANELS.values(), ids=PANELS)
def test_every_query_of_a_panel_has_data(monitored, panel):
    def query_target(target: dict) -> list[dict]:
        query, now = expand_variables(target["expr"]), time.time()
        if target.get("instant"):
            return [
                sample | {"values": [sample["value"]]}
                for sample in monitored.prometheus.run_query(query)
            ]
        time_range = {"start": now - 60, "end": now, "step": 1}
        return monitored.prometheus.call_api("query_range", query=query, **time_range)["result"]

    assert panel["targets"]
    for target in panel["targets"]:
        for series in wait_until(lambda target=target: query_target(target), target["expr"], 10):
            assert math.isfinite(float(series["values"][-1][1]))
            assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= {
                *series["metric"]
            }


def test_a_violation_on_one_replica_excludes_a_topic_from_the_clean_list(monitored):
    clean_topics = [
        row["metric"] for row in monitored.prometheus.run_query(get_clean_topics_query())
    ]
    assert clean_topics == [{"job": "proxies", "topic": CLEAN_TOPIC, "owner": "shop"}]


def test_the_variables_find_the_job(monitored):
    values = {}
    for variable in DASHBOARD["templating"]["list"]:
        if match_result := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]):
            parameters = {"match[]": expand_variables(match_result[1])}
            values[variable["name"]] = monitored.prometheus.call_api(
                f"label/{match_result[2]}/values", **parameters
            )
    # Outside Kubernetes there is no namespace, and "All" matches that.
    assert values == {"job": ["proxies"], "namespace": []}
