"""Compares the proxy's validation results with those that a fixture expects."""

from typing import Any

from clients.behaviour import INVALID_RECORD
from harness.proxy import Proxy
from support.records import create_producer, send_records

from .fixture_files import decode_record


def assert_validation_results(proxy: Proxy, topic: str, records: list[dict[str, Any]]) -> None:
    """Produces each of `records` in its own batch.

    A record's `verdict` is `valid`, the reason for its rejection, or `unvalidated` if the proxy
    must forward it because a lookup failed. Its optional `logged` is a substring of the log.
    """
    producer = create_producer(proxy.bootstrap)
    for record in records:
        counts_before = _count_batches_by_result(proxy)
        [error] = send_records(producer, topic, [decode_record(record)])
        counts = _count_batches_by_result(proxy)
        results = [name for name, count in counts.items() if count > counts_before.get(name, 0)]

        assert (results or ["valid"]) == [record["verdict"]], record
        is_forwarded = record["verdict"] in ("valid", "unvalidated")
        assert (error and error.code()) == (None if is_forwarded else INVALID_RECORD), record
        if "logged" in record:
            proxy.wait_for_log(topic, record["logged"], timeout=5)


def _count_batches_by_result(proxy: Proxy) -> dict[str, float]:
    """The number of batches with each result other than `valid`, for a proxy with one topic."""
    counts = {"unvalidated": proxy.fetch_metric("schemagate_batches_unchecked_total")}
    for sample in proxy.fetch_metrics():
        if sample.name == "schemagate_batches_rejected_total":
            counts[sample.labels["reason"]] = sample.value
    return counts
