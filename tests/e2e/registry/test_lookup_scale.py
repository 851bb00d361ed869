"""Many producers start from an empty `state_dir`, and changes apply to many topics.

`SCHEMAGATE_LOOKUP_PRODUCERS=2000` runs the full size, which takes about three minutes.
"""

import os
import resource
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import orders
from support.fakes.confluent import FakeConfluentRegistry
from support.fakes.server import HttpResponse, Request
from support.raw_producer import RawProducer

PRODUCER_COUNT = int(os.environ.get("SCHEMAGATE_LOOKUP_PRODUCERS", "40"))
MAX_PAGE_SIZE = 1000
MAX_ATTEMPTS = 20
INVALID_RECORD, UNKNOWN_TOPIC = 87, 3


class ListingRegistry(FakeConfluentRegistry):
    """Adds `GET /schemas`."""

    def build_response(self, request: Request) -> HttpResponse:
        if request.path != ["schemas"]:
            return super().build_response(request)
        by_subject = defaultdict(list)
        for version in self.versions:
            if not version.deleted:
                by_subject[version.subject].append(version)
        first_index = -1 if request.query.get("latestOnly") == "true" else 0
        rows = [
            version.document | {"subject": subject, "version": version.number, "id": version.id}
            for subject, versions in sorted(by_subject.items())
            for version in versions[first_index:]
        ]
        limit = min(int(request.query["limit"]), MAX_PAGE_SIZE)
        return HttpResponse(rows[int(request.query["offset"]) :][:limit])


@pytest.fixture
def registry() -> Iterator[ListingRegistry]:
    with ListingRegistry() as registry:
        yield registry


def produce_record(proxy, topic: str, schema_id: int) -> int:
    """Returns the error code. Reconnects when `registry.hold` expires, as a client does."""
    for _ in range(MAX_ATTEMPTS):
        with RawProducer(proxy, topic, []) as producer:
            producer.send_values(orders.encode_valid_order(schema_id, 1))
            try:
                return producer.receive_result().error_code
            except AssertionError, OSError:
                continue
    raise AssertionError(f"no response for schema {schema_id} in {MAX_ATTEMPTS} attempts")


def produce_concurrently(proxy, records: list[tuple[str, int]]) -> list[int]:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    with ThreadPoolExecutor(len(records)) as executor:
        return list(executor.map(lambda record: produce_record(proxy, *record), records))


def test_a_cold_start_serves_every_producer(kafka, registry, start_proxy, topic):
    records = [(topic, registry.register_new_version(topic)) for _ in range(PRODUCER_COUNT)]
    # The scaled run needs a shorter timeout for its producers to reconnect too.
    hold = "25s" if PRODUCER_COUNT >= 1000 else "1s"
    proxy = start_proxy(registry={"url": registry.url, "hold": hold})
    start_time = time.monotonic()

    error_codes = produce_concurrently(proxy, records)

    call_count = len(registry.requests)
    print(
        f"{PRODUCER_COUNT} producers: {call_count} calls in {time.monotonic() - start_time:.1f} s"
    )
    assert error_codes == [0] * PRODUCER_COUNT
    assert len(kafka.read_values(topic)) == PRODUCER_COUNT
    assert call_count <= 1.2 * 2 * PRODUCER_COUNT


def test_deleted_and_superseded_versions_stop_passing(registry, start_proxy, create_topic):
    """Only the topics whose schemas change exist. The proxy validates the others all the same."""
    changed_topics = [create_topic() for _ in range(4)]
    topics = changed_topics + [f"orders.idle{index}" for index in range(PRODUCER_COUNT - 4)]
    records = [(topic, registry.register_new_version(topic)) for topic in topics]
    settings = {
        "registry": {"url": registry.url},
        "policy": [{"topics": ["orders.*"], "value": {"versions": "latest"}}],
    }
    proxy = start_proxy(**settings)
    assert set(produce_concurrently(proxy, records)) <= {0, UNKNOWN_TOPIC}
    if PRODUCER_COUNT < 1000:
        # A result from `state_dir` is due at once, which saves the scaled run 25 s.
        proxy.restart()

    for version in registry.versions[:2]:
        version.deleted = True
    for topic in changed_topics[2:]:
        registry.register_new_version(topic)
    start_time, initial_call_count = time.monotonic(), len(registry.requests)
    if PRODUCER_COUNT < 1000:
        produce_concurrently(proxy, records)
    while produce_concurrently(proxy, records[:4]) != [INVALID_RECORD] * 4:
        assert time.monotonic() - start_time < 45
        time.sleep(0.5)

    elapsed_s, call_count = time.monotonic() - start_time, len(registry.requests)
    print(f"{len(topics)} topics: {elapsed_s:.1f} s and {call_count - initial_call_count} calls")
    assert elapsed_s < 45
    assert proxy.fetch_metric("schemagate_registry_calls_total", outcome="error") == 0
