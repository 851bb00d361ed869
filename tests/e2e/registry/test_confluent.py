"""Confluent's API features beyond ids and subjects, and how compatible servers differ."""

import time
import uuid

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from harness import orders
from harness.ports import HOST, PortBlock
from harness.wait import wait_until
from support import schemas
from support.confluent_serdes import ConfluentSerdes
from support.fakes.confluent import FakeConfluentRegistry, SubjectVersion
from support.fakes.issuer import CLIENT_ID, CLIENT_SECRET, FakeTokenIssuer
from support.formats import AVRO, PROTOBUF
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

CONTEXT = ":.team:"


def add_unique_schema(registry: FakeConfluentRegistry, subject: str) -> SubjectVersion:
    return registry.add_version(subject, {"schema": schemas.UniqueSchema().text})


def build_prefixed_message(version: SubjectVersion) -> Message:
    """Returns a valid record of a `UniqueSchema`, with its id in the prefix."""
    return Message(orders.add_confluent_prefix(version.id, b"\x02"))


def build_guid_message(version: SubjectVersion) -> Message:
    return Message(b"\x02", (("__value_schema_id", b"\x01" + uuid.UUID(version.guid).bytes),))


def test_the_associated_subject_replaces_that_of_the_topic(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    registry.associations[topic] = ["parcels"]
    unassociated_version = add_unique_schema(registry, f"{topic}-value")
    parcel = ConfluentSerdes(registry.url, topic).serialize_parcel(AVRO)

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(strategy="associated"))
    ) as topic_fixture:
        topic_fixture.assert_accepted(parcel)
        topic_fixture.assert_rejected(
            build_prefixed_message(unassociated_version),
            "wrong_subject",
            "not registered under parcels",
        )


def test_conflicting_associations_in_two_clusters_hold_records(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    registry.associations[topic] = ["theirs", "ours"]

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(strategy="associated"))
    ) as topic_fixture:
        topic_fixture.assert_held(
            build_prefixed_message(add_unique_schema(registry, "theirs")),
            "the registry failed",
            topic,
        )


@pytest.mark.parametrize("product", ["confluent", "karapace"])
def test_without_an_association_the_subject_is_that_of_the_topic(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic, product
):
    registry.product = product

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(strategy="associated"))
    ) as topic_fixture:
        topic_fixture.assert_accepted(ConfluentSerdes(registry.url, topic).serialize_parcel(AVRO))
        topic_fixture.assert_rejected(
            build_prefixed_message(add_unique_schema(registry, "parcels")),
            "wrong_subject",
            f"{topic}-value",
        )


@pytest.mark.parametrize("context_source", ["subject", "url"])
def test_ids_and_references_are_read_in_the_context(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic, context_source
):
    context_url = f"{registry.url}/contexts/.team"
    # The default context has other schemas under the same subjects and ids.
    add_unique_schema(registry, AVRO.reference_name)
    same_id_version = add_unique_schema(registry, f"{topic}-value")
    parcel = ConfluentSerdes(context_url, topic).serialize_parcel(AVRO)
    assert orders.parse_schema_id(parcel.value) == same_id_version.id
    url, subject = {
        "subject": (registry.url, CONTEXT + "{topic}-value"),
        "url": (context_url, "{topic}-value"),
    }[context_source]
    proxy = start_proxy(
        registry={"url": url}, policy=build_value_policy(subject=subject, framing="any")
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            parcel, build_guid_message(add_unique_schema(registry, f"{CONTEXT}{topic}-value"))
        )
        topic_fixture.assert_rejected(
            build_prefixed_message(same_id_version), "bad_payload", "Parcel"
        )
        topic_fixture.assert_rejected(build_guid_message(same_id_version), "wrong_subject")


def test_an_alias_resolves_to_its_target_subject(registry, proxy, make_topic_fixture, topic):
    registry.aliases[f"{topic}-value"] = "aliased"
    older_version, newer_version = (
        add_unique_schema(registry, "aliased"),
        add_unique_schema(registry, "aliased"),
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            build_prefixed_message(older_version), build_prefixed_message(newer_version)
        )
        topic_fixture.assert_rejected(
            build_prefixed_message(add_unique_schema(registry, "others")), "wrong_subject"
        )


def test_a_subject_beyond_the_list_length_limit_is_found(
    registry, proxy, make_topic_fixture, topic
):
    registry.max_list_length = 2
    shared_document = {"schema": schemas.UniqueSchema().text}
    for subject in ("a", "b", "c", "d", "e", f"{topic}-value"):
        version = registry.add_version(subject, shared_document)
    # If it were the latest version, the subject lookup would find it without the list.
    add_unique_schema(registry, f"{topic}-value")

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(build_prefixed_message(version))


