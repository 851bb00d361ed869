"""Slow and throttled clients keep their connections, and the throughput that they get directly.

Each test runs the same clients through the proxy and directly, at the same time. The default loads
are scaled down together with `limits.memory`. Set SCHEMAGATE_FULL_LOAD=1 for the full sizes.
"""

import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
from confluent_kafka import Producer

from harness import orders
from harness.ports import HOST
from harness.proxy import Proxy
from support import wire
from support.batches import build_raw_batch, encode_record
from support.raw_producer import parse_first_partition_result
from support.resource_usage import MIB, OVERHEAD_MIB, ResourceUsage

pytestmark = pytest.mark.fake_registry

UPLOAD_BYTES_PER_S = 110_000
DOWNLOAD_BYTES_PER_S = 200_000
QUOTA_BYTES_PER_S = 200_000
MIN_THROUGHPUT_RATIO = 0.9
_TICK_S = 0.1


class LoadParameters(NamedTuple):
    client_count: int
    memory_mib: int
    duration_s: int
    request_bytes: int = 1_000_000


class TopicEndpoint(NamedTuple):
    port: int
    topic: str
    schema_id: int


class ComparedEndpoints(NamedTuple):
    proxied: TopicEndpoint
    direct: TopicEndpoint


def parametrize_load(full: LoadParameters, scaled: list[LoadParameters]) -> pytest.MarkDecorator:
    loads = [full] if os.environ.get("SCHEMAGATE_FULL_LOAD") else scaled
    return pytest.mark.parametrize(
        "load", loads, ids=lambda load: f"{load.client_count}-clients-{load.memory_mib}MiB"
    )


@pytest.fixture
def proxy(start_proxy, load) -> Iterator[Proxy]:
    """On teardown, verifies that the proxy closed no connection and stayed within its memory."""
    yield (proxy := start_proxy(limits={"memory": f"{load.memory_mib}MiB"}))
    print(f"the peak was {(peak_mib := ResourceUsage.measure(proxy).peak_mib):.0f} MiB")
    assert peak_mib < load.memory_mib + OVERHEAD_MIB
    assert proxy.fetch_metric("schemagate_connection_errors_total") == 0


@pytest.fixture
def routes(kafka, registry, proxy, create_topic) -> ComparedEndpoints:
    def create_route(port: int) -> TopicEndpoint:
        topic = create_topic()
        return TopicEndpoint(port, topic, registry.register_schema(f"{topic}-value", orders.SCHEMA))

    return ComparedEndpoints(
        create_route(proxy.port), create_route(kafka.brokers[1].ports["PLAINTEXT"])
    )


def run_clients(
    routes: ComparedEndpoints, load: LoadParameters, run_client: Callable[[TopicEndpoint], float]
) -> list[float]:
    """Runs `load.client_count` clients on each route, and sums their results for each route."""
    with ThreadPoolExecutor(2 * load.client_count) as executor:
        results = list(executor.map(run_client, routes * load.client_count))
    return [sum(results[0::2]), sum(results[1::2])]


def assert_similar_throughput(proxied: float, direct: float, unit: str) -> None:
    print(f"{proxied:.0f} {unit} through the proxy, and {direct:.0f} directly")
    assert proxied >= MIN_THROUGHPUT_RATIO * direct > 0


def connect_slow_link(route: TopicEndpoint) -> socket.socket:
    """The socket's buffers are small, so that they do not hide backpressure from the client."""
    connection = socket.socket()
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        connection.setsockopt(socket.SOL_SOCKET, option, 64 << 10)
    connection.settimeout(60)
    connection.connect((HOST, route.port))
    return connection


def build_produce_frame(route: TopicEndpoint, size: int) -> bytes:
    batch = build_raw_batch(
        encode_record(orders.encode_valid_order(route.schema_id, 0, "x" * size))
    )
    return wire.build_produce_request(route.topic, batch).encode_frame()


def count_stored_records(kafka, route: TopicEndpoint) -> int:
    return kafka.fetch_end_offsets(route.topic)[0]


