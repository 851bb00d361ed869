"""The certificates that the proxy signs under `sign_clients`, as a strict verifier sees them."""

import socket
import ssl

from harness.ports import HOST
from support import wire
from support.pki import CertificateAuthority

TIMEOUT_SECONDS = 20
MAX_CONNECTIONS = 20


def accept_client_certificate(listener: socket.socket, context: ssl.SSLContext) -> dict:
    """Returns the first client certificate offered; raises if it fails verification."""
    for _ in range(MAX_CONNECTIONS):
        connection, _ = listener.accept()
        connection.settimeout(TIMEOUT_SECONDS)
        with context.wrap_socket(connection, server_side=True) as tls_connection:
            # The proxy's own metadata connections have no certificate.
            if certificate := tls_connection.getpeercert():
                return certificate
    raise AssertionError(f"none of {MAX_CONNECTIONS} connections had a client certificate")


def test_a_signed_client_certificate_passes_strict_verification(start_proxy, root_ca, tmp_path):
    signing_authority = CertificateAuthority(tmp_path, "Proxy CA")
    broker_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    broker_context.load_cert_chain(root_ca.issue_certificate("CN=broker").bundle)
    broker_context.load_verify_locations(signing_authority.cert)
    broker_context.verify_mode = ssl.CERT_OPTIONAL
    broker_context.verify_flags |= ssl.VERIFY_X509_STRICT
    client_context = ssl.create_default_context(cafile=root_ca.cert)
    client_context.load_cert_chain(root_ca.issue_certificate("CN=alice").bundle)

    with socket.create_server((HOST, 0)) as broker_listener:
        broker_listener.settimeout(TIMEOUT_SECONDS)
        proxy = start_proxy(
            kafka={
                "bootstrap": [f"{HOST}:{broker_listener.getsockname()[1]}"],
                "tls": {
                    "ca": root_ca.cert,
                    "sign_clients": signing_authority.identity.config_table,
                },
            },
            listen={
                "tls": root_ca.issue_certificate("CN=proxy").config_table
                | {"client_ca": root_ca.cert}
            },
        )
        with (
            socket.create_connection((HOST, proxy.port), TIMEOUT_SECONDS) as connection,
            client_context.wrap_socket(connection, server_hostname=HOST) as tls_connection,
        ):
            tls_connection.sendall(wire.build_metadata_request(13).encode_frame())
            certificate = accept_client_certificate(broker_listener, broker_context)

    assert certificate["subject"] == ((("commonName", "alice"),),)
    assert certificate["issuer"] == ((("commonName", "Proxy CA"),),)
