"""Confluent's Python serializers and KafkaJS produce through the proxy, in every format."""

from collections.abc import Iterator

import pytest
from confluent_kafka.schema_registry import (
    header_schema_id_serializer,
    record_subject_name_strategy,
    topic_record_subject_name_strategy,
)

from clients import (
    ClientDriver,
    ProducerOptions,
    ProducerPlan,
    ProducerRecord,
    RecordOutcome,
    catalog,
)
from clients.behaviour import INVALID_RECORD
from harness import orders
from harness.proxy import Proxy
from support.confluent_serdes import ConfluentSerdes
from support.formats import (
    ADDRESS,
    AVRO,
    FORMATS,
    JSON,
    PARCEL,
    PROTOBUF,
    SchemaFormat,
    encode_unframed_address,
    get_format_test_id,
)
from support.schema_directory import add_schema_file, get_served_registry_url
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

HEADER_SETTINGS = {"schema.id.serializer": header_schema_id_serializer}
RECORD_STRATEGY_SETTINGS = {"subject.name.strategy": record_subject_name_strategy}
SCAN_FIELDS = {"at": {"seconds": 1_800_000_000}, **ADDRESS}

for_each_format = pytest.mark.parametrize("format_", FORMATS, ids=get_format_test_id)
for_each_framing = pytest.mark.parametrize(
    ("backend", "framing"),
    [
        ("apicurio", "prefix"),
        ("directory", "prefix"),
        ("directory", "header"),
        ("confluent", "header"),
    ],
)


@pytest.fixture
def start_backend_proxy(backend, registry, start_proxy, create_serving_proxy, build_value_policy):
    """Returns a function that starts a proxy on `backend`, and returns it with the registry URL.

    Only the directory backend uses `schema_by_subject`; with a server, clients register the
    schemas.
    """

    def start_backend_proxy(
        format_: SchemaFormat, schema_by_subject: dict[str, str], **value_settings
    ) -> tuple[Proxy, str]:
        if backend != "directory":
            return start_proxy(policy=build_value_policy(**value_settings)), registry.url
        proxy = create_serving_proxy(policy=build_value_policy(**value_settings))
        for subject, schema_name in {
            format_.reference_name: "address",
            **schema_by_subject,
        }.items():
            add_schema_file(
                proxy, f"{subject}/1.{format_.extension}", format_.read_schema(schema_name)
            )
        proxy.start()
        return proxy, get_served_registry_url(proxy)

    return start_backend_proxy


@pytest.fixture(scope="module")
def kafkajs_driver() -> Iterator[ClientDriver]:
    with ClientDriver(catalog.KAFKAJS) as driver:
        yield driver


@for_each_format
@for_each_framing
def test_a_record_with_references_passes_and_corrupted_copies_do_not(
    start_backend_proxy, make_topic_fixture, topic, format_, framing
):
    proxy, url = start_backend_proxy(format_, {f"{topic}-value": "parcel"}, framing=framing)
    parcel = ConfluentSerdes(
        url, topic, HEADER_SETTINGS if framing == "header" else {}
    ).serialize_parcel(format_)
    assert bool(parcel.headers) == (framing == "header")

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(parcel)
        topic_fixture.assert_rejected(
            format_.corrupt_city_field(parcel), "bad_payload", "to.city", f"{topic}-value v1"
        )
        topic_fixture.assert_rejected(parcel.truncate_value(), "bad_payload")


@for_each_format
@pytest.mark.parametrize("backend", ["directory"])
@pytest.mark.smoke
def test_deserializers_read_both_framings_from_the_directory(
    start_backend_proxy, make_topic_fixture, topic, format_
):
    proxy, url = start_backend_proxy(format_, {f"{topic}-value": "parcel"}, framing="any")
    parcels = [
        ConfluentSerdes(url, topic, settings).serialize_parcel(format_)
        for settings in ({}, HEADER_SETTINGS)
    ]

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(*parcels)

    assert [ConfluentSerdes(url, topic).deserialize(format_, parcel) for parcel in parcels] == [
        PARCEL,
        PARCEL,
    ]


@for_each_framing
def test_a_nested_protobuf_message_is_validated_against_its_own_type(
    start_backend_proxy, make_topic_fixture, topic, framing
):
    proxy, url = start_backend_proxy(PROTOBUF, {f"{topic}-value": "depot"}, framing=framing)
    serdes = ConfluentSerdes(url, topic, HEADER_SETTINGS if framing == "header" else {})
    scan = serdes.serialize_protobuf("shipping.Depot.Scan", SCAN_FIELDS)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            serdes.serialize_protobuf("shipping.Depot", {"stock": {"boxes": 3}}), scan
        )
        topic_fixture.assert_rejected(PROTOBUF.corrupt_city_field(scan), "bad_payload")


@for_each_format
@pytest.mark.parametrize("backend", ["apicurio", "directory"])
def test_a_record_passes_under_the_subject_named_after_it(
    start_backend_proxy, make_topic_fixture, topic, format_
):
    proxy, url = start_backend_proxy(format_, {"shipping.Parcel": "parcel"}, strategy="record")
    parcel = ConfluentSerdes(url, topic, RECORD_STRATEGY_SETTINGS).serialize_parcel(format_)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(parcel)
        topic_fixture.assert_rejected(
            format_.corrupt_city_field(parcel), "bad_payload", "shipping.Parcel v"
        )


