"""Which topics the dashboard lists as clean, after ten days of one scrape an hour.

The last seven days begin at hour 72.
"""

from typing import NamedTuple

import pytest

from .dashboard import get_clean_topics_query
from .rule_evaluation import ScrapedReplica, Series, assert_rule_results, format_series_selector

REPLICA_A, REPLICA_B = ScrapedReplica("a"), ScrapedReplica("b")
ALWAYS_UP = "1x240"
RESTARTED_REPLICA = REPLICA_A.build_process_series(ALWAYS_UP, start_time="1x149 2x90")


class CleanTopicCase(NamedTuple):
    series: Series
    is_listed: bool


def build_mode_series(
    mode: str, values: str, replica: ScrapedReplica = REPLICA_A, owner: str = "shop"
) -> Series:
    return replica.build_series("topic_info", values, topic="orders", mode=mode, owner=owner)


def build_checked_series(values: str, replica: ScrapedReplica = REPLICA_A) -> Series:
    return replica.build_series("records_checked_total", values, topic="orders")


def build_invalid_series(values: str, replica: ScrapedReplica = REPLICA_A) -> Series:
    labels = {"topic": "orders", "reason": "bad_payload", "mode": "audit"}
    return replica.build_series("records_invalid_total", values, **labels)


def build_unchecked_series(values: str) -> Series:
    return REPLICA_A.build_series(
        "batches_unchecked_total", values, topic="orders", cause="registry_down"
    )


def build_auditing_replica(values: str, replica: ScrapedReplica = REPLICA_A) -> Series:
    """Returns the series of a replica that has traffic while `values` counts up from 1."""
    up_values = values.replace("+1", "")
    return (
        replica.build_process_series(up_values)
        | build_mode_series("audit", up_values, replica)
        | build_checked_series(values, replica)
    )


CLEAN_HISTORY = build_auditing_replica("1+1x240")
SHORT_LIVED_REPLICA = build_auditing_replica("_x100 1+1x9 stale", REPLICA_B)
STAGING_REPLICA = ScrapedReplica("a", namespace="staging")
CASES = {
    "steady traffic": CleanTopicCase(CLEAN_HISTORY, True),
    "a violation eight days ago": CleanTopicCase(
        CLEAN_HISTORY | build_invalid_series("_x48 5x192"), True
    ),
    "a violation six days ago, whose series starts at one": CleanTopicCase(
        CLEAN_HISTORY | build_invalid_series("_x96 1x144"), False
    ),
    "an old violation and a new one": CleanTopicCase(
        CLEAN_HISTORY | build_invalid_series("5x199 6x40"), False
    ),
    "a violation in the last scrape": CleanTopicCase(
        CLEAN_HISTORY | build_invalid_series("_x240 1"), False
    ),
    "an unchecked batch": CleanTopicCase(
        CLEAN_HISTORY | build_unchecked_series("_x96 1x144"), False
    ),
    "an unchecked batch eight days ago": CleanTopicCase(
        CLEAN_HISTORY | build_unchecked_series("_x48 1x192"), True
    ),
    "a restart after an old violation": CleanTopicCase(
        CLEAN_HISTORY | RESTARTED_REPLICA | build_invalid_series("5x149 stale"), True
    ),
    "a restart does not hide a violation": CleanTopicCase(
        CLEAN_HISTORY | RESTARTED_REPLICA | build_invalid_series("_x100 1x49 stale"), False
    ),
    "a restart to the same count": CleanTopicCase(
        CLEAN_HISTORY | RESTARTED_REPLICA | build_invalid_series("1x240"), False
    ),
    "a clean replica came and went": CleanTopicCase(CLEAN_HISTORY | SHORT_LIVED_REPLICA, True),
    "a replica with a violation came and went": CleanTopicCase(
        CLEAN_HISTORY | SHORT_LIVED_REPLICA | build_invalid_series("_x109 1 stale", REPLICA_B),
        False,
    ),
    "every replica was replaced": CleanTopicCase(
        build_auditing_replica("1+1x149 stale") | build_auditing_replica("_x150 1+1x90", REPLICA_B),
        True,
    ),
    "no traffic this week": CleanTopicCase(
        CLEAN_HISTORY | build_checked_series("1+1x49 50x190"), False
    ),
    "one batch this week, and a restart since": CleanTopicCase(
        REPLICA_A.build_process_series(ALWAYS_UP, start_time="1x59 2x89 3x90")
        | build_mode_series("audit", "1x59 stale _x39 1x49 stale")
        | build_checked_series("500x59 stale _x39 500x49 stale"),
        True,
    ),
    "audited for six days": CleanTopicCase(
        build_auditing_replica("_x96 1+1x144") | REPLICA_A.build_process_series(ALWAYS_UP), False
    ),
    "six days of history": CleanTopicCase(build_auditing_replica("_x96 1+1x144"), False),
    "two days missing from the history": CleanTopicCase(
        build_auditing_replica("1+1x99 stale _x47 1+1x92"), False
    ),
    "three hours missing from the history": CleanTopicCase(
        build_auditing_replica("1+1x99 stale _x2 1+1x137"), True
    ),
    "enforced by now": CleanTopicCase(
        CLEAN_HISTORY
        | build_mode_series("audit", "1x199 stale")
        | build_mode_series("enforce", "_x200 1x40"),
        False,
    ),
    "off for a while": CleanTopicCase(
        CLEAN_HISTORY
        | build_mode_series("audit", "1x99 stale _x9 1x130")
        | build_mode_series("off", "_x100 1x9 stale"),
        False,
    ),
    "without a policy for a while": CleanTopicCase(
        CLEAN_HISTORY | build_mode_series("audit", "1x99 stale _x9 1x130"), False
    ),
    "a new owner": CleanTopicCase(
        CLEAN_HISTORY
        | build_mode_series("audit", "1x99 stale", owner="former")
        | build_mode_series("audit", "_x100 1x140"),
        True,
    ),
    "a replica cannot be scraped": CleanTopicCase(
        CLEAN_HISTORY | {format_series_selector("up", **REPLICA_B.labels): "0x240"}, False
    ),
    "a violation in another cluster": CleanTopicCase(
        CLEAN_HISTORY
        | build_auditing_replica("1+1x240", STAGING_REPLICA)
        | build_invalid_series("_x96 1x144", STAGING_REPLICA),
        True,
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_topic_is_listed_only_after_seven_clean_days(case, tmp_path):
    expected_rows = (
        {format_series_selector("", job="proxies", topic="orders", owner="shop"): "1"}
        if case.is_listed
        else {}
    )
    assert_rule_results(
        tmp_path, "1h", case.series, [("240h", f"sgn({get_clean_topics_query()})", expected_rows)]
    )
