"""When each alert fires, and when it does not, on one scrape a minute."""

from typing import NamedTuple

import pytest

from .rule_evaluation import ScrapedReplica, Series, assert_rule_results, format_series_selector
from .tools import RULE_FILES, load_rule_groups, run_tool

REPLICA_A, REPLICA_B = ScrapedReplica("a"), ScrapedReplica("b")
STEADY_REPLICA = REPLICA_A.build_process_series("1x60")
SECONDS_PER_DAY = 86400
REJECTION_LABELS = {"topic": "orders", "reason": "bad_payload"}


class AlertCase(NamedTuple):
    series: Series
    firing_by_minute: dict[int, list[str]]
    """Every alert that fires at each of these minutes."""


def build_alert_selector(name: str, **labels: str) -> str:
    return format_series_selector("", alertname=f"Schemagate{name}", **labels)


def build_rejection_series(values: str, replica: ScrapedReplica = REPLICA_A) -> Series:
    return replica.build_series("batches_rejected_total", values, **REJECTION_LABELS)


def build_registry_call_series(error_values: str, ok_values: str) -> Series:
    name = "registry_calls_total"
    error_series = REPLICA_A.build_series(name, error_values, outcome="error")
    return error_series | REPLICA_A.build_series(name, ok_values, outcome="ok")


def build_dead_letter_series(values: str, outcome: str) -> Series:
    return REPLICA_A.build_series("dead_letters_total", values, topic="orders", outcome=outcome)


def build_certificate_series(values: str) -> Series:
    return REPLICA_A.build_series("certificate_expiry_timestamp_seconds", values, file="proxy.pem")


