"""A three-broker cluster, and the reassignment of its partition leaders."""

import json
from pathlib import Path

from confluent_kafka import ElectionType, TopicPartition

from harness import jvm
from harness.broker import get_kafka_classpath
from harness.install import run_checked
from harness.kafka import KafkaCluster
from harness.wait import wait_until


def create_three_broker_cluster(directory: Path) -> KafkaCluster:
    """Returns a cluster, not yet started, that loses no record when broker 2 or 3 is killed."""
    settings = {
        "min.insync.replicas": 2,
        "auto.leader.rebalance.enable": "false",
        # The controller notices a dead broker in 4 s rather than 9.
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 4000,
    }
    return KafkaCluster(directory, node_ids=(1, 2, 3), settings=settings)


def restore_leaders(kafka: KafkaCluster, topics: list[str]) -> None:
    """Waits until every replica is in sync and each partition has its preferred leader."""

    def try_elect_preferred_leaders() -> bool:
        partitions = [
            TopicPartition(topic, index)
            for topic in topics
            for index in kafka.fetch_partition_metadata(topic)
        ]
        kafka.admin.elect_leaders(ElectionType.PREFERRED, partitions).exception()
        return all(
            partition.leader == partition.replicas[0]
            and set(partition.isrs) == set(partition.replicas)
            for topic in topics
            for partition in kafka.fetch_partition_metadata(topic).values()
        )

    wait_until(try_elect_preferred_leaders, "the preferred leaders", timeout=120)


def move_leaders(
    kafka: KafkaCluster, topics: list[str], replicas: list[int], work_directory: Path
) -> None:
    """Reassigns every partition to `replicas`, with `replicas[n]` as the leader of partition n."""
    assignments = [
        {"topic": topic, "partition": index, "replicas": replicas[index:] + replicas[:index]}
        for topic in topics
        for index in kafka.fetch_partition_metadata(topic)
    ]
    plan_file = work_directory / "reassignment.json"
    plan_file.write_text(json.dumps({"version": 1, "partitions": assignments}))
    main_class = "org.apache.kafka.tools.reassign.ReassignPartitionsCommand"
    arguments = ["--bootstrap-server", kafka.brokers[1].get_address(), "--execute"]
    run_checked(
        *jvm.build_java_command(
            get_kafka_classpath(),
            main_class,
            *arguments,
            "--reassignment-json-file",
            str(plan_file),
        )
    )

    def is_reassigned() -> bool:
        return all(
            kafka.fetch_partition_metadata(assignment["topic"])[assignment["partition"]].replicas
            == assignment["replicas"]
            for assignment in assignments
        )

    wait_until(is_reassigned, f"the replicas to be {replicas}")
    restore_leaders(kafka, topics)
