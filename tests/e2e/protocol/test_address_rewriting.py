"""Consumers, Streams and admin calls through the proxy, which never returns a broker's address."""

import random
import struct
from contextlib import ExitStack, closing
from functools import lru_cache

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicCollection
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from harness import orders
from harness.client import SyncProducer
from harness.kafka import KafkaCluster
from harness.ports import HOST, is_port_listening
from harness.wait import wait_until
from support import programs, wire
from support.pki import build_java_tls_settings
from support.traffic import assert_no_broker_address_leaked, assert_schema_enforced

NODE_IDS = (1, 2, 3)
LARGE_RECORD_BYTES = 200_000
# A share consumer gets its partitions after a few heartbeats, which are 5 s apart by default.
BROKER_SETTINGS = {
    "group.share.heartbeat.interval.ms": 500,
    "group.share.min.heartbeat.interval.ms": 500,
}


@pytest.fixture(scope="module")
def get_three_broker_cluster(tmp_path_factory):
    """Returns a function from a Kafka version to its cluster. Only one cluster runs at a time."""
    with ExitStack() as exit_stack:

        @lru_cache(maxsize=1)
        def get_cluster(version: str) -> KafkaCluster:
            exit_stack.close()
            directory = tmp_path_factory.mktemp("kafka")
            return exit_stack.enter_context(
                KafkaCluster(directory, version, node_ids=NODE_IDS, settings=BROKER_SETTINGS)
            )

        yield get_cluster


@pytest.fixture
def kafka(get_three_broker_cluster, kafka_version):
    return get_three_broker_cluster(kafka_version)


@pytest.fixture
def proxy(kafka, create_proxy, load_balancer):
    """A proxy behind the load balancer. On teardown, asserts that no broker address leaked."""
    yield load_balancer.start_proxy(create_proxy())
    assert_no_broker_address_leaked(load_balancer, kafka)


@pytest.fixture
def route(java_driver, proxy, load_balancer, create_route):
    """A topic with a partition on each broker, which already holds a few orders."""
    route = create_route(load_balancer.bootstrap, partition_count=3)
    assert_schema_enforced(java_driver, route, idempotent=True)
    return route


def fetch_committed_offsets(kafka: KafkaCluster, group: str) -> dict[int, int]:
    request = [ConsumerGroupTopicPartitions(group)]
    partitions = kafka.admin.list_consumer_group_offsets(request)[group].result().topic_partitions
    return {partition.partition: partition.offset for partition in partitions}


def fetch_topic_id(kafka: KafkaCluster, topic: str) -> bytes:
    uuid = kafka.admin.describe_topics(TopicCollection([topic]))[topic].result().topic_id
    return struct.pack(">qq", uuid.get_most_significant_bits(), uuid.get_least_significant_bits())


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_java_consumer_group_reads_and_commits(kafka, route, tmp_path, protocol):
    group, stored_values = f"readers-of-{route.topic}", kafka.read_values(route.topic)

    program = programs.start_java_program(
        tmp_path, "GroupConsumer", route.bootstrap, protocol, group, route.topic, len(stored_values)
    )

    assert sorted(programs.collect_result_lines(program)) == sorted(
        value.hex() for value in stored_values
    )
    assert fetch_committed_offsets(kafka, group) == kafka.fetch_end_offsets(route.topic)


def create_share_group(kafka: KafkaCluster, topic: str) -> str:
    """Returns the name of a share group that reads `topic` from its start."""
    group = f"sharers-of-{topic}"
    offset_reset_entry = ConfigEntry(
        "share.auto.offset.reset", "earliest", incremental_operation=AlterConfigOpType.SET
    )
    config = ConfigResource(ResourceType.GROUP, group, incremental_configs=[offset_reset_entry])
    kafka.admin.incremental_alter_configs([config])[config].result()
    return group


def write_large_records(kafka: KafkaCluster, topic: str) -> None:
    """Writes enough to each of three partitions that the proxy streams the ShareFetch responses."""
    producer, rng = Producer({"bootstrap.servers": kafka.bootstrap}), random.Random(1)
    for record_index in range(12):
        producer.produce(topic, rng.randbytes(LARGE_RECORD_BYTES), partition=record_index % 3)
    assert producer.flush(30) == 0


def test_a_share_consumer_reads_and_acknowledges(kafka, route, tmp_path):
    write_large_records(kafka, route.topic)
    group, stored_values = create_share_group(kafka, route.topic), kafka.read_values(route.topic)

    program = programs.start_java_program(
        tmp_path, "GroupConsumer", route.bootstrap, "share", group, route.topic, len(stored_values)
    )

    assert sorted(programs.collect_result_lines(program)) == sorted(
        value.hex() for value in stored_values
    )


