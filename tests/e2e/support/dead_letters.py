"""Builds dead letters and their policy, and waits for the proxy to write them."""

from typing import Any

from harness.proxy import Proxy
from harness.wait import wait_until

from .records import FullRecord

DEAD_LETTER_HEADERS = [
    f"schemagate.{name}"
    for name in ("reason", "error", "topic", "partition", "client_id", "principal", "transactional")
]
DEAD_LETTERS_METRIC = "schemagate_dead_letters_total"


def build_dead_letter_policy(*topics: str, **settings: Any) -> list[dict[str, Any]]:
    return [{"topics": list(topics), "dead_letter": "{topic}.dlq", **settings}]


def build_dead_letter(
    record: FullRecord, topic: str, reason: str = "unknown_schema", record_index: int = 0
) -> FullRecord:
    """Returns the dead letter that the proxy would write for `record`."""
    header_values = (
        reason,
        f"{topic} value, record {record_index}: -",
        topic,
        record.partition,
        "app",
        "",
        "false",
    )
    dead_letter_headers = tuple(
        (name, str(value).encode())
        for name, value in zip(DEAD_LETTER_HEADERS, header_values, strict=True)
    )
    return record._replace(headers=record.headers + dead_letter_headers, partition=0)


def wait_for_dead_letters(proxy: Proxy, count: int, outcome: str = "written") -> None:
    wait_until(
        lambda: proxy.fetch_metric(DEAD_LETTERS_METRIC, outcome=outcome) >= count,
        f"{count} {outcome}",
        30,
    )
