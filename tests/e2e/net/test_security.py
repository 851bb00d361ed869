"""The broker still handles TLS, SASL and ACLs, and the proxy still validates every record."""

import dataclasses

import pytest
from confluent_kafka.admin import AclOperation

from clients import ClientDriver, ProducerRecord, catalog
from clients.behaviour import BEHAVIOUR_BY_CLIENT
from harness import orders
from harness.client import SyncProducer
from harness.wait import wait_until
from support import wire
from support.pki import CertificateAuthority, build_java_tls_settings
from support.secured_cluster import (
    PASSWORDS,
    SASL_MECHANISMS,
    build_java_sasl_settings,
    build_librdkafka_sasl_settings,
    grant_acl,
    start_secured_cluster,
)
from support.traffic import (
    TOPIC_AUTHORIZATION_FAILED,
    BackgroundProducer,
    assert_schema_enforced,
    assert_survives_restart,
    send_in_separate_batches,
)

# Several attributes in an unusual order, which a certificate signed by the proxy must preserve.
SUBJECTS = {user: f"CN={user},O=Example,OU=payments" for user in ("alice", "mallory")}
SCRAM = "SCRAM-SHA-512"


@pytest.fixture(scope="module")
def signing_ca(tmp_path_factory) -> CertificateAuthority:
    """The CA with which the proxy signs certificates for its clients."""
    return CertificateAuthority(tmp_path_factory.mktemp("pki"), "Proxy CA")


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, root_ca, signing_ca):
    """Alice and the proxy's own account have Write permission. Mallory has only Describe."""
    with start_secured_cluster(
        tmp_path_factory.mktemp("kafka"), root_ca, signing_ca.cert
    ) as cluster:
        for principal in ("alice", SUBJECTS["alice"], "proxy", "CN=proxy"):
            grant_acl(cluster, principal, AclOperation.WRITE)
        for reader_principal in ("mallory", SUBJECTS["mallory"]):
            grant_acl(cluster, reader_principal, AclOperation.DESCRIBE)
        yield cluster


@pytest.fixture
def create_listener_proxy(kafka, create_proxy):
    """Returns a function that creates a proxy, not yet started, for one listener of the broker."""

    def create_listener_proxy(listener: str, listen=None, **kafka_settings):
        kafka_settings["bootstrap"] = kafka.get_addresses(listener)
        return create_proxy(kafka=kafka_settings, listen=listen or {})

    return create_listener_proxy


@pytest.fixture
def mtls_proxy(create_listener_proxy, root_ca, signing_ca):
    return create_listener_proxy(
        "MTLS",
        tls={"ca": root_ca.cert, "sign_clients": signing_ca.identity.config_table},
        listen={
            "tls": root_ca.issue_certificate("CN=proxy").config_table | {"client_ca": root_ca.cert}
        },
    )


def build_java_mtls_settings(
    root_ca: CertificateAuthority, user: str, issuing_ca: CertificateAuthority | None = None
) -> dict[str, str]:
    identity = (issuing_ca or root_ca).issue_certificate(SUBJECTS[user])
    return {"security.protocol": "SSL", **build_java_tls_settings(root_ca.cert, identity)}


def assert_cannot_produce(java_driver, route, settings) -> str:
    """Asserts that a client cannot store even a valid record, and returns its error's name."""
    [outcome] = send_in_separate_batches(
        java_driver, route, [route.build_valid_record()], timeout_ms=2000, settings=settings
    )
    assert outcome.error
    assert route.kafka.read_values(route.topic) == []
    return outcome.error.name


