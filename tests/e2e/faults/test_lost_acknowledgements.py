"""What an idempotent producer does when a rejection coincides with a lost acknowledgement.

Each case also runs on the broker's own INVALID_RECORD, which shows that the proxy does not cause
the duplicate.
"""

import socket

import pytest

from clients.interceptor import ProduceInterceptor
from clients.topic_route import TopicRoute

pytestmark = pytest.mark.fake_registry


class DisconnectingInterceptor(ProduceInterceptor):
    """Disconnects instead of relaying the response to the first request with `trigger_value`."""

    trigger_value: bytes | None = None
    _correlation_id: bytes | None = None

    def _forward_request(self, frame: bytes, upstream: socket.socket) -> None:
        if self.trigger_value and self.trigger_value in frame:
            self.trigger_value, self._correlation_id = None, frame[8:12]
        super()._forward_request(frame, upstream)

    def _forward_response(self, frame: bytes, client: socket.socket) -> None:
        if frame[4:8] == self._correlation_id:
            self._correlation_id = None
            raise ConnectionAbortedError
        super()._forward_response(frame, client)


@pytest.mark.parametrize("destination", ["proxy", "broker"])
@pytest.mark.parametrize(("client", "expected_copies"), [("java", 1), ("librdkafka", 2)])
def test_only_librdkafka_duplicates_the_unacknowledged_batch(
    request, kafka, registry, proxy, create_topic, client, expected_copies, destination
):
    via_proxy = destination == "proxy"
    config = {"cleanup.policy": "delete" if via_proxy else "compact"}
    with DisconnectingInterceptor(proxy.bootstrap if via_proxy else kafka.bootstrap) as interceptor:
        rejected_route, written_route = (
            TopicRoute(
                kafka,
                topic,
                interceptor.bootstrap,
                registry.url,
                registry.register_new_version(topic),
                via_proxy,
            )
            for topic in (create_topic(1, config), create_topic(1, config))
        )
        options = written_route.build_options(idempotent=True, linger_ms=0)
        with request.getfixturevalue(f"{client}_driver").open_producer(options) as producer:
            producer.send(
                [
                    rejected_route.build_valid_record(),
                    first_record := written_route.build_valid_record(),
                ]
            )
            producer.flush()
            second_record = written_route.build_valid_record()
            initial_request_count = len(interceptor.requests)
            interceptor.trigger_value = second_record.value
            with interceptor.hold_requests():
                for count, record in enumerate(
                    (rejected_route.build_invalid_record(), second_record), 1
                ):
                    producer.send([record])
                    interceptor.wait_for_requests(initial_request_count + count)
            outcomes = producer.flush()

    assert len(interceptor.requests) > initial_request_count + 2
    assert [outcome.acknowledged for outcome in outcomes] == [True, True, False, True]
    assert (
        kafka.read_values(written_route.topic)
        == [first_record.value] + [second_record.value] * expected_copies
    )
    assert rejected_route.invalid_values.isdisjoint(kafka.read_values(rejected_route.topic))
