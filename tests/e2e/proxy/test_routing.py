"""Broker discovery and advertised addresses: bootstrap, restarts, port rules and sidecars."""

import socket
from contextlib import closing

import pytest

from harness.client import SyncProducer
from harness.kafka import KafkaCluster
from harness.ports import HOST
from support import wire
from support.traffic import (
    assert_no_broker_address_leaked,
    assert_schema_enforced,
    assert_survives_restart,
)


def test_advertised_ports_may_differ_from_bound_ones(
    java_driver, kafka, create_proxy, load_balancer, create_route
):
    proxy = load_balancer.start_proxy(create_proxy())

    assert_schema_enforced(java_driver, create_route(load_balancer.bootstrap))

    produce_ports = {
        connection.target_port
        for connection in load_balancer.connections
        if any(wire.find_produced_batches(connection.request_bytes))
    }
    assert produce_ports == {proxy.get_broker_port(1)}
    assert_no_broker_address_leaked(load_balancer, kafka)


@pytest.mark.parametrize("is_unresponsive", [False, True], ids=["closed", "unresponsive"])
def test_an_unusable_bootstrap_address_is_skipped(
    java_driver, kafka, start_proxy, create_route, is_unresponsive
):
    with socket.socket() as unusable_socket:
        unusable_socket.bind((HOST, 0))
        if is_unresponsive:
            # The kernel accepts connections, but nothing reads from them.
            unusable_socket.listen()
        address = f"{HOST}:{unusable_socket.getsockname()[1]}"
        proxy = start_proxy(kafka={"bootstrap": [address, *kafka.get_addresses()]})
        route = create_route(proxy.bootstrap)

        assert_schema_enforced(java_driver, route, timeout_ms=20_000)
        # Later clients must not be routed to the unusable address either.
        for _ in range(4):
            with wire.KafkaConnection(proxy.port) as connection:
                assert wire.encode_endpoint(proxy.get_broker_port(1)) in connection.send_request(
                    wire.build_metadata_request(13)
                )


@pytest.mark.parametrize("keep_state", [True, False], ids=["state-kept", "state-lost"])
def test_clients_continue_after_a_restart_without_bootstrapping(
    java_driver, create_proxy, load_balancer, create_route, keep_state
):
    proxy = load_balancer.start_proxy(create_proxy())

    assert_survives_restart(
        java_driver, create_route(load_balancer.bootstrap), proxy, load_balancer, keep_state
    )


class TestLargeNodeId:
    NODE_ID = 50_001

    @pytest.fixture(scope="class")
    @classmethod
    def kafka(cls, tmp_path_factory):
        with KafkaCluster(tmp_path_factory.mktemp("kafka"), node_ids=[cls.NODE_ID]) as cluster:
            yield cluster

    def test_listen_ports_assigns_the_broker_a_port(
        self, java_driver, kafka, create_proxy, load_balancer, create_route
    ):
        proxy = create_proxy()
        bound_port = proxy.port + 5
        proxy.config["listen"]["ports"] = {str(self.NODE_ID): bound_port}
        load_balancer.start_proxy(proxy)

        assert_schema_enforced(java_driver, create_route(load_balancer.bootstrap))

        assert {connection.target_port for connection in load_balancer.connections} == {
            proxy.port,
            bound_port,
        }
        assert_no_broker_address_leaked(load_balancer, kafka)

    def test_without_a_port_the_broker_is_not_advertised_and_the_log_names_the_setting(
        self, kafka, proxy
    ):
        with wire.KafkaConnection(proxy.port) as connection:
            response = connection.send_request(wire.build_metadata_request(13))

        assert wire.encode_endpoint(kafka.brokers[self.NODE_ID].ports["PLAINTEXT"]) not in response
        proxy.wait_for_log(str(self.NODE_ID), "ports")


class TestSidecar:
    @pytest.fixture
    def kafka(self, tmp_path):
        """Not started yet, since each broker has to advertise its proxy."""
        cluster = KafkaCluster(tmp_path, node_ids=(1, 2), listeners={"CLIENTS": "PLAINTEXT"})
        with closing(cluster):
            yield cluster

    def test_each_proxy_validates_its_own_brokers_partitions_and_replication_stays_direct(
        self, java_driver, kafka, create_proxy, create_route
    ):
        proxies = {}
        for node_id, broker in kafka.brokers.items():
            proxies[node_id] = create_proxy(
                kafka={"bootstrap": [broker.get_address("CLIENTS")]}, listen={"routing": "sidecar"}
            )
            broker.advertised_addresses["CLIENTS"] = proxies[node_id].bootstrap
            proxies[node_id].start()

        kafka.start()
        route = create_route(proxies[1].bootstrap, partition_count=2)
        assert_schema_enforced(java_driver, route, idempotent=True)

        for proxy in proxies.values():
            assert proxy.fetch_metric("schemagate_records_checked_total", topic=route.topic) == 3
            assert proxy.stop() == 0
        value = route.build_valid_record().value
        assert SyncProducer(kafka.bootstrap).send(route.topic, value, partition=0) is None
        for broker in kafka.brokers.values():
            assert value in broker.list_segment_files(route.topic, 0)[0].read_bytes()