def test_a_streamed_share_fetch_response_has_padding_instead_of_endpoints(
    kafka, proxy, load_balancer, create_topic, tmp_path
):
    topic = create_topic(3)
    group = create_share_group(kafka, topic)
    write_large_records(kafka, topic)
    # A broker serves a share group only after a member has subscribed to the topic.
    programs.collect_result_lines(
        programs.start_java_program(
            tmp_path, "GroupConsumer", kafka.bootstrap, "share", group, topic, 1
        )
    )
    write_large_records(kafka, topic)
    # Each broker leads one partition, and reports the leaders of the other two as endpoints.
    request = wire.build_share_fetch_request(group, fetch_topic_id(kafka, topic), partition_count=3)

    def fetch_large_response() -> bytes | None:
        with wire.KafkaConnection(load_balancer.get_broker_port(1)) as connection:
            response = connection.send_request(request)
        return response if len(response) > LARGE_RECORD_BYTES else None

    response_file = tmp_path / "response"
    response_file.write_bytes(wait_until(fetch_large_response, "a response with records"))
    program = programs.start_java_program(tmp_path, "ShareFetchReader", response_file)

    endpoint_count, unknown_tag_count, record_bytes = map(
        int, programs.collect_result_lines(program)
    )
    assert (endpoint_count, unknown_tag_count) == (0, 1)
    assert record_bytes > LARGE_RECORD_BYTES


def test_an_exactly_once_streams_job_runs_and_cannot_write_an_invalid_record(
    kafka, proxy, route, create_route, tmp_path
):
    output_topic = create_route(route.bootstrap, partition_count=3).topic
    expected_values = sorted(kafka.read_values(route.topic))
    # With this application id, the policy's glob matches the job's internal topics by name.
    job_arguments = (
        route.bootstrap,
        f"{route.topic}-job",
        route.topic,
        output_topic,
        tmp_path / "state",
    )

    def read_output() -> list[bytes]:
        return sorted(kafka.read_values(output_topic, committed=True))

    with programs.start_java_program(tmp_path, "LatestPerKey", *job_arguments) as streams:
        streams.wait_until(lambda: len(read_output()) >= len(expected_values), "the job's output")
        assert proxy.fetch_metric("schemagate_records_checked_total", topic=output_topic) >= len(
            expected_values
        )

        invalid_value = orders.encode_invalid_enum_order(route.schema_id, 99)
        assert SyncProducer(kafka.bootstrap).send(route.topic, invalid_value, b"99") is None
        streams.wait_until(lambda: "enum index 7" in streams.log, "the job to report the rejection")

    assert invalid_value not in kafka.read_values(output_topic)
    assert read_output() == expected_values


def test_admin_calls_see_the_same_cluster_at_proxy_addresses(kafka, load_balancer, route, tmp_path):
    def run_admin_calls(label: str, bootstrap: str) -> list[str]:
        (tmp_path / label).mkdir()
        names = (f"viewers-of-{route.topic}", f"{route.topic}.{label}")
        program = programs.start_java_program(
            tmp_path / label, "AdminCalls", bootstrap, route.topic, *names
        )
        return sorted(programs.collect_result_lines(program))

    direct_output = "\n".join(run_admin_calls("direct", kafka.bootstrap))
    proxied_output = "\n".join(run_admin_calls("proxied", route.bootstrap))

    for node_id, broker in kafka.brokers.items():
        assert broker.get_address() in direct_output
        direct_output = direct_output.replace(
            broker.get_address(), f"{HOST}:{load_balancer.get_broker_port(node_id)}"
        )
    assert proxied_output == direct_output
    assert f"{route.topic}-0 end = {kafka.fetch_end_offsets(route.topic)[0]}" in proxied_output


def test_every_broker_address_in_a_response_is_rewritten(kafka, load_balancer, route):
    leader = kafka.fetch_partition_metadata(route.topic)[0].leader
    follower = next(node_id for node_id in NODE_IDS if node_id != leader)
    batch = kafka.read_stored_batches(route.topic)[0].raw
    stored_records = kafka.read_records(route.topic)
    group = f"group-of-{route.topic}"
    requests = {
        "Metadata v1": wire.build_metadata_request(1),
        "Metadata v13": wire.build_metadata_request(13),
        "FindCoordinator v2": wire.build_find_coordinator_request(2, group),
        "FindCoordinator v6": wire.build_find_coordinator_request(6, group),
        "DescribeCluster": wire.build_describe_cluster_request(),
        # A follower responds to these with the address of the leader.
        "Produce": wire.build_produce_request(route.topic, batch),
        "ShareFetch": wire.build_share_fetch_request(group, fetch_topic_id(kafka, route.topic)),
    }
    broker_ports = {node_id: broker.ports["PLAINTEXT"] for node_id, broker in kafka.brokers.items()}
    advertised_ports = {node_id: load_balancer.get_broker_port(node_id) for node_id in NODE_IDS}

    def find_listed_brokers(ports: dict[int, int], request: wire.Request) -> set[int]:
        with wire.KafkaConnection(ports[follower]) as connection:
            response = connection.send_request(request)
        return {
            node_id for node_id, port in ports.items() if wire.encode_endpoint(port) in response
        }

    for name, request in requests.items():
        listed_directly = wait_until(
            lambda request=request: find_listed_brokers(broker_ports, request),
            f"a broker's address in {name}",
        )
        assert find_listed_brokers(advertised_ports, request) == listed_directly, name
    assert kafka.read_records(route.topic) == stored_records


