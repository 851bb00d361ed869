"""Health probes, graceful shutdown, and log messages that say how to fix a misconfiguration."""

import socket
import ssl
from contextlib import suppress

import pytest

from harness import orders, web
from harness.client import SyncProducer
from harness.ports import HOST
from harness.wait import wait_until
from support import wire
from support.pki import CertificateAuthority
from support.traffic import assert_schema_enforced


def test_shutdown_fails_readyz_relays_pending_responses_and_then_closes(
    kafka, proxy, topic, schema_id
):
    values = [orders.encode_valid_order(schema_id, number) for number in range(2)]
    # Without retries, only the response to this request can acknowledge the record.
    producer = SyncProducer(proxy.bootstrap, {"retries": 0, "linger.ms": 0})
    assert producer.send(topic, values[0]) is None
    delivery_results = []

    with wire.KafkaConnection(proxy.get_broker_port(1)) as idle_connection:
        assert idle_connection.send_request(wire.build_metadata_request(13))
        with kafka.brokers[1].process.suspend():
            producer.producer.produce(
                topic, values[1], on_delivery=lambda error, _: delivery_results.append(error)
            )
            wait_until(
                lambda: proxy.fetch_metric("schemagate_records_checked_total") == 2, "validation"
            )
            proxy.process.terminate()
            wait_until(
                lambda: web.fetch_http_status(f"{proxy.admin_url}/readyz") == 503,
                "/readyz to fail",
                5,
            )
            assert web.fetch_http_status(f"{proxy.admin_url}/healthz") == 200
        producer.producer.flush()

        assert delivery_results == [None]
        assert proxy.process.wait_for_exit(timeout=20) == 0
        assert idle_connection.send_request(wire.build_metadata_request(13)) == b""
    assert kafka.read_values(topic) == values


def assert_tls_fails(port: int, ca_file: str) -> None:
    """Starts a TLS session that is expected to fail, and waits until it has."""
    context = ssl.create_default_context(cafile=ca_file)
    with (
        socket.create_connection((HOST, port), timeout=10) as tcp_connection,
        pytest.raises((ssl.SSLError, ConnectionError)),
        context.wrap_socket(tcp_connection, server_hostname=HOST) as tls_connection,
    ):
        # In TLS 1.3, a client learns that its certificate was rejected only on reading.
        tls_connection.recv(1)


def test_tls_on_a_plaintext_port_is_logged_with_the_fix(java_driver, proxy, root_ca, create_route):
    assert_tls_fails(proxy.port, root_ca.cert)

    proxy.wait_for_log("TLS", "listen.tls")
    assert_schema_enforced(java_driver, create_route(proxy.bootstrap))


def test_http_on_the_kafka_port_is_logged_with_the_fix(java_driver, proxy, create_route):
    assert web.fetch_http_status(f"http://{proxy.bootstrap}/metrics") is None

    proxy.wait_for_log("HTTP", "admin")
    assert_schema_enforced(java_driver, create_route(proxy.bootstrap))


def test_plaintext_on_a_tls_port_is_logged_with_the_fix(start_proxy, root_ca):
    proxy = start_proxy(listen={"tls": root_ca.issue_certificate("CN=proxy").config_table})

    with wire.KafkaConnection(proxy.port) as connection, suppress(OSError):
        connection.send_request(wire.build_metadata_request(13))

    proxy.wait_for_log("security.protocol")


def test_a_client_that_distrusts_the_proxy_is_logged_with_the_fix(start_proxy, root_ca, tmp_path):
    proxy = start_proxy(listen={"tls": root_ca.issue_certificate("CN=proxy").config_table})

    assert_tls_fails(proxy.port, CertificateAuthority(tmp_path, "Another CA").cert)

    proxy.wait_for_log("TLS", "trust")


def test_a_client_without_a_certificate_is_logged_with_the_fix(start_proxy, root_ca):
    tls = root_ca.issue_certificate("CN=proxy").config_table | {"client_ca": root_ca.cert}
    proxy = start_proxy(listen={"tls": tls})

    assert_tls_fails(proxy.port, root_ca.cert)

    proxy.wait_for_log("TLS", "client_ca")
