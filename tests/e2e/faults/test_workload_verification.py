"""The soak test's verification detects errors that are deliberately added to a real log."""

import pytest
from confluent_kafka import TopicPartition

from harness.client import SyncProducer

from .workload import IdempotentWorkload, TransactionalWorkload

pytestmark = pytest.mark.fake_registry


def run_workload(workload: IdempotentWorkload) -> IdempotentWorkload:
    with workload:
        workload.wait_for_progress()
    return workload


@pytest.mark.parametrize("workload_class", [IdempotentWorkload, TransactionalWorkload])
def test_finds_invalid_records_that_the_proxy_forwarded(
    java_driver, start_proxy, create_route, workload_class
):
    proxy = start_proxy(policy=[{"topics": ["orders.*"], "mode": "audit"}])

    workload = run_workload(workload_class(java_driver, create_route(proxy.bootstrap), seed=1))

    assert "is invalid but stored" in "\n".join(workload.find_guarantee_violations())


@pytest.mark.parametrize("workload_class", [IdempotentWorkload, TransactionalWorkload])
def test_finds_a_duplicated_and_a_lost_record(
    java_driver, kafka, proxy, create_route, workload_class
):
    workload = run_workload(workload_class(java_driver, create_route(proxy.bootstrap), seed=1))
    topic, first_record = workload.route.topic, workload.outcomes[0].record
    assert workload.find_guarantee_violations() == []

    [deletion] = kafka.admin.delete_records([TopicPartition(topic, 0, 1)]).values()
    deletion.result()
    assert workload.find_guarantee_violations() == ["record 0 was acknowledged but is not stored"]

    for _ in range(2):
        assert (
            SyncProducer(kafka.bootstrap).send(topic, first_record.value, first_record.key) is None
        )
    violations = workload.find_guarantee_violations()
    assert {"record 0 is stored 2 times", "record 0 is stored out of order"} <= set(violations)
