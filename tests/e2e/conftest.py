"""Fixtures that the end-to-end tests share. A shared service starts on first use."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from typing import Any

import pytest

from clients import ClientDriver, catalog
from clients.topic_route import TopicRoute
from harness import orders
from harness.apicurio import ApicurioRegistry
from harness.broker import KAFKA_VERSIONS, LATEST_KAFKA_VERSION
from harness.kafka import KafkaCluster
from harness.ports import HOST, PortBlock
from harness.proxy import Proxy
from support.cloud import FakeCloud
from support.fakes.confluent import FakeConfluentRegistry
from support.pki import CertificateAuthority
from support.programs import start_java_driver
from support.raw_producer import RawProducer
from support.relay import LoadBalancer
from support.topic_fixture import TopicFixture

_topic_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def apicurio(tmp_path_factory) -> Iterator[ApicurioRegistry]:
    with ApicurioRegistry(tmp_path_factory.mktemp("apicurio")) as apicurio:
        yield apicurio


@pytest.fixture
def registry(request) -> Iterator[ApicurioRegistry | FakeConfluentRegistry]:
    """The shared Apicurio, or a new fake for a test that is marked `fake_registry`.

    A `backend` parameter of "apicurio" overrides the marker.
    """
    backend = request.getfixturevalue("backend") if "backend" in request.fixturenames else None
    if backend != "apicurio" and request.node.get_closest_marker("fake_registry"):
        with FakeConfluentRegistry() as fake_registry:
            yield fake_registry
    else:
        yield request.getfixturevalue("apicurio")


@pytest.fixture(scope="session")
def get_shared_cluster(tmp_path_factory) -> Iterator[Callable[[str], KafkaCluster]]:
    """Returns a function from a Kafka version to its shared one-broker cluster."""
    with ExitStack() as exit_stack:
        yield cache(
            lambda version: exit_stack.enter_context(
                KafkaCluster(tmp_path_factory.mktemp("kafka"), version)
            )
        )


@pytest.fixture
def kafka_version() -> str:
    return LATEST_KAFKA_VERSION


def pytest_configure(config) -> None:
    config.addinivalue_line("markers", "every_kafka: run on each supported Kafka version")
    config.addinivalue_line("markers", "fake_registry: make `registry` a fake instead of Apicurio")


def pytest_generate_tests(metafunc) -> None:
    if metafunc.definition.get_closest_marker("every_kafka"):
        metafunc.parametrize("kafka_version", KAFKA_VERSIONS)


@pytest.fixture
def kafka(get_shared_cluster, kafka_version) -> KafkaCluster:
    """The cluster under test. A module overrides this to use a cluster of its own."""
    return get_shared_cluster(kafka_version)


@pytest.fixture
def create_topic(kafka) -> Callable[..., str]:
    """Returns a function that creates a topic with an unused name under `orders.`."""

    def create_topic(partition_count: int = 1, config: dict[str, str] | None = None) -> str:
        topic_name = f"orders.t{next(_topic_numbers):04}"
        kafka.create_topic(topic_name, partition_count, config)
        return topic_name

    return create_topic


@pytest.fixture
def topic(create_topic) -> str:
    return create_topic()


@pytest.fixture
def schema_id(registry, topic) -> int:
    """The id of the Order schema in the subject of `topic`."""
    return registry.register_schema(f"{topic}-value", orders.SCHEMA)


@pytest.fixture
def create_proxy(kafka, registry, tmp_path) -> Iterator[Callable[..., Proxy]]:
    """Returns a function that creates a proxy without starting it.

    Each keyword argument replaces a whole section of proxy.toml.
    """
    proxies: list[Proxy] = []

    def create_proxy(**sections: Any) -> Proxy:
        defaults = {
            "kafka": {"bootstrap": kafka.get_addresses()},
            "registry": {"url": registry.url},
            "policy": [{"topics": ["orders.*"]}],
        }
        proxies.append(Proxy(tmp_path / f"proxy-{len(proxies)}", defaults | sections))
        return proxies[-1]

    yield create_proxy
    for proxy in proxies:
        proxy.close()
    for log_file in sorted(tmp_path.glob("proxy-*/proxy.log")):
        text = log_file.read_text(errors="replace")
        # Pytest shows this only for a test that failed.
        print(f"The end of {log_file}:\n{text[-4000:]}")
        assert "panicked" not in text


@pytest.fixture
def start_proxy(create_proxy) -> Callable[..., Proxy]:
    """Like `create_proxy`, but also starts the proxy."""

    def start_proxy(**sections: Any) -> Proxy:
        proxy = create_proxy(**sections)
        proxy.start()
        return proxy

    return start_proxy


@pytest.fixture
def proxy(start_proxy) -> Proxy:
    """A running proxy for this test, which enforces `orders.*` against `registry`."""
    return start_proxy()


@pytest.fixture
def load_balancer() -> Iterator[LoadBalancer]:
    with closing(LoadBalancer()) as load_balancer:
        yield load_balancer


@pytest.fixture
def create_route(kafka, registry, create_topic) -> Callable[..., TopicRoute]:
    """Returns a function that creates a topic for orders and a route to it via `bootstrap`."""

    def create_route(bootstrap: str, partition_count: int = 1) -> TopicRoute:
        topic = create_topic(partition_count)
        schema_id = registry.register_schema(f"{topic}-value", orders.SCHEMA)
        return TopicRoute(kafka, topic, bootstrap, registry.url, schema_id, via_proxy=True)

    return create_route


@pytest.fixture(scope="session")
def java_driver() -> Iterator[ClientDriver]:
    with start_java_driver() as driver:
        yield driver


@pytest.fixture(scope="session")
def librdkafka_driver() -> Iterator[ClientDriver]:
    with ClientDriver(catalog.LIBRDKAFKA) as driver:
        yield driver


@pytest.fixture(scope="session")
def root_ca(tmp_path_factory) -> CertificateAuthority:
    """Signs the certificates of brokers, proxies and clients."""
    return CertificateAuthority(tmp_path_factory.mktemp("pki"), "Example CA")


@pytest.fixture
def cloud(kafka, create_proxy, root_ca, tmp_path) -> Iterator[FakeCloud]:
    with FakeCloud(create_proxy, root_ca, tmp_path / "home") as cloud:
        yield cloud
        cloud.assert_no_external_requests()


@pytest.fixture
def make_topic_fixture(kafka, topic) -> Callable[..., TopicFixture]:
    """Returns a function that creates a `TopicFixture`, by default for this test's topic."""
    return lambda proxy, target_topic=topic: TopicFixture(kafka, proxy, target_topic)