@pytest.mark.parametrize("backend", ["confluent"])
def test_the_topic_record_strategy_requires_both_names(
    start_backend_proxy, make_topic_fixture, topic
):
    proxy, url = start_backend_proxy(AVRO, {}, strategy="topic-record")
    topic_record_settings = {"subject.name.strategy": topic_record_subject_name_strategy}
    address = ConfluentSerdes(url, topic, RECORD_STRATEGY_SETTINGS).serialize_avro(
        AVRO.read_schema("address"), ADDRESS
    )

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(
            ConfluentSerdes(url, topic, topic_record_settings).serialize_parcel(AVRO)
        )
        topic_fixture.assert_rejected(address, "wrong_subject", f"under {topic}-shipping.Address")


@pytest.mark.parametrize("backend", ["confluent"])
def test_each_message_of_a_protobuf_file_needs_its_own_subject(
    start_backend_proxy, make_topic_fixture, topic
):
    proxy, url = start_backend_proxy(PROTOBUF, {}, strategy="record")
    scan = ConfluentSerdes(url, topic, RECORD_STRATEGY_SETTINGS).serialize_protobuf(
        "shipping.Depot.Scan", SCAN_FIELDS
    )
    van = ConfluentSerdes(url, topic).serialize_protobuf("shipping.Van", {"plate": 7})
    assert orders.parse_schema_id(scan.value) == orders.parse_schema_id(van.value)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(scan)
        topic_fixture.assert_rejected(van, "wrong_subject", "shipping.Van")


@pytest.mark.parametrize("backend", ["confluent"])
def test_the_id_must_be_only_in_the_configured_location(
    start_backend_proxy, make_topic_fixture, topic
):
    prefix_proxy, url = start_backend_proxy(AVRO, {})
    header_proxy, _ = start_backend_proxy(AVRO, {}, framing="header")
    prefixed, with_header = (
        ConfluentSerdes(url, topic, settings).serialize_parcel(AVRO)
        for settings in ({}, HEADER_SETTINGS)
    )
    [(header_name, guid)] = with_header.headers
    unknown_header = (header_name, guid[:1] + bytes(16))

    with make_topic_fixture(prefix_proxy) as topic_fixture:
        topic_fixture.assert_rejected(
            prefixed._replace(headers=with_header.headers), "no_schema_id", "schema-id header"
        )
        topic_fixture.assert_accepted(prefixed)
    with make_topic_fixture(header_proxy) as topic_fixture:
        topic_fixture.assert_rejected(prefixed, "no_schema_id", header_name)
        topic_fixture.assert_rejected(
            Message(with_header.value, (unknown_header,)), "unknown_schema"
        )
        topic_fixture.assert_rejected(
            Message(with_header.value, (unknown_header, *with_header.headers)), "no_schema_id"
        )
        topic_fixture.assert_rejected(
            Message(with_header.value, ((header_name, guid[:-1]),)), "no_schema_id"
        )
        topic_fixture.assert_accepted(
            with_header, Message(with_header.value, with_header.headers * 2)
        )


@pytest.mark.parametrize("backend", ["directory"])
def test_a_proxy_can_use_the_directory_of_another_as_its_registry(
    start_backend_proxy, start_proxy, build_value_policy, make_topic_fixture, topic
):
    _, url = start_backend_proxy(JSON, {f"{topic}-value": "parcel"})
    proxy = start_proxy(registry={"url": url}, policy=build_value_policy(framing="any"))
    parcels = [
        ConfluentSerdes(url, topic, settings).serialize_parcel(JSON)
        for settings in ({}, HEADER_SETTINGS)
    ]

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(*parcels)
        topic_fixture.assert_rejected(JSON.corrupt_city_field(parcels[1]), "bad_payload")


def register_and_send_address_record(
    kafkajs_driver: ClientDriver, proxy: Proxy, url: str, topic: str, format_: SchemaFormat
) -> RecordOutcome:
    subject = f"{topic}-value"
    schema_id = ConfluentSerdes(url, topic).register_schema(
        subject, format_.build_registration("address")
    )
    record = ProducerRecord(
        topic,
        orders.add_confluent_prefix(schema_id, encode_unframed_address(format_)),
        subject=subject,
    )
    [outcome] = kafkajs_driver.run_plan(
        ProducerPlan(ProducerOptions(proxy.bootstrap, registry_url=url), [[record]])
    ).outcomes
    return outcome


@for_each_format
@pytest.mark.parametrize("backend", ["apicurio", "directory"])
def test_kafkajs_produces_and_corrupted_copies_are_rejected(
    kafkajs_driver, kafka, start_backend_proxy, make_topic_fixture, topic, format_
):
    leniencies = ["no-indexes"] if format_ is PROTOBUF else []
    proxy, url = start_backend_proxy(format_, {f"{topic}-value": "address"}, allow=leniencies)

    outcome = register_and_send_address_record(kafkajs_driver, proxy, url, topic, format_)

    assert outcome.acknowledged, outcome.error
    [stored_value] = kafka.read_values(topic)
    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_rejected(
            format_.corrupt_city_field(Message(stored_value)), "bad_payload", "city"
        )


@pytest.mark.parametrize("backend", ["directory"])
def test_protobuf_from_kafkajs_is_rejected_unless_it_may_lack_indexes(
    kafkajs_driver, kafka, start_backend_proxy, topic
):
    proxy, url = start_backend_proxy(PROTOBUF, {f"{topic}-value": "address"})

    outcome = register_and_send_address_record(kafkajs_driver, proxy, url, topic, PROTOBUF)

    assert outcome.error.code == INVALID_RECORD
    proxy.wait_for_log(topic, "no-indexes", timeout=5)
    assert kafka.read_values(topic) == []