@parametrize_load(
    LoadParameters(120, 512, 28),
    [LoadParameters(30, 52, 11, 400_000), LoadParameters(60, 64, 9, 300_000)],
)
def test_producers_on_slow_links(kafka, routes, load):
    frames = {route: build_produce_frame(route, load.request_bytes) for route in routes}
    request_count = load.duration_s * UPLOAD_BYTES_PER_S // load.request_bytes
    chunk_size = int(UPLOAD_BYTES_PER_S * _TICK_S)

    def upload_requests(route: TopicEndpoint) -> float:
        """Returns the acknowledged kB/s. Time lost to backpressure is not made up."""
        frame, start_time = frames[route], time.monotonic()
        with connect_slow_link(route) as connection, connection.makefile("rb") as responses:
            for _ in range(request_count):
                for offset in range(0, len(frame), chunk_size):
                    time.sleep(_TICK_S)
                    connection.sendall(frame[offset : offset + chunk_size])
                response = responses.read(int.from_bytes(responses.read(4)))
                assert response, "the connection was closed"
                assert parse_first_partition_result(response).error_code == 0
        return request_count * len(frame) / 1000 / (time.monotonic() - start_time)

    assert_similar_throughput(*run_clients(routes, load, upload_requests), "kB/s")
    assert count_stored_records(kafka, routes.proxied) == load.client_count * request_count


@parametrize_load(
    LoadParameters(130, 512, 75), [LoadParameters(16, 64, 12), LoadParameters(12, 24, 12, 500_000)]
)
def test_producers_with_a_backlog_under_a_broker_quota(kafka, routes, load):
    record_bytes = 90_000
    # The excess fills the socket buffers, so that the proxy's writes to the broker block.
    record_count = (load.duration_s * QUOTA_BYTES_PER_S + 10 * MIB) // record_bytes
    clients = [
        (route, f"{route.topic}-{index}") for index in range(load.client_count) for route in routes
    ]
    with wire.KafkaConnection(routes.direct.port) as connection:
        client_ids = [client_id for _, client_id in clients]
        assert connection.send_request(
            wire.build_produce_quota_request(client_ids, QUOTA_BYTES_PER_S)
        )
    producers = [
        Producer(
            {
                "bootstrap.servers": f"{HOST}:{route.port}",
                "client.id": client_id,
                "batch.size": load.request_bytes,
                "log_level": 0,
            }
        )
        for route, client_id in clients
    ]
    for producer, (route, _) in zip(producers, clients, strict=True):
        producer.list_topics(route.topic, 30)
    end_time = time.monotonic() + load.duration_s
    for producer, (route, client_id) in zip(producers, clients, strict=True):
        value = orders.encode_valid_order(route.schema_id, 0, "x" * record_bytes)
        for number in range(record_count):
            producer.produce(route.topic, value, f"{client_id}-{number}")

    time.sleep(max(0, end_time - time.monotonic()))

    written_counts = [count_stored_records(kafka, route) for route in routes]
    for producer in producers:
        producer.purge()
    assert_similar_throughput(*written_counts, "records")
    assert written_counts[1] < 0.8 * load.client_count * record_count, "the quota did not apply"
    keys = [record.key for record in kafka.read_records(routes.proxied.topic)]
    assert len(keys) == len(set(keys))


@parametrize_load(
    LoadParameters(250, 128, 40), [LoadParameters(62, 32, 8), LoadParameters(80, 16, 8)]
)
def test_slow_consumers(routes, load):
    for route in routes:
        frame = build_produce_frame(route, load.request_bytes)
        with wire.KafkaConnection(route.port) as connection:
            for _ in range(3):
                connection.send_bytes(frame)
                assert parse_first_partition_result(connection.receive_response()).error_code == 0
    # The excess fills the socket buffers, so that the proxy's writes to the client block.
    fetch_count = load.duration_s * DOWNLOAD_BYTES_PER_S // (3 * load.request_bytes) + 3

    def download_responses(route: TopicEndpoint) -> float:
        """Returns the received kB/s."""
        fetch_frame = wire.build_fetch_v4_request(route.topic, 3 * MIB).encode_frame()
        chunk_size, received_bytes = int(DOWNLOAD_BYTES_PER_S * _TICK_S), 0
        with connect_slow_link(route) as connection, connection.makefile("rb") as responses:
            connection.sendall(fetch_frame * fetch_count)
            end_time = time.monotonic() + load.duration_s
            while time.monotonic() < end_time:
                assert len(responses.read(chunk_size)) == chunk_size, "the connection was closed"
                received_bytes += chunk_size
                time.sleep(_TICK_S)
        return received_bytes / 1000 / load.duration_s

    assert_similar_throughput(*run_clients(routes, load, download_responses), "kB/s")