REJECTING_ALERT = build_alert_selector("RejectingBatches", **REJECTION_LABELS)
EXPIRING_ALERT = build_alert_selector("CertificateExpiring", file="proxy.pem")
CASES = {
    "a single rejection, whose series starts at one": AlertCase(
        STEADY_REPLICA | build_rejection_series("_x10 1x50"), {9: [], 11: [REJECTING_ALERT], 17: []}
    ),
    "a schema cannot be compiled": AlertCase(
        STEADY_REPLICA | REPLICA_A.build_series("schemas_uncompilable", "0x9 1x15 0x30"),
        {9: [], 11: [build_alert_selector("SchemaUncompilable")], 28: []},
    ),
    "a further rejection": AlertCase(
        STEADY_REPLICA | build_rejection_series("7x19 8x40"), {19: [], 21: [REJECTING_ALERT]}
    ),
    "a rejection names the owner": AlertCase(
        STEADY_REPLICA
        | build_rejection_series("_x10 1x50")
        | REPLICA_A.build_series(
            "topic_info", "1x60", topic="orders", mode="enforce", owner="shop"
        ),
        {11: [build_alert_selector("RejectingBatches", **REJECTION_LABELS, owner="shop")]},
    ),
    "a restart to the same count": AlertCase(
        REPLICA_A.build_process_series("1x60", start_time="1x19 2x40")
        | build_rejection_series("1x60"),
        {19: [], 21: [REJECTING_ALERT]},
    ),
    "a restart forgets old rejections": AlertCase(
        REPLICA_A.build_process_series("1x60", start_time="1x19 2x40")
        | build_rejection_series("7x19 stale"),
        {20: [], 22: []},
    ),
    "a replica rejects in its last scrape": AlertCase(
        STEADY_REPLICA
        | REPLICA_B.build_process_series("1x20 stale")
        | build_rejection_series("_x20 1 stale", REPLICA_B),
        {23: [REJECTING_ALERT], 27: []},
    ),
    "failed scrapes do not make old rejections new": AlertCase(
        REPLICA_A.build_process_series("1x19 stale _x9 1x30")
        | build_rejection_series("7x19 stale _x9 7x30"),
        {31: [], 34: []},
    ),
    "audited violations": AlertCase(
        STEADY_REPLICA
        | REPLICA_A.build_series(
            "records_invalid_total", "1+1x60", **REJECTION_LABELS, mode="audit"
        ),
        {30: []},
    ),
    "an unchecked batch": AlertCase(
        STEADY_REPLICA
        | REPLICA_A.build_series(
            "batches_unchecked_total", "_x10 1x50", topic="orders", cause="overflow"
        ),
        {
            9: [],
            11: [build_alert_selector("BatchesUnchecked", topic="orders", cause="overflow")],
            17: [],
        },
    ),
    "a registry outage": AlertCase(
        STEADY_REPLICA
        | build_registry_call_series(error_values="_x10 9+9x19 180x30", ok_values="5x29 6+1x30"),
        {15: [], 18: [build_alert_selector("RegistryFailing")], 40: []},
    ),
    "a registry that never responded": AlertCase(
        STEADY_REPLICA | build_registry_call_series(error_values="2+2x60", ok_values="_"),
        {8: [build_alert_selector("RegistryFailing")]},
    ),
    "one failed call": AlertCase(
        STEADY_REPLICA | build_registry_call_series(error_values="_x10 1x50", ok_values="5x60"),
        {minute: [] for minute in range(10, 20)},
    ),
    "rare failed calls": AlertCase(
        STEADY_REPLICA | build_registry_call_series(error_values="1+1x60", ok_values="50+50x60"),
        {30: []},
    ),
    "lookup results become stale, until they are refreshed": AlertCase(
        STEADY_REPLICA | REPLICA_A.build_series("registry_staleness_seconds", "30+60x29 20x30"),
        {12: [], 17: [build_alert_selector("RegistryStale", instance="a")], 32: []},
    ),
    "held requests time out": AlertCase(
        STEADY_REPLICA | REPLICA_A.build_series("hold_timeouts_total", "0x9 1x50"),
        {9: [], 11: [build_alert_selector("ProducersBlocked")], 17: []},
    ),
    "dead letters": AlertCase(
        STEADY_REPLICA
        | build_dead_letter_series("1+1x60", "written")
        | build_dead_letter_series("_x10 3x50", "dropped")
        | build_dead_letter_series("_x30 3x30", "failed"),
        {
            9: [],
            11: [build_alert_selector("DeadLettersLost", topic="orders", outcome="dropped")],
            20: [],
            31: [build_alert_selector("DeadLettersLost", topic="orders", outcome="failed")],
        },
    ),
    "an invalid configuration, until it is fixed": AlertCase(
        REPLICA_A.build_process_series("1x60", config_current="1x9 0x19 1x30")
        | REPLICA_B.build_process_series("1x60"),
        {12: [], 16: [build_alert_selector("ReloadFailed", instance="a")], 31: []},
    ),
    "a certificate nears expiry, and is renewed": AlertCase(
        STEADY_REPLICA
        | build_certificate_series(f"{14 * SECONDS_PER_DAY + 600}x29 {90 * SECONDS_PER_DAY}x30"),
        {9: [], 11: [EXPIRING_ALERT], 31: []},
    ),
    "a certificate's last days": AlertCase(
        STEADY_REPLICA | build_certificate_series(f"{2 * SECONDS_PER_DAY + 600}x60"),
        {
            9: [EXPIRING_ALERT],
            11: [
                EXPIRING_ALERT,
                build_alert_selector("CertificateAboutToExpire", file="proxy.pem"),
            ],
        },
    ),
    "a proxy stops responding": AlertCase(
        REPLICA_A.build_process_series(
            "1x9 0x50", start_time="1x9 stale", config_current="1x9 stale"
        ),
        {12: [], 16: [build_alert_selector("Down", instance="a")]},
    ),
    "another job's target stops responding": AlertCase(
        STEADY_REPLICA | {format_series_selector("up", job="database", instance="d"): "0x60"},
        {30: []},
    ),
}


def test_promtool_accepts_the_rules():
    assert run_tool("promtool", "check", "rules", *RULE_FILES).count("SUCCESS") == len(RULE_FILES)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_exactly_the_expected_alerts_fire(case, tmp_path):
    query = 'count without (alertstate, severity, job, event) (ALERTS{alertstate="firing"})'
    expected = [
        (f"{minute}m", query, dict.fromkeys(alerts, "1"))
        for minute, alerts in case.firing_by_minute.items()
    ]
    assert_rule_results(tmp_path, "1m", case.series, expected)


def test_every_alert_fires_in_some_case():
    fired_alerts = str([case.firing_by_minute for case in CASES.values()])
    names = [
        rule["alert"] for group in load_rule_groups() for rule in group["rules"] if "alert" in rule
    ]
    assert names
    assert [name for name in names if f'"{name}"' not in fired_alerts] == []


def test_increases_add_up_across_replicas_and_restarts(tmp_path):
    series = (
        REPLICA_A.build_process_series("1x60", start_time="1x19 2x40")
        | build_rejection_series("_x5 4x9 6x4 3x40")
        | REPLICA_B.build_process_series("1x30 stale")
        | build_rejection_series("_x30 10 stale", REPLICA_B)
    )
    query = "round(sum(sum_over_time(job:schemagate_events:increase5m[1h])) / 5)"
    assert_rule_results(tmp_path, "1m", series, [("60m", query, {"{}": str(6 + 3 + 10)})])
