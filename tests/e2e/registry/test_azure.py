"""Azure's encoders produce through a proxy that reads a fake Event Hubs Schema Registry."""

import pytest

from support.azure_encoders import AzureEncoders, parse_schema_id
from support.fakes import issuer
from support.formats import ADDRESS, AVRO, JSON
from support.schemas import build_record_schema
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

APP_ENV = {"AZURE_TENANT_ID": issuer.TENANT, "AZURE_CLIENT_ID": issuer.CLIENT_ID}


@pytest.fixture
def encoders(cloud) -> AzureEncoders:
    return AzureEncoders(cloud)


@pytest.fixture
def address_message(encoders) -> Message:
    return encoders.encode_avro("shipping", AVRO.read_schema("address"), ADDRESS)


@pytest.mark.smoke
def test_avro_passes_and_corrupted_copies_do_not(
    cloud, address_message, build_value_policy, make_topic_fixture
):
    proxy = cloud.start_azure_proxy(build_value_policy(subject="shipping/{record}"), {})
    unknown_id_headers = (("content-type", b"avro/binary+" + b"0" * 32),)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(address_message)
        topic_fixture.assert_rejected(
            AVRO.corrupt_city_field(address_message),
            "bad_payload",
            "city",
            "shipping/shipping.Address v1",
        )
        topic_fixture.assert_rejected(
            Message(address_message.value), "no_schema_id", "content-type"
        )
        topic_fixture.assert_rejected(
            Message(address_message.value, unknown_id_headers), "unknown_schema"
        )
        topic_fixture.assert_rejected(
            Message(address_message.value, (("schemaId", parse_schema_id(address_message)),)),
            "bad_payload",
        )


def test_json_passes_under_either_header(cloud, encoders, build_value_policy, make_topic_fixture):
    from_python = encoders.encode_json("shipping", "address", JSON.read_schema("address"), ADDRESS)
    from_java = from_python._replace(headers=(("schemaId", parse_schema_id(from_python)),))

    with make_topic_fixture(
        cloud.start_azure_proxy(build_value_policy(subject="shipping/address"), {})
    ) as topic_fixture:
        topic_fixture.assert_accepted(from_python, from_java)
        topic_fixture.assert_rejected(JSON.corrupt_city_field(from_python), "bad_payload", "city")
        topic_fixture.assert_rejected(JSON.corrupt_city_field(from_java), "bad_payload")


def test_the_prefix_of_early_serializers_passes_where_allowed(
    cloud, address_message, build_value_policy, make_topic_fixture
):
    prefixed = Message(bytes(4) + parse_schema_id(address_message) + address_message.value)

    with make_topic_fixture(
        cloud.start_azure_proxy(build_value_policy(subject="shipping/*", framing="any"), {})
    ) as topic_fixture:
        topic_fixture.assert_accepted(prefixed, address_message)
        topic_fixture.assert_rejected(prefixed.truncate_value(), "bad_payload")


def test_the_prefix_of_the_streams_serializers_passes_with_any_framing(
    cloud, address_message, build_value_policy, make_topic_fixture
):
    content_type = b"avro/binary+" + parse_schema_id(address_message)
    prefixed = Message(bytes([len(content_type)]) + content_type + address_message.value)

    with make_topic_fixture(
        cloud.start_azure_proxy(build_value_policy(subject="shipping/*", framing="any"), {})
    ) as topic_fixture:
        topic_fixture.assert_accepted(prefixed)
        topic_fixture.assert_rejected(prefixed.truncate_value(), "bad_payload")