@pytest.mark.parametrize(
    ("client_tls", "broker_tls"),
    [(True, True), (True, False), (False, True)],
    ids=["both-sides", "client-side", "broker-side"],
)
def test_tls_on_either_or_both_sides(
    java_driver, create_listener_proxy, root_ca, create_route, client_tls, broker_tls
):
    listen = {"tls": root_ca.issue_certificate("CN=proxy").config_table} if client_tls else {}
    settings = (
        {"security.protocol": "SSL", **build_java_tls_settings(root_ca.cert)} if client_tls else {}
    )
    if broker_tls:
        proxy = create_listener_proxy("TLS", listen, tls={"ca": root_ca.cert})
    else:
        proxy = create_listener_proxy("PLAINTEXT", listen)
    proxy.start()

    assert_schema_enforced(java_driver, create_route(proxy.bootstrap), settings=settings)


def test_a_broker_with_an_untrusted_certificate_gets_no_records(
    java_driver, create_listener_proxy, signing_ca, create_route
):
    proxy = create_listener_proxy("TLS", tls={"ca": signing_ca.cert})
    proxy.start()

    assert_cannot_produce(java_driver, create_route(proxy.bootstrap), {})
    proxy.wait_for_log("kafka.tls")


@pytest.mark.parametrize("mechanism", SASL_MECHANISMS)
def test_java_logs_in_with_sasl_over_tls(
    java_driver, create_listener_proxy, root_ca, create_route, mechanism
):
    listen = {"tls": root_ca.issue_certificate("CN=proxy").config_table}
    proxy = create_listener_proxy("SASLTLS", listen, tls={"ca": root_ca.cert})
    proxy.start()
    settings = (
        build_java_sasl_settings(mechanism)
        | build_java_tls_settings(root_ca.cert)
        | {"security.protocol": "SASL_SSL"}
    )

    assert_schema_enforced(java_driver, create_route(proxy.bootstrap), settings=settings)
    proxy.wait_for_log("enum index 7", "principal=", "User:alice")


@pytest.mark.parametrize("mechanism", SASL_MECHANISMS)
def test_librdkafka_logs_in_with_sasl_and_no_token_is_logged(
    librdkafka_driver, create_listener_proxy, load_balancer, create_route, mechanism
):
    proxy = create_listener_proxy("SASL")
    proxy.env["RUST_LOG"] = "trace"
    load_balancer.start_proxy(proxy)

    assert_schema_enforced(
        librdkafka_driver,
        create_route(load_balancer.bootstrap),
        settings=build_librdkafka_sasl_settings(mechanism),
    )

    proxy.wait_for_log("enum index 7", "principal=", "User:alice")
    # The last message of a login ends with the secret: a password, a proof or a token.
    auth_exchanges = [
        wire.find_requests(connection.request_bytes, wire.SASL_AUTHENTICATE_API_KEY)
        for connection in load_balancer.connections
    ]
    secrets = {messages[-1][-14:-3] for messages in auth_exchanges if messages}
    assert secrets
    for secret in secrets:
        for encoded_secret in (secret.decode(), secret.hex(), str(list(secret))[1:-1]):
            assert encoded_secret not in proxy.log


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", SCRAM])
def test_an_old_client_logs_in_with_handshake_v0(
    create_listener_proxy, load_balancer, create_route, mechanism
):
    proxy = load_balancer.start_proxy(create_listener_proxy("SASL"))
    settings = {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": "alice",
        "sasl_plain_password": PASSWORDS["alice"],
    }

    with ClientDriver(catalog.KAFKA_PYTHON_2) as old_driver:
        error_code = BEHAVIOUR_BY_CLIENT[old_driver.client].error_code
        assert_schema_enforced(
            old_driver, create_route(load_balancer.bootstrap), error_code, settings=settings
        )

    assert {
        version
        for connection in load_balancer.connections
        for version in wire.find_handshake_versions(connection.request_bytes)
    } == {0}
    proxy.wait_for_log("enum index 7", "principal=", "User:alice")


@pytest.mark.parametrize("mechanism", ["PLAIN", SCRAM])
def test_a_wrong_password_gets_the_brokers_rejection(
    java_driver, create_listener_proxy, create_route, mechanism
):
    proxy = create_listener_proxy("SASL")
    proxy.start()
    settings = build_java_sasl_settings(mechanism, password="mistyped-e90b")

    error_name = assert_cannot_produce(java_driver, create_route(proxy.bootstrap), settings)

    assert error_name == "SaslAuthenticationException"
    assert "mistyped-e90b" not in proxy.log


