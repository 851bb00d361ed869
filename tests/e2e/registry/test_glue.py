"""AWS's serializer produces through a proxy that reads a fake Glue, signing every call."""

import uuid
import zlib
from base64 import b64encode
from pathlib import Path

import pytest

from harness import jvm
from harness.process import ChildProcess
from support.cloud import build_access_key_variables
from support.fakes import aws
from support.formats import (
    ADDRESS,
    AVRO,
    FORMATS,
    PROTOBUF,
    encode_unframed_address,
    get_message_class,
)
from support.programs import collect_result_lines
from support.schemas import build_record_schema
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

HEADER_BYTES = 18


@pytest.fixture(scope="session")
def glue_classpath() -> str:
    """The class path, which Maven downloads before any test replaces the environment."""
    jars = jvm.fetch_jars(
        "glue-serde", ["software.amazon.glue:schema-registry-serde:1.1.27", jvm.LOGGER_ARTIFACT]
    )
    return jvm.compile_java(
        "glue-producer", [Path(__file__).parent.parent / "java/glue/GlueProducer.java"], jars
    )


@pytest.fixture
def aws_env(cloud) -> dict[str, str]:
    return build_access_key_variables(cloud.iam.issue_key("environment"))


def add_glue_header(version: dict, body: bytes) -> Message:
    return Message(b"\x03\x00" + uuid.UUID(version["SchemaVersionId"]).bytes + body)


def register_and_encode_address_record(cloud, name: str, **location) -> Message:
    version = cloud.glue.add_version(name, AVRO.name, AVRO.read_schema("address"), **location)
    return add_glue_header(version, encode_unframed_address(AVRO))


def test_the_java_serializer_passes_in_every_format_and_corrupted_copies_do_not(
    glue_classpath, cloud, aws_env, kafka, create_topic, make_topic_fixture
):
    topics = {format_: create_topic() for format_ in FORMATS}
    proxy = cloud.start_glue_proxy([{"topics": list(topics.values())}], aws_env)
    depot_descriptor = b64encode(
        get_message_class("shipping.Depot").DESCRIPTOR.file.serialized_pb
    ).decode()
    arguments = [proxy.bootstrap, cloud.glue.url, aws.REGION, ADDRESS["city"]]
    for format_, topic in topics.items():
        schema = depot_descriptor if format_ is PROTOBUF else format_.read_schema("address")
        arguments += [topic, format_.name, schema]
    command = jvm.build_java_command(glue_classpath, "GlueProducer", *arguments)

    offsets = collect_result_lines(
        ChildProcess(command, cloud.home / "producer.log", cloud.build_env(aws_env))
    )

    assert offsets == ["0", "1"] * len(FORMATS)
    for format_, topic in topics.items():
        plain, compressed = map(Message, kafka.read_values(topic))
        header, body = compressed.value[:HEADER_BYTES], compressed.value[HEADER_BYTES:]
        assert zlib.decompress(body) == plain.value[HEADER_BYTES:]
        corrupted = format_.corrupt_city_field(plain)
        with make_topic_fixture(proxy, topic) as topic_fixture:
            topic_fixture.assert_rejected(
                corrupted, "bad_payload", "city", f"default-registry/{topic} v1"
            )
            topic_fixture.assert_rejected(
                Message(header + zlib.compress(corrupted.value[HEADER_BYTES:])), "bad_payload"
            )
            topic_fixture.assert_rejected(compressed.truncate_value(), "bad_payload")


def test_top_level_bytes_need_their_length(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic
):
    version = cloud.glue.add_version(topic, AVRO.name, '"bytes"')

    with make_topic_fixture(cloud.start_glue_proxy(build_value_policy(), aws_env)) as topic_fixture:
        topic_fixture.assert_accepted(add_glue_header(version, b"\x06abc"))
        topic_fixture.assert_rejected(add_glue_header(version, b"abc"), "bad_payload")


