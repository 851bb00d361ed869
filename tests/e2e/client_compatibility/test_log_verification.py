"""The verification that ends each client scenario detects every kind of discrepancy in a log."""

import pytest

from clients import ClientError, ProducerRecord, RecordOutcome
from clients.log_verifier import find_discrepancies
from harness import kafka

OUTCOMES = [
    RecordOutcome(ProducerRecord("t", b"a"), offset=0),
    RecordOutcome(ProducerRecord("t", b"b"), offset=1),
    RecordOutcome(
        ProducerRecord("t", b"invalid"), error=ClientError("InvalidRecord", "rejected", 87)
    ),
]


def find_log_discrepancies(*values: bytes, key: bytes | None = None) -> list[str]:
    stored_records = [
        kafka.StoredRecord(0, offset, key, value) for offset, value in enumerate(values)
    ]
    return find_discrepancies(OUTCOMES, {b"invalid"}, stored_records)


def test_correct_log_has_no_discrepancies():
    assert find_log_discrepancies(b"a", b"b") == []


@pytest.mark.parametrize(
    ("log_values", "expected_message"),
    [
        ([b"a"], "record 1 was acknowledged but is not stored"),
        ([b"a", b"b", b"invalid"], "record 2 is invalid but stored"),
        ([b"a", b"b", b"b"], "record 1 is stored 2 times"),
        ([b"b", b"a"], "record 0 is stored out of order"),
        ([b"b", b"a"], "record 0 was acknowledged at 0 but is at 1"),
        ([b"a", b"b", b"c"], "was never sent"),
    ],
)
def test_each_discrepancy_is_reported(log_values, expected_message):
    assert expected_message in "\n".join(find_log_discrepancies(*log_values))


def test_changed_key_is_reported():
    assert "another partition or key" in find_log_discrepancies(b"a", b"b", key=b"k")[0]