def test_a_fetch_version_that_could_leak_a_broker_address_is_rejected(kafka, proxy, load_balancer):
    # A follower would serve the Fetch itself, so use a broker that has no replica.
    topic = "orders.on-broker-2"
    kafka.admin.create_topics([NewTopic(topic, 1, replica_assignment=[[2]])])[topic].result()
    wait_until(lambda: kafka.fetch_end_offsets(topic), f"the leader of {topic}")
    request = wire.build_fetch_v16_request(fetch_topic_id(kafka, topic))
    leader_endpoint = wire.encode_endpoint(kafka.brokers[2].ports["PLAINTEXT"])

    with wire.KafkaConnection(kafka.brokers[1].ports["PLAINTEXT"]) as direct_connection:
        wait_until(
            lambda: leader_endpoint in direct_connection.send_request(request),
            "a Fetch response to name the leader",
        )
    with wire.KafkaConnection(load_balancer.port) as bootstrap_connection:
        assert bootstrap_connection.send_request(wire.build_metadata_request(13))
    with wire.KafkaConnection(load_balancer.get_broker_port(1)) as proxied_connection:
        assert proxied_connection.send_request(wire.build_metadata_request(13))
        assert proxied_connection.send_request(request) == b""


def test_sni_routes_every_broker_through_one_port(
    kafka, root_ca, start_proxy, create_route, tmp_path
):
    identity = root_ca.issue_certificate("CN=proxy", "*.kafka.test")
    listen = {"routing": "sni", "advertise": "b{id}.kafka.test", "tls": identity.config_table}
    proxy = start_proxy(listen=listen)
    hosts_file = tmp_path / "hosts"
    hosts_file.write_text(
        "".join(f"{HOST} {name}.kafka.test\n" for name in ("any", "b1", "b2", "b3"))
    )
    route = create_route(f"any.kafka.test:{proxy.port}", partition_count=3)
    assert {
        partition.leader for partition in kafka.fetch_partition_metadata(route.topic).values()
    } == set(NODE_IDS)

    with programs.start_java_driver(f"-Djdk.net.hosts.file={hosts_file}") as java_driver:
        # Without retries, a host name routed to the wrong broker would fail its record.
        settings = {
            "security.protocol": "SSL",
            "retries": 0,
            **build_java_tls_settings(root_ca.cert),
        }
        assert_schema_enforced(java_driver, route, settings=settings)

    assert not any(is_port_listening(proxy.get_broker_port(node_id)) for node_id in NODE_IDS)


@pytest.mark.every_kafka
def test_two_members_of_a_group_share_the_partitions(kafka, route):
    group, stored_values = f"readers-of-{route.topic}", kafka.read_values(route.topic)
    settings = {
        "bootstrap.servers": route.bootstrap,
        "group.id": group,
        "auto.offset.reset": "earliest",
        "heartbeat.interval.ms": 200,
        "auto.commit.interval.ms": 200,
        "fetch.wait.max.ms": 50,
    }
    consumed_values = set()
    with closing(Consumer(settings)) as first, closing(Consumer(settings)) as second:
        consumers = (first, second)
        for consumer in consumers:
            consumer.subscribe([route.topic])

        def is_balanced_and_consumed() -> bool:
            for consumer in consumers:
                consumed_values.update(message.value() for message in consumer.consume(100, 0.05))
            return sorted(len(consumer.assignment()) for consumer in consumers) == [
                1,
                2,
            ] and consumed_values >= set(stored_values)

        wait_until(is_balanced_and_consumed, "both members to have partitions, and all to be read")
        # A commit on close can race with the rebalance that the other member's exit starts.
        end_offsets = kafka.fetch_end_offsets(route.topic)
        wait_until(
            lambda: (
                is_balanced_and_consumed() and fetch_committed_offsets(kafka, group) == end_offsets
            ),
            "every partition to be committed to its end",
        )

    assert consumed_values == set(stored_values)
