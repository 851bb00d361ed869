"""Behind HAProxy, `listen.proxy_protocol` gives the proxy each client's address."""

import json
import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import pytest

from harness import web
from harness.ports import HOST, is_port_listening
from harness.process import ChildProcess
from harness.proxy import LISTEN_PORT_COUNT, Proxy
from harness.wait import wait_until
from support import wire
from support.batches import build_batch
from support.pki import build_java_tls_settings
from support.traffic import assert_schema_enforced

pytestmark = pytest.mark.fake_registry

CLIENT_HOST = "127.0.0.7"


@pytest.fixture
def start_proxy_behind_haproxy(kafka, tmp_path) -> Iterator[Callable[[Proxy, str], int]]:
    """Returns a function that starts a proxy and HAProxy, and returns HAProxy's bootstrap port."""
    # Debian installs haproxy in /usr/sbin, which is not on a non-root user's PATH.
    executable = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
    assert executable, "haproxy is not installed: run scripts/setup"

    with ExitStack() as exit_stack:

        def start_proxy_behind_haproxy(proxy: Proxy, server_options: str) -> int:
            port = proxy.ports.allocate_ports(LISTEN_PORT_COUNT)
            proxy.config["listen"]["advertise"] = f"{HOST}:{port}"
            proxy.start()
            proxy.wait_for_log("and clients reach it at")
            config = "global\n maxconn 100\ndefaults\n mode tcp\n"
            config += " timeout connect 5s\n timeout client 1m\n timeout server 1m\n"
            for offset in (0, *(1 + node_id for node_id in kafka.brokers)):
                config += f"listen port{offset}\n bind {HOST}:{port + offset}\n"
                config += f" server proxy {HOST}:{proxy.port + offset} {server_options}\n"
            config_file = tmp_path / "haproxy.cfg"
            config_file.write_text(config)
            command = [executable, "-db", "-f", config_file]
            haproxy = exit_stack.enter_context(ChildProcess(command, tmp_path / "haproxy.log"))
            haproxy.wait_until(lambda: is_port_listening(port), "HAProxy to listen")
            return port

        yield start_proxy_behind_haproxy


@pytest.mark.parametrize("send_option", ["send-proxy", "send-proxy-v2"])
def test_log_and_status_page_show_the_clients_address_and_health_checks_are_silent(
    create_proxy, start_proxy_behind_haproxy, topic, send_option
):
    proxy = create_proxy(listen={"proxy_protocol": True})
    port = start_proxy_behind_haproxy(proxy, f"{send_option} check inter 100ms")
    wait_until(lambda: proxy.fetch_metric("schemagate_connections_total") > 10, "health checks")

    with socket.create_connection((HOST, port), 20, (CLIENT_HOST, 0)) as client:
        client.sendall(wire.build_produce_request(topic, build_batch([b"{}"])).encode_frame())
        assert client.recv(1)
        client_address = f"{CLIENT_HOST}:{client.getsockname()[1]}"
        proxy.wait_for_log("no schema id", client_address)
        status = json.loads(web.send_request(f"{proxy.admin_url}/api/violations").text)
        assert [row["client_address"] for row in status["violations"]] == [client_address]
        assert client_address in web.send_request(proxy.admin_url).text
        assert proxy.fetch_metric("schemagate_connection_errors_total") == 0


def test_the_header_precedes_tls(
    java_driver, create_proxy, start_proxy_behind_haproxy, create_route, root_ca
):
    tls = root_ca.issue_certificate("CN=proxy").config_table
    proxy = create_proxy(listen={"proxy_protocol": True, "tls": tls})
    port = start_proxy_behind_haproxy(proxy, "send-proxy-v2 proxy-v2-options crc32c")

    settings = {"security.protocol": "SSL", **build_java_tls_settings(root_ca.cert)}
    assert_schema_enforced(java_driver, create_route(f"{HOST}:{port}"), settings=settings)


@pytest.mark.parametrize(
    ("proxy_protocol", "send_option", "expected_text"),
    [
        (True, "", "does not start with a PROXY protocol header"),
        (False, "send-proxy", "set listen.proxy_protocol = true"),
        (False, "send-proxy-v2", "set listen.proxy_protocol = true"),
    ],
)
def test_a_mismatch_with_the_load_balancer_is_logged(
    create_proxy, start_proxy_behind_haproxy, proxy_protocol, send_option, expected_text
):
    proxy = create_proxy(listen={"proxy_protocol": proxy_protocol})

    with wire.KafkaConnection(start_proxy_behind_haproxy(proxy, send_option)) as connection:
        assert connection.send_request(wire.build_metadata_request(13)) == b""

    proxy.wait_for_log(expected_text)