@pytest.mark.parametrize("mechanism", ["PLAIN", SCRAM, "OAUTHBEARER"])
def test_reauthentication_under_load_keeps_the_connection(
    java_driver, create_listener_proxy, load_balancer, create_route, mechanism
):
    proxy = load_balancer.start_proxy(create_listener_proxy("REAUTH"))

    def count_max_logins() -> int:
        return max(
            len(wire.find_handshake_versions(connection.request_bytes))
            for connection in load_balancer.connections
        )

    with BackgroundProducer(
        java_driver,
        create_route(load_balancer.bootstrap),
        settings=build_java_sasl_settings(mechanism),
    ) as background_producer:
        wait_until(lambda: count_max_logins() >= 4, "one connection to log in four times")
        background_producer.wait_for_progress()

    background_producer.assert_no_loss_or_duplicates()
    proxy.wait_for_log("enum index 7", "principal=", "User:alice")


def test_after_a_restart_state_dir_routes_sasl_clients(
    java_driver, create_listener_proxy, load_balancer, create_route
):
    proxy = load_balancer.start_proxy(create_listener_proxy("SASL"))
    route = create_route(load_balancer.bootstrap)

    assert_survives_restart(
        java_driver, route, proxy, load_balancer, keep_state=True, **build_java_sasl_settings(SCRAM)
    )


def test_with_an_empty_state_dir_kafka_client_routes_sasl_clients(
    java_driver, create_listener_proxy, load_balancer, create_route
):
    client_settings = build_librdkafka_sasl_settings(SCRAM, "proxy") | {
        "sasl.password": {"env": "PROXY_PASSWORD"}
    }
    proxy = create_listener_proxy("SASL", client=client_settings)
    proxy.env = {"PROXY_PASSWORD": PASSWORDS["proxy"], "RUST_LOG": "trace"}
    load_balancer.start_proxy(proxy)
    route = create_route(load_balancer.bootstrap)

    assert_survives_restart(
        java_driver,
        route,
        proxy,
        load_balancer,
        keep_state=False,
        **build_java_sasl_settings(SCRAM),
    )
    assert PASSWORDS["proxy"] not in proxy.log


@pytest.mark.parametrize("listener", ["SASL", "MTLS"])
def test_acls_apply_to_the_clients_own_identity(
    java_driver, kafka, root_ca, create_listener_proxy, mtls_proxy, create_route, listener
):
    proxy = mtls_proxy if listener == "MTLS" else create_listener_proxy(listener)
    proxy.start()
    route = create_route(proxy.bootstrap)

    def send_as_user(user_route, user: str, records):
        settings = (
            build_java_mtls_settings(root_ca, user)
            if listener == "MTLS"
            else build_java_sasl_settings(SCRAM, user)
        )
        return [
            outcome.error
            for outcome in send_in_separate_batches(
                java_driver, user_route, records, settings=settings
            )
        ]

    unknown_id_record = ProducerRecord(
        route.topic, orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 0)
    )
    records = [
        route.build_valid_record(),
        route.build_invalid_record(),
        unknown_id_record,
        ProducerRecord(route.topic, orders.encode_plain_json_order(0)),
    ]
    direct_route = dataclasses.replace(route, bootstrap=kafka.get_addresses(listener)[0])
    [broker_error] = send_as_user(direct_route, "mallory", records[:1])
    assert broker_error.code == TOPIC_AUTHORIZATION_FAILED

    # Each record needs a new producer, since Java caches an authorization failure.
    assert [send_as_user(route, "mallory", [record])[0] for record in records] == [
        broker_error
    ] * len(records)

    valid_error, invalid_error = send_as_user(route, "alice", records[:2])
    assert valid_error is None
    assert "enum index 7" in invalid_error.text
    principal = SUBJECTS["alice"] if listener == "MTLS" else "alice"
    proxy.wait_for_log("enum index 7", "principal=", f"User:{principal}")
    assert kafka.read_values(route.topic) == [records[0].value]


