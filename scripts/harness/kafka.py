"""A real Kafka cluster on loopback, and direct access to its topics that bypasses any proxy."""

import functools
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec, PartitionMetadata
from confluent_kafka.cimpl import NewTopic

from harness import jvm
from harness.batch import RecordBatch, split_batches
from harness.broker import LATEST_KAFKA_VERSION, Broker
from harness.ports import HOST, PortBlock
from harness.process import ManagedService
from harness.wait import wait_until

_TIMEOUT_S = 60
_LOW_RESOURCE_SETTINGS: dict[str, object] = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 2 << 20,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
}
_REPLICATION_FACTOR_KEYS = (
    "default.replication.factor",
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "share.coordinator.state.topic.replication.factor",
)


@dataclass(frozen=True)
class StoredRecord:
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class KafkaCluster(ManagedService):
    """Brokers that each have a PLAINTEXT listener, for replication and for the methods here.

    `listeners` adds more, as a map from name to security protocol. The first broker is also the
    only controller, so it must not be killed.
    """

    def __init__(
        self,
        directory: Path,
        version: str = LATEST_KAFKA_VERSION,
        *,
        node_ids: Sequence[int] = (1,),
        listeners: Mapping[str, str] | None = None,
        settings: Mapping[str, object] | None = None,
        jvm_options: Sequence[str] = jvm.FAST_STARTUP_OPTIONS,
    ) -> None:
        self.version = version
        self.brokers: dict[int, Broker] = {}
        self._directory = directory
        self._jvm_options = tuple(jvm_options)
        self._ports = PortBlock()
        self._listeners = {"PLAINTEXT": "PLAINTEXT", **(listeners or {})}
        protocols = {"CONTROLLER": "PLAINTEXT", **self._listeners}
        controller_port = self._ports.allocate_ports()
        self._settings = {
            **_LOW_RESOURCE_SETTINGS,
            **dict.fromkeys(_REPLICATION_FACTOR_KEYS, min(len(node_ids), 3)),
            "controller.quorum.voters": f"{node_ids[0]}@{HOST}:{controller_port}",
            "listener.security.protocol.map": ",".join(
                f"{name}:{protocol}" for name, protocol in protocols.items()
            ),
            **(settings or {}),
        }
        for node_id in node_ids:
            self.add_broker(node_id)
        self.brokers[node_ids[0]].ports["CONTROLLER"] = controller_port

    def add_broker(self, node_id: int) -> Broker:
        """Adds a broker, which the caller must start if the cluster is already running."""
        self.brokers[node_id] = Broker(
            node_id,
            self.version,
            self._directory / f"broker-{node_id}",
            ports={name: self._ports.allocate_ports() for name in self._listeners},
            advertised_addresses={},
            settings=dict(self._settings),
            jvm_options=self._jvm_options,
        )
        return self.brokers[node_id]

    def get_addresses(self, listener: str = "PLAINTEXT") -> list[str]:
        return [broker.get_address(listener) for broker in self.brokers.values()]

    @property
    def bootstrap(self) -> str:
        return ",".join(self.get_addresses())

    @functools.cached_property
    def admin(self) -> AdminClient:
        return AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})

    def create_topic(
        self, topic: str, partition_count: int = 1, config: Mapping[str, str] | None = None
    ) -> None:
        """Creates `topic` and returns once the leader of every partition serves it."""
        new_topic = NewTopic(topic, partition_count, config=dict(config or {}))
        self.admin.create_topics([new_topic])[topic].result(_TIMEOUT_S)
        wait_until(lambda: self.fetch_end_offsets(topic), f"the leaders of {topic}")

    def fetch_end_offsets(self, topic: str, *, committed: bool = False) -> dict[int, int]:
        """Returns the end offset of each partition, or {} unless every leader responds."""
        isolation_level = (
            IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        )
        offset_specs = {
            TopicPartition(topic, partition): OffsetSpec.latest()
            for partition in self.fetch_partition_metadata(topic)
        }
        futures = (
            self.admin.list_offsets(
                offset_specs, isolation_level=isolation_level, request_timeout=5
            )
            if offset_specs
            else {}
        )
        if any(future.exception() for future in futures.values()):
            return {}
        return {key.partition: future.result().offset for key, future in futures.items()}

    def fetch_partition_metadata(self, topic: str) -> dict[int, PartitionMetadata]:
        return dict(self.admin.list_topics(topic, _TIMEOUT_S).topics[topic].partitions)

    def read_records(self, topic: str, *, committed: bool = False) -> list[StoredRecord]:
        """Returns all records in `topic`, sorted by partition and offset.

        Transaction markers are written after a commit returns, so with `committed` a caller that
        has just committed should poll this with `wait_until`.
        """
        unread_partitions = set(self.fetch_partition_metadata(topic))
        if not unread_partitions:
            raise LookupError(f"topic {topic} does not exist")
        consumer = Consumer(
            {
                "bootstrap.servers": self.bootstrap,
                "group.id": "harness",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "isolation.level": "read_committed" if committed else "read_uncommitted",
                "check.crcs": True,
                "fetch.wait.max.ms": 5,
                "log_level": 0,
            }
        )
        records = []
        deadline = time.monotonic() + _TIMEOUT_S
        try:
            consumer.assign(
                [TopicPartition(topic, partition, 0) for partition in unread_partitions]
            )
            while unread_partitions:
                message = consumer.poll(max(0, deadline - time.monotonic()))
                if message is None:
                    raise TimeoutError(
                        f"partitions {unread_partitions} of {topic} were not read to the end"
                    )
                partition, offset, error = message.partition(), message.offset(), message.error()
                assert partition is not None
                if error is None:
                    assert offset is not None
                    records.append(StoredRecord(partition, offset, message.key(), message.value()))
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread_partitions.discard(partition)
                else:
                    raise KafkaException(error)
        finally:
            consumer.close()
        return sorted(records, key=lambda record: (record.partition, record.offset))

    def read_values(self, topic: str, *, committed: bool = False) -> list[bytes | None]:
        return [record.value for record in self.read_records(topic, committed=committed)]

    def read_stored_batches(self, topic: str, partition: int = 0) -> list[RecordBatch]:
        """Returns the batches in the partition leader's segment files."""
        leader = self.brokers[self.fetch_partition_metadata(topic)[partition].leader]
        segments = leader.list_segment_files(topic, partition)
        return split_batches(b"".join(segment.read_bytes() for segment in segments))

    def start(self) -> None:
        for broker in self.brokers.values():
            broker.start_process()
        for broker in self.brokers.values():
            broker.wait_until_ready()

    def close(self) -> None:
        # Otherwise the admin client keeps reconnecting to ports that another service may reuse.
        vars(self).pop("admin", None)
        for broker in self.brokers.values():
            broker.kill()
        self._ports.release()