def test_a_third_url_is_used_after_an_unreachable_and_a_lagging_one(
    registry, start_proxy, make_topic_fixture, topic
):
    ports = PortBlock()
    with FakeConfluentRegistry() as lagging_registry:
        urls = [f"http://{HOST}:{ports.allocate_ports()}", lagging_registry.url, registry.url]
        with make_topic_fixture(start_proxy(registry={"url": urls})) as topic_fixture:
            topic_fixture.assert_accepted(
                build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
            )
    ports.release()


@pytest.mark.smoke
def test_an_id_is_unknown_once_every_url_returns_not_found(
    registry, start_proxy, make_topic_fixture, topic
):
    with FakeConfluentRegistry() as lagging_registry:
        proxy = start_proxy(registry={"url": [lagging_registry.url, registry.url]})
        with make_topic_fixture(proxy) as topic_fixture:
            topic_fixture.assert_accepted(
                build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
            )
            topic_fixture.assert_rejected(
                Message(orders.add_confluent_prefix(orders.UNKNOWN_SCHEMA_ID, b"\x02")),
                "unknown_schema",
            )


@pytest.mark.parametrize(
    ("product", "reason", "log_fragment"),
    [
        ("confluent", "version_not_allowed", "was soft-deleted"),
        ("karapace", "version_not_allowed", "was soft-deleted"),
        # Redpanda never lists deleted versions by id.
        ("redpanda", "wrong_subject", "is not registered under"),
    ],
)
def test_a_soft_deleted_version_is_rejected(
    registry, proxy, make_topic_fixture, topic, product, reason, log_fragment
):
    registry.product = product
    deleted_version, live_version = (
        add_unique_schema(registry, f"{topic}-value") for _ in range(2)
    )
    deleted_version.deleted = True

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_rejected(build_prefixed_message(deleted_version), reason, log_fragment)
        topic_fixture.assert_accepted(build_prefixed_message(live_version))


def test_a_soft_deleted_reference_still_resolves(registry, proxy, make_topic_fixture, topic):
    parcel = ConfluentSerdes(registry.url, topic).serialize_parcel(AVRO)
    registry.add_version(AVRO.reference_name, AVRO.build_registration("address")).deleted = True

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(parcel)


@pytest.mark.parametrize("backend", ["apicurio"])
def test_a_version_deleted_from_apicurio_is_rejected(
    backend, registry, proxy, make_topic_fixture, topic
):
    subject = f"{topic}-value"
    deleted_id, live_id = (
        registry.register_schema(subject, schemas.UniqueSchema().text) for _ in range(2)
    )
    SchemaRegistryClient({"url": registry.url}).delete_version(subject, 1)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_rejected(
            Message(orders.add_confluent_prefix(deleted_id, b"\x02")), "unknown_schema"
        )
        topic_fixture.assert_accepted(Message(orders.add_confluent_prefix(live_id, b"\x02")))


def test_keys_and_values_have_a_header_each(registry, start_proxy, make_topic_fixture, topic):
    header_framing = {"framing": "header"}
    proxy = start_proxy(
        policy=[{"topics": [topic], "key": header_framing, "value": header_framing}]
    )
    key, value = (
        build_guid_message(add_unique_schema(registry, f"{topic}-{part}"))
        for part in ("key", "value")
    )

    def build_keyed_message(key_id_source: Message) -> Message:
        header = ("__key_schema_id", key_id_source.headers[0][1])
        return Message(value.value, (*value.headers, header), key.value)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(build_keyed_message(key))
        topic_fixture.assert_rejected(build_keyed_message(value), "wrong_subject", f"{topic} key")
        topic_fixture.assert_rejected(
            value._replace(key=key.value), "no_schema_id", "__key_schema_id"
        )