def test_the_proxy_does_not_sign_a_certificate_from_another_ca(
    java_driver, root_ca, mtls_proxy, create_route, tmp_path
):
    mtls_proxy.start()
    # It has the real CA's name, or Java would not even offer the certificate.
    other_ca = CertificateAuthority(tmp_path, "Example CA")

    assert_cannot_produce(
        java_driver,
        create_route(mtls_proxy.bootstrap),
        build_java_mtls_settings(root_ca, "alice", other_ca),
    )


@pytest.mark.parametrize("listener", ["SASL", "MTLS"])
def test_clients_cannot_use_the_account_of_the_proxy(
    java_driver, root_ca, create_listener_proxy, create_route, listener
):
    if listener == "SASL":
        proxy = create_listener_proxy(
            listener, client=build_librdkafka_sasl_settings(SCRAM, "proxy")
        )
    else:
        proxy_identity = root_ca.issue_certificate("CN=proxy")
        client_settings = {
            "ssl.certificate.location": proxy_identity.cert,
            "ssl.key.location": proxy_identity.key,
        }
        proxy = create_listener_proxy(listener, tls={"ca": root_ca.cert}, client=client_settings)
    proxy.start()

    assert_cannot_produce(java_driver, create_route(proxy.bootstrap), {})


def test_check_rejects_sign_clients_without_client_ca(mtls_proxy):
    assert mtls_proxy.run_command("check").returncode == 0
    del mtls_proxy.config["listen"]["tls"]["client_ca"]

    result = mtls_proxy.run_command("check")

    assert result.returncode == 1
    assert "client_ca" in result.stdout + result.stderr


def test_an_exempt_and_an_enforced_principal_with_one_client_id_are_both_logged(
    kafka, start_proxy, topic
):
    exemption = {"principal": "User:proxy", "until": "2999-01-01"}
    proxy = start_proxy(
        kafka={"bootstrap": kafka.get_addresses("SASL")},
        policy=[{"topics": [topic], "exempt": [exemption]}],
    )
    value = orders.encode_plain_json_order(1)

    exempt_error, enforced_error = (
        SyncProducer(proxy.bootstrap, build_librdkafka_sasl_settings("PLAIN", user)).send(
            topic, value
        )
        for user in ("proxy", "alice")
    )

    assert exempt_error is None
    assert enforced_error is not None
    assert "repeats" not in proxy.wait_for_log("User:proxy", "audit", "no_schema_id")
    assert "repeats" not in proxy.wait_for_log("User:alice", "enforce", "no_schema_id")
    assert kafka.read_values(topic) == [value]


def test_sign_clients_stops_vouching_for_a_client_once_it_is_revoked(
    java_driver, mtls_proxy, root_ca, create_route, tmp_path
):
    alice, crl_file = root_ca.issue_certificate(SUBJECTS["alice"]), tmp_path / "revoked.pem"
    settings = {"security.protocol": "SSL", **build_java_tls_settings(root_ca.cert, alice)}
    crl_file.write_bytes(root_ca.encode_crl())
    mtls_proxy.config["listen"]["tls"]["crl"] = str(crl_file)
    mtls_proxy.start()
    # This also makes the proxy cache the certificate that it issues for Alice.
    assert_schema_enforced(java_driver, create_route(mtls_proxy.bootstrap), settings=settings)

    crl_file.write_bytes(root_ca.encode_crl(alice))
    mtls_proxy.reload_config()

    assert_cannot_produce(java_driver, create_route(mtls_proxy.bootstrap), settings)
    mtls_proxy.wait_for_log("listen.tls.crl revokes the client's certificate")
