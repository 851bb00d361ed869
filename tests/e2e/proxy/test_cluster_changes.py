"""Three brokers and two proxies under load, while leaders move and servers restart."""

from contextlib import ExitStack

import pytest

from harness.ports import PortBlock
from harness.wait import wait_until
from support import wire
from support.partition_leaders import create_three_broker_cluster, move_leaders
from support.traffic import (
    BackgroundProducer,
    assert_no_broker_address_leaked,
    assert_schema_enforced,
)

PARTITION_COUNT = 3


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with create_three_broker_cluster(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


def test_a_permanently_removed_broker_is_no_longer_advertised(
    kafka, java_driver, proxy, create_route
):
    route = create_route(proxy.bootstrap, PARTITION_COUNT)
    temporary_broker = kafka.add_broker(5)

    def is_advertised() -> bool:
        with wire.KafkaConnection(proxy.get_broker_port(1)) as connection:
            responses = [
                connection.send_request(request)
                for request in (
                    wire.build_metadata_request(12),
                    wire.build_describe_cluster_request(),
                )
            ]
        for response in responses:
            assert wire.encode_endpoint(proxy.get_broker_port(1)) in response
            assert wire.encode_endpoint(temporary_broker.ports["PLAINTEXT"]) not in response
        return any(
            wire.encode_endpoint(proxy.get_broker_port(5)) in response for response in responses
        )

    with ExitStack() as exit_stack:
        exit_stack.callback(lambda: kafka.brokers.pop(5).kill())
        temporary_broker.start()
        wait_until(is_advertised, "the new broker to be advertised")
    wait_until(lambda: not is_advertised(), "the removed broker to be left out")

    # Its address is still in state_dir.
    proxy.restart()
    assert not is_advertised()
    assert_schema_enforced(java_driver, route)


@pytest.mark.timeout(600)
def test_idempotent_producers_lose_and_duplicate_nothing(
    kafka, java_driver, librdkafka_driver, create_proxy, load_balancer, create_route, tmp_path
):
    proxies = [load_balancer.start_proxy(create_proxy()), load_balancer.start_proxy(create_proxy())]
    routes = [create_route(load_balancer.bootstrap, PARTITION_COUNT) for _ in range(2)]
    topics = [route.topic for route in routes]
    move_leaders(kafka, topics, [1, 2, 3], tmp_path)
    producers = [
        BackgroundProducer(java_driver, routes[0]),
        BackgroundProducer(librdkafka_driver, routes[1]),
    ]
    restarted_broker = kafka.brokers[3]
    former_port = restarted_broker.ports["PLAINTEXT"]

    def wait_for_progress() -> None:
        for producer in producers:
            producer.wait_for_progress()

    with ExitStack() as exit_stack:
        for producer in producers:
            exit_stack.enter_context(producer)
        wait_for_progress()

        move_leaders(kafka, topics, [2, 3, 1], tmp_path)
        wait_for_progress()

        restarted_broker.kill()
        wait_for_progress()

        # One broker is new, and the other comes back at another address.
        extra_ports = PortBlock()
        exit_stack.callback(extra_ports.release)
        restarted_broker.ports["PLAINTEXT"] = extra_ports.allocate_ports()
        restarted_broker.start_process()
        kafka.add_broker(4).start()
        restarted_broker.wait_until_ready()
        move_leaders(kafka, topics, [4, 1, 3], tmp_path)
        wait_for_progress()

        for proxy in proxies:
            assert proxy.stop() == 0
            wait_for_progress()
            proxy.start()
        wait_for_progress()

    for producer in producers:
        producer.assert_no_loss_or_duplicates()
    assert_no_broker_address_leaked(load_balancer, kafka, former_port)
    for proxy in proxies:
        assert any(
            connection.target_port == proxy.get_broker_port(4)
            for connection in load_balancer.connections
        )