@pytest.mark.parametrize("backend", ["karapace", "redpanda", "apicurio"])
def test_compatible_servers_give_the_same_results(
    backend, registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    registry.product = backend
    serdes = ConfluentSerdes(registry.url, topic)
    other_subject_id = serdes.register_schema(
        f"{topic}-other", {"schema": schemas.UniqueSchema().text}
    )
    guid_header = ("__value_schema_id", b"\x01" + uuid.uuid4().bytes)

    with make_topic_fixture(start_proxy(policy=build_value_policy(framing="any"))) as topic_fixture:
        topic_fixture.assert_accepted(serdes.serialize_parcel(AVRO))
        topic_fixture.assert_rejected(
            Message(orders.add_confluent_prefix(other_subject_id, b"\x02")), "wrong_subject"
        )
        topic_fixture.assert_rejected(
            Message(orders.add_confluent_prefix(orders.UNKNOWN_SCHEMA_ID, b"\x02")),
            "unknown_schema",
        )
        topic_fixture.assert_rejected(Message(b"\x02", (guid_header,)), "unknown_schema")


def test_only_the_id_of_an_encrypted_payload_is_validated(
    registry, proxy, make_topic_fixture, topic
):
    rule = {"name": "seal", "kind": "TRANSFORM", "mode": "WRITEREAD", "type": "ENCRYPT_PAYLOAD"}
    plain_document = AVRO.build_registration("address")
    encrypted_document = plain_document | {"ruleSet": {"encodingRules": [rule]}}
    other_encrypted_document = PROTOBUF.build_registration("address") | {
        "ruleSet": encrypted_document["ruleSet"]
    }

    def build_encrypted_message(subject: str, document: dict) -> Message:
        return Message(
            orders.add_confluent_prefix(
                registry.add_version(subject, document).id, b"\0" + b"\xff" * 40
            )
        )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(build_encrypted_message(f"{topic}-value", encrypted_document))
        topic_fixture.assert_rejected(
            build_encrypted_message(f"{topic}-value", plain_document), "bad_payload"
        )
        topic_fixture.assert_rejected(
            build_encrypted_message("other", other_encrypted_document), "wrong_subject"
        )


@pytest.fixture
def token_issuer(registry):
    """Makes the registry accept only tokens of this issuer, for the scope `schemas`."""
    with FakeTokenIssuer() as token_issuer:
        registry.is_authorized = lambda request: token_issuer.has_valid_token(request, "schemas")
        yield token_issuer


def build_oauth_settings(token_issuer: FakeTokenIssuer, secret: str = CLIENT_SECRET) -> dict:
    client_settings = {"client_id": CLIENT_ID, "client_secret": secret}
    return {"token_url": f"{token_issuer.url}/token", "scope": "schemas", **client_settings}


def test_an_oauth_token_is_reused_and_then_renewed_before_it_is_rejected(
    registry, token_issuer, start_proxy, make_topic_fixture, topic
):
    token_issuer.token_lifetime_s = 1
    auth_results = []
    is_authorized = registry.is_authorized
    registry.is_authorized = lambda request: (
        auth_results.append(is_authorized(request)) or auth_results[-1]
    )
    headers = {"target-sr-cluster": "lsrc-1"}
    proxy = start_proxy(
        registry={
            "url": registry.url,
            "auth": build_oauth_settings(token_issuer),
            "headers": headers,
        }
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
        )
        last_token = token_issuer.tokens[-1]
        wait_until(lambda: time.monotonic() > last_token.expires_at, "the token to expire")
        topic_fixture.assert_accepted(
            build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
        )

    assert all(auth_results)
    assert 2 <= len(token_issuer.tokens) < len(registry.requests)
    assert {request.headers["target-sr-cluster"] for request in registry.requests} == {"lsrc-1"}
    assert {request.headers["target-sr-cluster"] for request in token_issuer.requests} == {None}


def test_a_wrong_client_secret_holds_records_and_stays_out_of_the_log(
    registry, token_issuer, start_proxy, make_topic_fixture, topic
):
    proxy = start_proxy(
        registry={"url": registry.url, "auth": build_oauth_settings(token_issuer, "mistyped")}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_held(
            build_prefixed_message(add_unique_schema(registry, f"{topic}-value")),
            "invalid_client",
            "registry.auth",
        )

    assert "mistyped" not in proxy.log


def test_a_rotated_token_file_is_read_again(
    registry, token_issuer, start_proxy, make_topic_fixture, topic, tmp_path
):
    token_file = tmp_path / "token"
    token_file.write_text(token_issuer.issue_token("static", "schemas"))
    proxy = start_proxy(
        registry={"url": registry.url, "auth": {"token": {"file": str(token_file)}}}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
        )
        token_issuer.tokens.clear()
        token_file.write_text(token_issuer.issue_token("static", "schemas"))
        topic_fixture.assert_accepted(
            build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
        )


@pytest.mark.parametrize("missing_setting", ["nothing", "ca", "certificate"])
def test_mutual_tls_needs_the_private_ca_and_a_certificate(
    root_ca, start_proxy, make_topic_fixture, topic, missing_setting
):
    tls = {} if missing_setting == "ca" else {"ca": root_ca.cert}
    tls |= (
        {}
        if missing_setting == "certificate"
        else root_ca.issue_certificate("CN=proxy").config_table
    )

    with FakeConfluentRegistry(root_ca.issue_certificate("CN=registry"), root_ca.cert) as registry:
        message = build_prefixed_message(add_unique_schema(registry, f"{topic}-value"))
        with make_topic_fixture(
            start_proxy(registry={"url": registry.url, "tls": tls})
        ) as topic_fixture:
            if missing_setting == "nothing":
                topic_fixture.assert_accepted(message)
            else:
                topic_fixture.assert_held(message, "the registry failed", registry.url)
                assert registry.requests == []
