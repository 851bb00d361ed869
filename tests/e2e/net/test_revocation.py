"""`listen.tls.crl` rejects revoked clients, whatever session or connection they already have."""

import socket
import ssl
from contextlib import suppress
from datetime import timedelta

import pytest

from harness.ports import HOST
from support import wire
from support.pki import CertificateAuthority, TlsIdentity

pytestmark = pytest.mark.fake_registry


@pytest.fixture
def crl_file(root_ca, tmp_path):
    crl_file = tmp_path / "revoked.pem"
    crl_file.write_bytes(root_ca.encode_crl())
    return crl_file


@pytest.fixture
def crl_proxy(create_proxy, root_ca, crl_file):
    tls = root_ca.issue_certificate("CN=proxy").config_table
    return create_proxy(listen={"tls": tls | {"client_ca": root_ca.cert, "crl": str(crl_file)}})


def build_tls_context(
    root_ca, identity: TlsIdentity, version=ssl.TLSVersion.TLSv1_3
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=root_ca.cert)
    context.load_cert_chain(identity.bundle)
    context.maximum_version = version
    return context


def connect_tls(proxy, context: ssl.SSLContext, session=None) -> ssl.SSLSocket:
    connection = socket.create_connection((HOST, proxy.port), 20)
    return context.wrap_socket(connection, server_hostname=HOST, session=session)


def is_metadata_request_answered(connection: ssl.SSLSocket) -> bool:
    with suppress(ssl.SSLError, ConnectionError), connection.makefile("rb") as stream:
        connection.sendall(wire.build_metadata_request(13).encode_frame())
        return bool(stream.read(int.from_bytes(stream.read(4))))
    return False


def is_tls_client_accepted(proxy, context: ssl.SSLContext, session=None) -> bool:
    with suppress(ssl.SSLError, ConnectionError), connect_tls(proxy, context, session) as client:
        return is_metadata_request_answered(client)
    return False


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_revocation_ends_the_connections_and_sessions_of_that_client_only(
    crl_proxy, root_ca, crl_file, version
):
    identities = [root_ca.issue_certificate(f"CN={user}") for user in ("alice", "bob")]
    alice, bob = (build_tls_context(root_ca, identity, version) for identity in identities)
    crl_proxy.start()
    with connect_tls(crl_proxy, alice) as alice_client, connect_tls(crl_proxy, bob) as bob_client:
        assert is_metadata_request_answered(alice_client)
        assert is_metadata_request_answered(bob_client)
        with connect_tls(crl_proxy, alice, alice_client.session) as resumed_client:
            assert is_metadata_request_answered(resumed_client)
            assert resumed_client.session_reused
            session = resumed_client.session

            crl_file.write_bytes(root_ca.encode_crl(identities[0]))
            crl_proxy.wait_for_log("since listen.tls.crl changed", "revokes the client's")

            assert not is_metadata_request_answered(resumed_client)
        assert not is_metadata_request_answered(alice_client)
        assert is_metadata_request_answered(bob_client)

    assert not is_tls_client_accepted(crl_proxy, alice, session)
    assert not is_tls_client_accepted(crl_proxy, alice)
    crl_proxy.wait_for_log("connection: TLS handshake failed", "listen.tls.crl revokes")
    assert is_tls_client_accepted(crl_proxy, bob)


def test_a_client_whose_ca_has_no_list_is_rejected(crl_proxy, root_ca, crl_file, tmp_path):
    crl_file.write_bytes(CertificateAuthority(tmp_path, "Other CA").encode_crl())
    crl_proxy.start()

    assert not is_tls_client_accepted(
        crl_proxy, build_tls_context(root_ca, root_ca.issue_certificate("CN=alice"))
    )
    crl_proxy.wait_for_log("must have a revocation list from each CA")
    assert "has no list from CN=Example CA" in crl_proxy.run_command("doctor").stdout


def test_doctor_reports_an_outdated_or_empty_list(crl_proxy, root_ca, crl_file):
    assert "that is current until" in crl_proxy.run_command("doctor").stdout
    crl_file.write_bytes(root_ca.encode_crl(valid_for=timedelta(days=-1)))
    assert "that is outdated since" in crl_proxy.run_command("doctor").stdout
    crl_file.write_bytes(b"")
    assert "contains no PEM revocation list" in crl_proxy.run_command("doctor").stdout


def test_crl_without_client_ca_is_an_error(crl_proxy):
    del crl_proxy.config["listen"]["tls"]["client_ca"]

    result = crl_proxy.run_command("check")

    assert result.returncode != 0
    assert "set tls.client_ca" in result.stderr