def test_a_version_must_exist_under_the_name_and_be_available(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic
):
    def register_with_status(status: str) -> Message:
        version = cloud.glue.add_version(topic, AVRO.name, AVRO.read_schema("address"))
        version["Status"] = status
        return add_glue_header(version, encode_unframed_address(AVRO))

    unknown_version = add_glue_header(
        {"SchemaVersionId": str(uuid.uuid4())}, encode_unframed_address(AVRO)
    )

    with make_topic_fixture(cloud.start_glue_proxy(build_value_policy(), aws_env)) as topic_fixture:
        topic_fixture.assert_accepted(
            register_and_encode_address_record(cloud, topic, registry="shipping")
        )
        topic_fixture.assert_rejected(
            register_and_encode_address_record(cloud, "other"), "wrong_subject", f"under {topic}"
        )
        topic_fixture.assert_rejected(unknown_version, "unknown_schema")
        topic_fixture.assert_rejected(register_with_status("FAILURE"), "unknown_schema")
        topic_fixture.assert_rejected(
            register_with_status("DELETING"), "version_not_allowed", "deleted"
        )
        topic_fixture.assert_held(register_with_status("PENDING"), "compatibility check")


def test_a_glob_for_names_does_not_match_a_registry(
    cloud, aws_env, build_value_policy, make_topic_fixture
):
    with make_topic_fixture(
        cloud.start_glue_proxy(build_value_policy(subject=["parcel*", "depot/scan"]), aws_env)
    ) as topic_fixture:
        topic_fixture.assert_accepted(
            register_and_encode_address_record(cloud, "parcels"),
            register_and_encode_address_record(cloud, "scan", registry="depot"),
        )
        topic_fixture.assert_rejected(
            register_and_encode_address_record(cloud, "scan"), "wrong_subject"
        )
        topic_fixture.assert_rejected(
            register_and_encode_address_record(cloud, "salaries", registry="parcel-team"),
            "wrong_subject",
        )


def test_the_latest_version_is_the_newest_available_on_any_page(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic
):
    *_, version_3, version_4, failed_version = (
        cloud.glue.add_version(
            topic, AVRO.name, build_record_schema("Count", **{field_name: "int"})
        )
        for field_name in "abcde"
    )
    failed_version["Status"] = "FAILURE"

    with make_topic_fixture(
        cloud.start_glue_proxy(build_value_policy(versions="latest"), aws_env)
    ) as topic_fixture:
        topic_fixture.assert_accepted(add_glue_header(version_4, b"\x02"))
        topic_fixture.assert_rejected(
            add_glue_header(version_3, b"\x02"), "version_not_allowed", "use v4"
        )


def test_a_body_that_decompresses_past_the_limit_is_rejected(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic
):
    prefix = register_and_encode_address_record(cloud, topic).value[2:HEADER_BYTES]
    oversized = Message(b"\x03\x05" + prefix + zlib.compress(bytes(65 << 20), 1))

    with make_topic_fixture(cloud.start_glue_proxy(build_value_policy(), aws_env)) as topic_fixture:
        topic_fixture.assert_rejected(oversized, "over_limit", "limits.decompressed_batch")


@pytest.mark.parametrize(
    "credential_source", ["environment", "profile", "web-identity", "container", "instance"]
)
def test_the_proxy_signs_with_each_credential_source(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic, credential_source
):
    key = cloud.iam.issue_key("profile")
    (cloud.home / ".aws").mkdir()
    (cloud.home / ".aws/credentials").write_text(
        f"[proxy]\naws_access_key_id = {key.id}\naws_secret_access_key = {key.secret}\n"
    )
    (cloud.home / "token").write_text(aws.WEB_IDENTITY_TOKEN)
    variables = {
        "environment": aws_env,
        "profile": {"AWS_PROFILE": "proxy"},
        "web-identity": {
            "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/proxy",
            "AWS_WEB_IDENTITY_TOKEN_FILE": str(cloud.home / "token"),
        },
        "container": {"AWS_CONTAINER_AUTHORIZATION_TOKEN": aws.CONTAINER_TOKEN},
        "instance": {},
    }[credential_source]

    with make_topic_fixture(
        cloud.start_glue_proxy(build_value_policy(), variables)
    ) as topic_fixture:
        topic_fixture.assert_accepted(register_and_encode_address_record(cloud, topic))

    assert cloud.glue.signing_key_sources == {credential_source}


def test_a_wrong_secret_key_holds_records(
    cloud, aws_env, build_value_policy, make_topic_fixture, topic
):
    proxy = cloud.start_glue_proxy(
        build_value_policy(), aws_env | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_held(
            register_and_encode_address_record(cloud, topic), "InvalidSignatureException"
        )
