"""The three-broker cluster that the fault tests share."""

from collections.abc import Iterator

import pytest

from harness.kafka import KafkaCluster
from support.partition_leaders import create_three_broker_cluster


@pytest.fixture(scope="package")
def three_broker_cluster(tmp_path_factory) -> Iterator[KafkaCluster]:
    """A module overrides `kafka` with this. Each test must leave all three brokers running."""
    with create_three_broker_cluster(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster
