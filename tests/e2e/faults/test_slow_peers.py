"""Stalled peers use bounded memory, and do not block a healthy producer."""

import itertools
import resource
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka.cimpl import NewTopic

from harness import orders
from harness.client import SyncProducer
from harness.ports import HOST
from harness.proxy import Proxy
from harness.wait import wait_until
from support import wire
from support.batches import build_batch, build_padded_batch
from support.resource_usage import MIB, OVERHEAD_MIB, ResourceUsage, wait_until_idle
from support.stalled_connections import StalledConnections

pytestmark = pytest.mark.fake_registry

# The proxy reads only the framing of a batch for a topic without a policy.
UNVALIDATED_BATCH = build_padded_batch(MIB)
_topic_numbers = itertools.count()


@pytest.fixture
def kafka(three_broker_cluster):
    return three_broker_cluster


@pytest.fixture
def topic(kafka) -> str:
    """On broker 1 alone, so that it does not depend on a broker that a test stalls."""
    topic_name = f"orders.slow{next(_topic_numbers)}"
    new_topic = NewTopic(
        topic_name, 1, replica_assignment=[[1]], config={"min.insync.replicas": "1"}
    )
    kafka.admin.create_topics([new_topic])[topic_name].result()
    wait_until(lambda: kafka.fetch_end_offsets(topic_name), f"the leader of {topic_name}")
    return topic_name


@pytest.fixture
def memory_mib() -> int:
    return 512


@pytest.fixture
def proxy(start_proxy, memory_mib) -> Proxy:
    proxy = start_proxy(limits={"memory": f"{memory_mib}MiB"})
    proxy.wait_for_log("broker 3 is at")
    return proxy


class HealthyProducer:
    """A standard producer that connects before the peers stall."""

    def __init__(self, proxy: Proxy, topic: str, schema_id: int):
        self.sent_values: list[bytes] = []
        self._topic = topic
        self._schema_id = schema_id
        self._producer = SyncProducer(proxy.bootstrap, {"enable.idempotence": True})
        # Otherwise the first record waits for the next metadata refresh.
        self._producer.producer.list_topics(topic)
        self.assert_can_produce()

    def assert_can_produce(self) -> None:
        """Sends small batches, and one near the default size limit of clients and brokers."""
        for padding in (10, 900_000, 10):
            self.sent_values.append(
                orders.encode_valid_order(self._schema_id, len(self.sent_values), "x" * padding)
            )
            start_time = time.monotonic()
            assert self._producer.send(self._topic, self.sent_values[-1]) is None
            print(f"{padding} bytes took {time.monotonic() - start_time:.2f} s")


@pytest.fixture
def healthy_producer(kafka, proxy, topic, schema_id, memory_mib) -> Iterator[HealthyProducer]:
    """On teardown, verifies the topic's contents and the proxy's peak memory."""
    yield (producer := HealthyProducer(proxy, topic, schema_id))
    assert kafka.read_values(topic) == producer.sent_values
    print(f"the peak was {(peak_mib := ResourceUsage.measure(proxy).peak_mib):.0f} MiB")
    assert peak_mib < memory_mib + OVERHEAD_MIB


@contextmanager
def suspend_broker_3(kafka) -> Iterator[None]:
    with kafka.brokers[3].process.suspend():
        yield
    wait_until(lambda: len(kafka.admin.list_topics(timeout=30).brokers) == 3, "broker 3 to return")


@pytest.mark.parametrize("frame_size", [2 * MIB, 99 * MIB], ids=["2MiB", "99MiB"])
def test_300_connections_stalled_mid_frame(proxy, healthy_producer, frame_size):
    incomplete_frame = wire.build_produce_request("unread", bytes(frame_size)).encode_frame()[:-10]

    with StalledConnections(proxy.get_broker_port(1), 300) as stalled_connections:
        stalled_connections.send_until_blocked(itertools.repeat(incomplete_frame))
        healthy_producer.assert_can_produce()


@pytest.mark.parametrize("memory_mib", [64])
@pytest.mark.parametrize("frame_size", [30_000, MIB], ids=["30kB", "1MiB"])
def test_300_trickling_connections_stay_open(proxy, healthy_producer, frame_size):
    incomplete_frame = wire.build_produce_request("unread", bytes(frame_size)).encode_frame()[:-100]

    with StalledConnections(proxy.get_broker_port(1), 300) as trickling_connections:
        trickling_connections.send_until_blocked(itertools.repeat(incomplete_frame))
        for _ in range(12):
            trickling_connections.send_one_byte()
            healthy_producer.assert_can_produce()
            time.sleep(1)
        assert proxy.fetch_metric("schemagate_connection_errors_total") == 0


