"""The soak test's producers, and the comparison of their outcomes with the broker's log."""

import itertools
import random
import sys
from dataclasses import replace

from clients import ClientDriver, Producer, ProducerRecord, RecordOutcome
from clients.log_verifier import find_discrepancies
from clients.topic_route import TopicRoute
from harness import orders
from harness.wait import wait_until
from support.traffic import BackgroundProducer, was_rejected

_INVALID_ENCODERS = (
    orders.encode_invalid_enum_order,
    orders.encode_truncated_order,
    lambda _, number: orders.encode_plain_json_order(number),
    lambda _, number: orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, number),
)


class IdempotentWorkload(BackgroundProducer):
    """An idempotent producer of numbered records, whose sizes and errors derive from `seed`."""

    POLICY_SETTINGS: tuple[tuple[str, object], ...] = ()
    """The keys and values of the topic's own policy, if it needs one."""
    _PRODUCER_TYPE = "idempotent"
    _PADDING_WEIGHTS = (700, 299, 1)
    _MAX_ROUNDS = sys.maxsize
    _ROUND_INTERVAL_S = 0.1

    def __init__(self, driver: ClientDriver, route: TopicRoute, seed: int, **options):
        super().__init__(driver, route, **options)
        self.name = f"{driver.client} {self._PRODUCER_TYPE}"
        self._random = random.Random(f"{seed} {self.name}")
        self._invalid_order_numbers = itertools.count(-1, -1)

    def format_summary(self) -> str:
        acknowledged_count = sum(outcome.acknowledged for outcome in self.outcomes)
        sent_count, invalid_count = len(self.outcomes), len(self.route.invalid_values)
        return f"{sent_count} sent, {invalid_count} invalid, {acknowledged_count} acknowledged"

    def find_guarantee_violations(self) -> list[str]:
        """Reads the log from the brokers. Call it after the producer has stopped."""
        discrepancies = self.route.find_discrepancies(self.outcomes)
        return discrepancies + [
            f"record {number} was neither acknowledged nor rejected: {outcome.error}"
            for number, outcome in enumerate(self.outcomes)
            if not outcome.acknowledged and not was_rejected(outcome)
        ]

    def _send_round(self, round_number: int) -> None:
        self._send_records(self._generate_records())

    def _generate_records(self) -> list[ProducerRecord]:
        # A few records are larger than one read from a socket.
        paddings = self._random.choices((10, 300, 70_000), self._PADDING_WEIGHTS, k=9)
        records = [
            self.route.build_valid_record(self._random.choice(self._partitions), padding)
            for padding in paddings
        ]
        if self._random.random() < 0.1:
            encode_invalid = self._random.choice(_INVALID_ENCODERS)
            value = encode_invalid(self.route.schema_id, next(self._invalid_order_numbers))
            self.route.invalid_values.add(value)
            index = self._random.randrange(len(records))
            records[index] = replace(records[index], value=value)
        return records


class TransactionalWorkload(IdempotentWorkload):
    """Sends each round as a transaction, and aborts some that could have been committed."""

    _PRODUCER_TYPE = "transactional"

    def __init__(self, driver: ClientDriver, route: TopicRoute, seed: int, **options):
        super().__init__(driver, route, seed, transactional_id=route.topic, **options)
        self.committed_values: set[bytes] = set()
        self.aborted_values: set[bytes] = set()
        self._in_doubt_transactions: list[set[bytes]] = []
        self._replaced_producer_outcomes: list[list[RecordOutcome]] = []

    def __exit__(self, *_) -> None:
        super().__exit__()
        self.outcomes = [*itertools.chain(*self._replaced_producer_outcomes), *self.outcomes]

    def format_summary(self) -> str:
        return (
            f"{super().format_summary()}, {len(self.committed_values)} committed,"
            f" {len(self._replaced_producer_outcomes)} producers replaced"
        )

    def find_guarantee_violations(self) -> list[str]:
        kafka, topic = self.route.kafka, self.route.topic
        wait_until(self._are_transactions_complete, f"the last transaction marker of {topic}")
        visible_records = kafka.read_records(topic, committed=True)
        # An in-doubt transaction, whose result never arrived, must be all visible or not at all.
        visible_values = {record.value for record in visible_records}
        expected_values = self.committed_values.union(
            *(values for values in self._in_doubt_transactions if values & visible_values)
        )
        committed_outcomes = [
            outcome for outcome in self.outcomes if outcome.record.value in expected_values
        ]
        return [
            *find_discrepancies(
                committed_outcomes,
                self.route.invalid_values,
                [record for record in visible_records if record.value not in self.aborted_values],
            ),
            *(
                f"{outcome} was committed without an offset"
                for outcome in committed_outcomes
                if not outcome.acknowledged
            ),
            *(
                f"{record} was aborted but is visible"
                for record in visible_records
                if record.value in self.aborted_values
            ),
            *(
                f"{record} is invalid but stored"
                for record in kafka.read_records(topic)
                if record.value in self.route.invalid_values
            ),
        ]

    def _are_transactions_complete(self) -> bool:
        kafka, topic = self.route.kafka, self.route.topic
        end_offsets = kafka.fetch_end_offsets(topic)
        return bool(end_offsets) and end_offsets == kafka.fetch_end_offsets(topic, committed=True)

    def _send_first_batches(self) -> None:
        self._run_transaction(
            [self.route.build_valid_record(partition) for partition in self._partitions],
            commit=True,
        )

    def _send_records(self, records: list[ProducerRecord]) -> None:
        self._run_transaction(records, commit=self._random.random() < 0.9)

    def _run_transaction(self, records: list[ProducerRecord], *, commit: bool) -> None:
        values = {record.value for record in records}
        self._producer.begin_transaction()
        self._producer.send(records)
        if commit and not self._producer.commit_transaction():
            self.committed_values.update(values)
        elif not self._producer.abort_transaction():
            self.aborted_values.update(values)
        else:
            self._replace_producer()
            if commit:
                self._in_doubt_transactions.append(values)
            else:
                self.aborted_values.update(values)

    def _replace_producer(self) -> None:
        """Recovers from a fatal error as an application must.

        The new producer ends the open transaction.
        """
        self._replaced_producer_outcomes.append(self._producer.get_outcomes())
        self._producer.close()
        self._producer = Producer(self._driver, self._options)
