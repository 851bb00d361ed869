"""Temporary certificate authorities, whose certificates pass strict X.509 verification."""

import ipaddress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.ports import HOST

_CA_KEY_USAGE = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


@dataclass(frozen=True)
class TlsIdentity:
    """Paths of PEM files. `bundle` holds both the key and the certificate, as Java requires."""

    cert: str
    key: str
    bundle: str

    @property
    def config_table(self) -> dict[str, str]:
        return {"cert": self.cert, "key": self.key}


class CertificateAuthority:
    def __init__(self, directory: Path, name: str):
        self._directory = directory
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.identity = self._sign_certificate(
            self._name, self._key, critical=[x509.BasicConstraints(True, None), _CA_KEY_USAGE]
        )
        self.cert = self.identity.cert

    def issue_certificate(self, subject: str, *host_names: str) -> TlsIdentity:
        """Issues a certificate for a client, or for a server on loopback and `host_names`."""
        alternative_names = [
            x509.IPAddress(ipaddress.ip_address(HOST)),
            *map(x509.DNSName, host_names),
        ]
        return self._sign_certificate(
            x509.Name.from_rfc4514_string(subject),
            ec.generate_private_key(ec.SECP256R1()),
            non_critical=[x509.SubjectAlternativeName(alternative_names)],
        )

    def encode_crl(self, *revoked: TlsIdentity, valid_for: timedelta = timedelta(days=1)) -> bytes:
        """Returns a PEM revocation list, whose next update is `valid_for` from now."""
        now = datetime.now(UTC)
        builder = x509.CertificateRevocationListBuilder(
            self._name, now - timedelta(days=7), now + valid_for
        ).add_extension(x509.CRLNumber(1), critical=False)
        for identity in revoked:
            serial = x509.load_pem_x509_certificate(Path(identity.cert).read_bytes()).serial_number
            entry = x509.RevokedCertificateBuilder(serial, now - timedelta(hours=1))
            builder = builder.add_revoked_certificate(entry.build())
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def _sign_certificate(self, subject, key, *, critical=(), non_critical=()) -> TlsIdentity:
        now = datetime.now(UTC)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=serial,
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=1),
        )
        # RFC 5280 requires both, and Python's default context sets VERIFY_X509_STRICT.
        key_identifiers = [
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ]
        for extension in critical:
            builder = builder.add_extension(extension, critical=True)
        for extension in (*non_critical, *key_identifiers):
            builder = builder.add_extension(extension, critical=False)
        cert = builder.sign(self._key, hashes.SHA256())
        cert_pem = cert.public_bytes(Encoding.PEM)
        key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        paths = {}
        pem_by_field = {"cert": cert_pem, "key": key_pem, "bundle": key_pem + cert_pem}
        for field_name, pem in pem_by_field.items():
            paths[field_name] = str(self._directory / f"{serial:x}-{field_name}.pem")
            Path(paths[field_name]).write_bytes(pem)
        return TlsIdentity(**paths)


def build_java_tls_settings(
    truststore_file: str, identity: TlsIdentity | None = None
) -> dict[str, str]:
    """Returns settings for a Java client or broker that trusts the CAs in `truststore_file`."""
    settings = {"ssl.truststore.type": "PEM", "ssl.truststore.location": truststore_file}
    if identity:
        settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": identity.bundle}
    return settings