@pytest.mark.parametrize("should_authenticate", [True, False], ids=["announced", "unauthenticated"])
def test_300_connections_that_get_little_memory(proxy, healthy_producer, should_authenticate):
    """They either announce 99 MiB and send 100 bytes, or send 500 kB before authentication."""
    if should_authenticate:
        incomplete_frame = wire.build_produce_request("unread", bytes(99 * MIB)).encode_frame()[
            :100
        ]
    else:
        login_request = wire.Request(wire.SASL_AUTHENTICATE_API_KEY, 2, bytes(500_000))
        incomplete_frame = login_request.encode_frame()[:-10]
    initial_mib = ResourceUsage.measure(proxy).resident_mib

    with StalledConnections(
        proxy.get_broker_port(1), 300, should_authenticate=should_authenticate
    ) as stalled_connections:
        stalled_connections.send_until_blocked(itertools.repeat(incomplete_frame))
        wait_until_idle(proxy)
        assert ResourceUsage.measure(proxy).resident_mib - initial_mib < 32
        healthy_producer.assert_can_produce()


@pytest.mark.parametrize(
    ("connection_count", "memory_mib", "may_exceed_memory"),
    [(100, 128, False), (300, 128, False), (300, 16, True)],
    ids=["100", "300", "300-16MiB"],
)
def test_clients_that_never_read(
    proxy, healthy_producer, topic, connection_count, may_exceed_memory
):
    """Whether 300 clients fill the pool of a 16 MiB budget, and so are closed, varies by run."""
    for _ in range(2):
        healthy_producer.assert_can_produce()
    fetch_frames = wire.build_fetch_v4_request(topic, 3 * MIB).encode_frame() * 4

    with StalledConnections(proxy.get_broker_port(1), connection_count) as stalled_connections:
        stalled_connections.send_until_blocked(itertools.repeat(fetch_frames))
        wait_until_idle(proxy)
        healthy_producer.assert_can_produce()
        assert may_exceed_memory or "waited for memory" not in proxy.log


def test_a_stalled_broker(kafka, proxy, healthy_producer):
    # An invalid partition makes the proxy copy the request, which it must hold until it is written.
    request = wire.build_multi_topic_produce_request(
        {"orders.none": [build_batch([b"{}"])], "unread": [UNVALIDATED_BATCH] * 3}
    )

    with (
        StalledConnections(proxy.get_broker_port(3), 100) as stalled_connections,
        suspend_broker_3(kafka),
    ):
        stalled_connections.send_until_blocked(itertools.repeat(request.encode_frame() * 3))
        healthy_producer.assert_can_produce()


def test_300_connections_that_wait_for_the_registry(registry, proxy, healthy_producer):
    batches_by_topic = {
        "orders.none": [build_batch([orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 0)])],
        "unread": [UNVALIDATED_BATCH],
    }

    with (
        registry.inject_fault("connection-refused"),
        StalledConnections(proxy.get_broker_port(1), 300) as stalled_connections,
    ):
        stalled_connections.send_until_blocked(
            itertools.repeat(
                wire.build_multi_topic_produce_request(batches_by_topic, acks=0).encode_frame() * 2
            )
        )
        healthy_producer.assert_can_produce()


@pytest.mark.parametrize("memory_mib", [128])
def test_many_invalid_partitions_queued_for_a_stalled_broker(kafka, proxy, healthy_producer):
    """Each request is 120 kB, and its rejections must be kept until the broker responds."""
    request = wire.build_multi_topic_produce_request({"orders." + "x" * 240: [b""] * 20_000})

    with (
        StalledConnections(proxy.get_broker_port(3), 30) as stalled_connections,
        suspend_broker_3(kafka),
    ):
        stalled_connections.send_until_blocked(itertools.repeat(request.encode_frame()))
        wait_until_idle(proxy)
        healthy_producer.assert_can_produce()


def test_the_proxy_survives_file_descriptor_exhaustion(
    registry, proxy, healthy_producer, topic, schema_id
):
    descriptor_limit = ResourceUsage.measure(proxy).descriptor_count + 20
    resource.prlimit(
        proxy.process.pid, resource.RLIMIT_NOFILE, (descriptor_limit, descriptor_limit)
    )

    with ExitStack() as idle_connections:
        for _ in range(60):
            idle_connections.enter_context(socket.create_connection((HOST, proxy.port)))
        proxy.wait_for_log("file descriptors ran out")
        healthy_producer.assert_can_produce()
        wait_until_idle(proxy)

    new_producer = HealthyProducer(proxy, topic, registry.register_new_version(topic))
    healthy_producer.sent_values += new_producer.sent_values
