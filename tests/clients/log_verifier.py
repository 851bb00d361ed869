"""Compares the outcomes that a producer reported with the records stored in a topic."""

from collections import Counter
from collections.abc import Collection, Sequence

from harness.kafka import StoredRecord

from .plan import RecordOutcome


def find_discrepancies(
    outcomes: Sequence[RecordOutcome],
    invalid_values: Collection[bytes],
    stored_records: Sequence[StoredRecord],
) -> list[str]:
    """Returns a message for each violated delivery guarantee.

    An empty list means that each acknowledged record is stored once and in order, and that no
    invalid record is stored. Records are identified by value. A record that failed may be stored
    once, because KafkaJS fails a whole request when one of its partitions is rejected.
    """
    index_by_value = {outcome.record.value: index for index, outcome in enumerate(outcomes)}
    stored_counts = Counter(record.value for record in stored_records)
    discrepancies = [
        f"record {index} was acknowledged but is not stored"
        for index, outcome in enumerate(outcomes)
        if outcome.acknowledged and not stored_counts[outcome.record.value]
    ]
    last_index_by_partition: dict[int, int] = {}
    for record in stored_records:
        if (index := index_by_value.get(record.value)) is None:
            discrepancies.append(f"{record} was never sent")
            continue
        sent_record, offset = outcomes[index].record, outcomes[index].offset
        if record.value in invalid_values:
            discrepancies.append(f"record {index} is invalid but stored")
        if stored_counts[record.value] > 1:
            discrepancies.append(f"record {index} is stored {stored_counts[record.value]} times")
        if index < last_index_by_partition.get(record.partition, 0):
            discrepancies.append(f"record {index} is stored out of order")
        if (record.partition, record.key) != (sent_record.partition, sent_record.key):
            discrepancies.append(f"record {index} has another partition or key: {record}")
        if offset is not None and 0 <= offset != record.offset:
            discrepancies.append(
                f"record {index} was acknowledged at {offset} but is at {record.offset}"
            )
        last_index_by_partition[record.partition] = index
    return discrepancies