@pytest.fixture
def build_value_policy(topic) -> Callable[..., list[dict]]:
    """Returns a function from `[policy.value]` settings to the `policy` section for `topic`."""
    return lambda **value_settings: [{"topics": [topic], "value": value_settings}]


@pytest.fixture
def create_serving_proxy(create_proxy) -> Callable[..., Proxy]:
    """Like `create_proxy`, for a proxy that serves the directory `schemas` next to proxy.toml."""

    def create_serving_proxy(**sections) -> Proxy:
        proxy = create_proxy(**{"registry": {"dir": "schemas"}, **sections})
        proxy.config["registry"]["serve"] = f"{HOST}:{proxy.ports.allocate_ports()}"
        return proxy

    return create_serving_proxy


@pytest.fixture
def open_raw_producer(kafka, topic) -> Iterator[Callable[[Proxy], RawProducer]]:
    """Returns a function that connects a `RawProducer` for `topic` to a proxy.

    On teardown, asserts that the topic holds exactly the acknowledged values.
    """
    acknowledged_values: list[bytes] = []
    with ExitStack() as exit_stack:
        yield lambda proxy: exit_stack.enter_context(RawProducer(proxy, topic, acknowledged_values))
    assert kafka.read_values(topic) == acknowledged_values


@pytest.fixture
def dead_letter_topic(kafka, topic) -> str:
    kafka.create_topic(f"{topic}.dlq")
    return f"{topic}.dlq"


@pytest.fixture
def unreachable_address() -> Iterator[str]:
    """A loopback address that is reserved, and on which nothing listens."""
    ports = PortBlock()
    yield f"{HOST}:{ports.allocate_ports()}"
    ports.release()