def test_one_proxy_separates_the_schema_groups_of_two_topics(
    cloud, encoders, address_message, topic, create_topic, make_topic_fixture
):
    billing_topic = create_topic()
    billing_address = encoders.encode_avro("billing", AVRO.read_schema("address"), ADDRESS)
    policy = [
        {"topics": [topic], "value": {"subject": "shipping/*"}},
        {"topics": [billing_topic], "value": {"subject": "billing/*"}},
    ]
    proxy = cloud.start_azure_proxy(policy, {})

    with (
        make_topic_fixture(proxy) as shipping_fixture,
        make_topic_fixture(proxy, billing_topic) as billing_fixture,
    ):
        shipping_fixture.assert_accepted(address_message)
        billing_fixture.assert_accepted(billing_address)
        shipping_fixture.assert_rejected(billing_address, "wrong_subject", "shipping/*")
        billing_fixture.assert_rejected(address_message, "wrong_subject", "billing/*")


def test_the_latest_version_is_found_on_the_last_page(
    cloud, encoders, build_value_policy, make_topic_fixture
):
    *_, version_4, version_5 = (
        encoders.encode_avro(
            "shipping", build_record_schema("Count", **{field_name: "int"}), {field_name: 1}
        )
        for field_name in "abcde"
    )
    proxy = cloud.start_azure_proxy(
        build_value_policy(subject="shipping/Count", versions="latest"), {}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(version_5)
        topic_fixture.assert_rejected(version_4, "version_not_allowed", "use v5")


def test_a_version_list_that_continues_at_another_host_is_not_treated_as_complete(
    cloud, encoders, build_value_policy, make_topic_fixture
):
    *_, last_version = (
        encoders.encode_avro(
            "shipping", build_record_schema("Count", **{field_name: "int"}), {field_name: 1}
        )
        for field_name in "abcde"
    )
    cloud.azure.next_link_url = cloud.token_issuer.url
    proxy = cloud.start_azure_proxy(
        build_value_policy(subject="shipping/Count", versions="latest"), {}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_held(last_version, "is at another origin")


@pytest.mark.parametrize(
    ("credential_source", "auth_method"),
    [
        ("token", "static"),
        ("secret in the settings", "secret"),
        ("secret in the environment", "secret"),
        ("workload identity", "workload"),
        ("managed identity of an app", "app-service"),
        ("managed identity of a machine", "instance"),
    ],
)
def test_the_proxy_authenticates_with_each_credential_source(
    cloud, address_message, build_value_policy, make_topic_fixture, credential_source, auth_method
):
    federated_token_file = cloud.home / "federated-token"
    federated_token_file.write_text(issuer.FEDERATED_TOKEN)
    client_settings = {
        "token_url": f"{cloud.token_issuer.url}/{issuer.TENANT}/oauth2/v2.0/token",
        "client_id": issuer.CLIENT_ID,
        "client_secret": issuer.CLIENT_SECRET,
    }
    env, settings = {
        "token": (
            {},
            {"auth": {"token": cloud.token_issuer.issue_token("static", issuer.AZURE_RESOURCE)}},
        ),
        "secret in the settings": ({}, {"auth": client_settings}),
        "secret in the environment": (APP_ENV | {"AZURE_CLIENT_SECRET": issuer.CLIENT_SECRET}, {}),
        "workload identity": (
            APP_ENV | {"AZURE_FEDERATED_TOKEN_FILE": str(federated_token_file)},
            {},
        ),
        "managed identity of an app": ({"IDENTITY_HEADER": issuer.IDENTITY_HEADER}, {}),
        "managed identity of a machine": ({}, {}),
    }[credential_source]
    cloud.azure.requests.clear()

    with make_topic_fixture(
        cloud.start_azure_proxy(build_value_policy(subject="shipping/*"), env, **settings)
    ) as topic_fixture:
        topic_fixture.assert_accepted(address_message)

    used_tokens = {request.bearer_token for request in cloud.azure.requests}
    assert [
        token.auth_method for token in cloud.token_issuer.tokens if token.value in used_tokens
    ] == [auth_method]


def test_a_rejected_token_holds_records(
    cloud, address_message, build_value_policy, make_topic_fixture
):
    proxy = cloud.start_azure_proxy(
        build_value_policy(subject="shipping/*"), {}, auth={"token": "revoked"}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_held(address_message, "401", "registry.auth")
