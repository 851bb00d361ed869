"""A broker with TLS, SASL and ACLs, and the settings of its clients."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import admin

from harness.kafka import KafkaCluster
from harness.wait import wait_until

from .pki import CertificateAuthority, build_java_tls_settings

PASSWORDS = {"alice": "alice-7f3a9c1e", "mallory": "mallory-52d8b6f0", "proxy": "proxy-c41e77ab"}
SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
# Clients re-authenticate at about 90% of this, and a broker rejects two attempts within a second.
_SESSION_LIFETIME_MS = 1500
_LISTENERS = {
    "TLS": "SSL",
    "MTLS": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
    "REAUTH": "SASL_PLAINTEXT",
}
_LOGIN_MODULES = {
    "PLAIN": "plain.PlainLoginModule",
    "SCRAM": "scram.ScramLoginModule",
    "OAUTHBEARER": "oauthbearer.OAuthBearerLoginModule",
}


@contextmanager
def start_secured_cluster(
    directory: Path, root_ca: CertificateAuthority, extra_ca_file: str
) -> Iterator[KafkaCluster]:
    """The PLAINTEXT and TLS listeners allow every operation; the others need `grant_acl`."""
    truststore_file = directory / "trusted.pem"
    truststore_file.write_text(Path(root_ca.cert).read_text() + Path(extra_ca_file).read_text())
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": ",".join(SASL_MECHANISMS),
        "listener.name.mtls.ssl.client.auth": "required",
        **build_java_tls_settings(str(truststore_file), root_ca.issue_certificate("CN=broker")),
    }
    accounts = {f"user_{user}": password for user, password in PASSWORDS.items()}
    server_options = {"PLAIN": accounts, "OAUTHBEARER": {"unsecuredLoginStringClaim_sub": "broker"}}
    for mechanism in SASL_MECHANISMS:
        jaas_config = _build_jaas_config(mechanism, **server_options.get(mechanism, {}))
        for listener in ("sasl", "sasltls", "reauth"):
            settings[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = jaas_config
        settings[f"listener.name.reauth.{mechanism.lower()}.connections.max.reauth.ms"] = (
            _SESSION_LIFETIME_MS
        )

    with KafkaCluster(directory, listeners=_LISTENERS, settings=settings) as kafka:
        for user in PASSWORDS:
            _add_scram_user(kafka, user)
        yield kafka


def grant_acl(kafka: KafkaCluster, principal: str, operation: admin.AclOperation) -> None:
    """Grants `operation` on all topics under `orders.`."""
    acl_fields = (
        admin.ResourceType.TOPIC,
        "orders.",
        admin.ResourcePatternType.PREFIXED,
        f"User:{principal}",
        "*",
        operation,
        admin.AclPermissionType.ALLOW,
    )
    [future] = kafka.admin.create_acls([admin.AclBinding(*acl_fields)]).values()
    future.result()
    wait_until(
        lambda: kafka.admin.describe_acls(admin.AclBindingFilter(*acl_fields)).result(), "the ACL"
    )


def build_java_sasl_settings(
    mechanism: str, user: str = "alice", password: str | None = None
) -> dict[str, str]:
    if mechanism == "OAUTHBEARER":
        jaas_config = _build_jaas_config(mechanism, unsecuredLoginStringClaim_sub=user)
    else:
        jaas_config = _build_jaas_config(
            mechanism, username=user, password=password or PASSWORDS[user]
        )
    return {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas_config,
    }


def build_librdkafka_sasl_settings(mechanism: str, user: str = "alice") -> dict[str, str]:
    settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": mechanism}
    if mechanism == "OAUTHBEARER":
        return settings | {
            "enable.sasl.oauthbearer.unsecure.jwt": "true",
            "sasl.oauthbearer.config": f"principal={user}",
        }
    return settings | {"sasl.username": user, "sasl.password": PASSWORDS[user]}


def _build_jaas_config(mechanism: str, **options: str) -> str:
    module = _LOGIN_MODULES[mechanism.split("-")[0]]
    option_text = " ".join(f'{name}="{value}"' for name, value in options.items())
    return f"org.apache.kafka.common.security.{module} required {option_text};"


def _add_scram_user(kafka: KafkaCluster, user: str) -> None:
    mechanisms = (admin.ScramMechanism.SCRAM_SHA_256, admin.ScramMechanism.SCRAM_SHA_512)
    for mechanism in mechanisms:
        credential = admin.UserScramCredentialUpsertion(
            user, admin.ScramCredentialInfo(mechanism, 4096), PASSWORDS[user].encode()
        )
        kafka.admin.alter_user_scram_credentials([credential])[user].result()

    def are_credentials_stored() -> bool:
        future = kafka.admin.describe_user_scram_credentials([user])[user]
        return not future.exception() and len(future.result().scram_credential_infos) == 2

    wait_until(are_credentials_stored, f"the credentials of {user}")
