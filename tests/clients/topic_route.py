"""A topic, the address that producers reach it by, and valid and invalid records for it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness import orders
from harness.kafka import KafkaCluster
from harness.wait import wait_until

from .log_verifier import find_discrepancies
from .plan import ProducerOptions, ProducerRecord, RecordOutcome


@dataclass
class TopicRoute:
    """A topic that is reached through the proxy or, as the control case, directly on a broker.

    In the control case the topic is compacted and invalid records have no key, so the broker itself
    responds with INVALID_RECORD.
    """

    kafka: KafkaCluster
    topic: str
    bootstrap: str
    registry_url: str
    schema_id: int
    via_proxy: bool
    invalid_values: set[bytes] = field(default_factory=set)
    _order_numbers: itertools.count = field(default_factory=itertools.count)

    def build_options(self, **overrides) -> ProducerOptions:
        defaults = {"bootstrap": self.bootstrap, "registry_url": self.registry_url}
        return ProducerOptions(**defaults | overrides)

    def build_valid_record(self, partition: int = 0, padding: int = 300) -> ProducerRecord:
        # Some clients send a batch uncompressed unless compression shrinks it, hence `padding`.
        number = next(self._order_numbers)
        value = orders.encode_valid_order(self.schema_id, number, "x" * padding)
        return ProducerRecord(self.topic, value, b"%d" % number, partition, f"{self.topic}-value")

    def build_invalid_record(self, partition: int = 0) -> ProducerRecord:
        number = next(self._order_numbers)
        value = orders.encode_invalid_enum_order(self.schema_id, number)
        self.invalid_values.add(value)
        key = b"%d" % number if self.via_proxy else None
        return ProducerRecord(self.topic, value, key, partition)

    @property
    def rejection_reason(self) -> str:
        """A substring of the error message for a record from `build_invalid_record`."""
        return "enum index 7" if self.via_proxy else "cannot accept message without key"

    def find_discrepancies(
        self, outcomes: Sequence[RecordOutcome], *, committed: bool = False
    ) -> list[str]:
        stored_records = self.kafka.read_records(self.topic, committed=committed)
        return find_discrepancies(outcomes, self.invalid_values, stored_records)

    def wait_until_stored(self, record: ProducerRecord, *, committed: bool = False) -> None:
        wait_until(
            lambda: record.value in self.kafka.read_values(self.topic, committed=committed),
            f"the record with key {record.key} to be stored",
            timeout=20,
        )

    def read_stored_codecs(self) -> set[str]:
        return {batch.codec for batch in self.kafka.read_stored_batches(self.topic)}
