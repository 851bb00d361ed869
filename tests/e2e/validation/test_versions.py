"""Which versions of a subject a topic accepts, with and without a schema id."""

import pytest

from harness import orders
from support.formats import (
    AVRO,
    FORMATS,
    JSON,
    PROTOBUF,
    encode_avro,
    encode_unframed_address,
    get_format_test_id,
)
from support.schemas import build_record_schema
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

# The third can read the second, since a long holds an int, but not the first.
VERSION_HISTORY = [
    (build_record_schema("Count", total="string"), {"total": "twelve"}),
    (build_record_schema("Count", total="int", extra="boolean"), {"total": 12, "extra": True}),
    (build_record_schema("Count", total="long"), {"total": 1 << 40}),
]
NEXT_VERSION = {
    AVRO: (build_record_schema("Address", zone="double"), bytes(8)),
    JSON: ('{"type": "object", "required": ["zone"]}', b'{"zone": 1}'),
    PROTOBUF: ('syntax = "proto3"; message Address { int32 zone = 9; }', b"\x48\x01"),
}


@pytest.mark.parametrize("framing", ["prefix", "none"])
@pytest.mark.parametrize(
    ("versions", "oldest_allowed", "log_fragment"),
    [
        ("latest", 3, "use v3"),
        (">=2", 2, "use v2 or newer"),
        ("compatible", 2, "total"),
    ],
)
def test_only_the_allowed_versions_pass(
    registry,
    start_proxy,
    build_value_policy,
    make_topic_fixture,
    topic,
    versions,
    oldest_allowed,
    log_fragment,
    framing,
):
    messages = []
    for schema, datum in VERSION_HISTORY:
        schema_id = registry.add_version(f"{topic}-value", {"schema": schema}).id
        body = encode_avro(schema, datum)
        messages.append(
            Message(body if framing == "none" else orders.add_confluent_prefix(schema_id, body))
        )
    expected_rejection = (
        ["bad_payload", "v3"] if framing == "none" else ["version_not_allowed", log_fragment]
    )

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(versions=versions, framing=framing))
    ) as topic_fixture:
        topic_fixture.assert_accepted(*messages[oldest_allowed - 1 :])
        topic_fixture.assert_rejected(messages[oldest_allowed - 2], *expected_rejection)


@pytest.mark.smoke
def test_a_newly_registered_latest_version_passes(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    with make_topic_fixture(
        start_proxy(policy=build_value_policy(versions="latest"))
    ) as topic_fixture:
        for schema, datum in VERSION_HISTORY:
            schema_id = registry.add_version(f"{topic}-value", {"schema": schema}).id
            topic_fixture.assert_accepted(
                Message(orders.add_confluent_prefix(schema_id, encode_avro(schema, datum)))
            )


def test_compatible_means_latest_for_formats_whose_compatibility_is_not_checked(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    schema, body = NEXT_VERSION[JSON]
    older = registry.add_version(f"{topic}-value", JSON.build_registration("address"))
    newer = registry.add_version(f"{topic}-value", {"schema": schema, "schemaType": JSON.name})

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(versions="compatible"))
    ) as topic_fixture:
        topic_fixture.assert_accepted(Message(orders.add_confluent_prefix(newer.id, body)))
        outdated_message = Message(
            orders.add_confluent_prefix(older.id, encode_unframed_address(JSON))
        )
        topic_fixture.assert_rejected(outdated_message, "version_not_allowed", "Avro only")


@pytest.mark.parametrize("format_", FORMATS, ids=get_format_test_id)
def test_unframed_records_pass_with_any_version_including_a_new_one(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic, format_
):
    registry.max_list_length = 1
    registry.add_version(f"{topic}-value", format_.build_registration("address"))
    address = Message(encode_unframed_address(format_))
    schema, body = NEXT_VERSION[format_]

    with make_topic_fixture(
        start_proxy(policy=build_value_policy(framing="none"))
    ) as topic_fixture:
        topic_fixture.assert_accepted(address)
        registry.add_version(f"{topic}-value", {"schema": schema, "schemaType": format_.name})
        topic_fixture.assert_accepted(Message(body), address)
        topic_fixture.assert_rejected(address.truncate_value(), "bad_payload", f"{topic}-value v2")


def test_unframed_records_are_rejected_while_their_subject_is_empty(
    start_proxy, build_value_policy, make_topic_fixture
):
    with make_topic_fixture(
        start_proxy(policy=build_value_policy(framing="none"))
    ) as topic_fixture:
        topic_fixture.assert_rejected(
            Message(encode_unframed_address(JSON)), "unknown_schema", "has no version"
        )
