"""Discovery logs why it cannot list the brokers, and recovers soon after the cause is gone."""

from contextlib import closing

import pytest

from harness.ports import HOST
from harness.wait import wait_until
from support.relay import TcpRelay

pytestmark = pytest.mark.fake_registry

RECOVERY_TIMEOUT_SECONDS = 4


def test_discovery_recovers_after_the_bootstrap_address_accepted_and_closed(kafka, start_proxy):
    broker_port = int(kafka.bootstrap.rpartition(":")[2])
    with closing(TcpRelay([broker_port])) as relay:
        with relay.drop_connections():
            proxy = start_proxy(kafka={"bootstrap": [f"{HOST}:{relay.port}"]})
            proxy.wait_for_log("cannot list the brokers", "closed it without a response")
            # With the backoff for failed authentication, the sixth attempt would take minutes.
            wait_until(lambda: relay.dropped_connection_count >= 6, "six attempts", 15)

        proxy.wait_for_log("and clients reach it at", timeout=RECOVERY_TIMEOUT_SECONDS)

    assert proxy.find_log_lines("SASL") == []


def test_discovery_with_kafka_client_recovers_too(kafka, start_proxy):
    with closing(TcpRelay([int(kafka.bootstrap.rpartition(":")[2])])) as relay:
        settings = {"bootstrap": [f"{HOST}:{relay.port}"], "client": {"client.id": "discovery"}}
        with relay.drop_connections():
            proxy = start_proxy(kafka=settings)
            proxy.wait_for_log("cannot list the brokers")
            wait_until(lambda: relay.dropped_connection_count >= 6, "six attempts", 15)

        proxy.wait_for_log("and clients reach it at", timeout=RECOVERY_TIMEOUT_SECONDS)
