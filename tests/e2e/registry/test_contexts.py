"""The proxy resolves a schema id as the topic's consumers do, where contexts reuse the id."""

import json

import pytest

from harness import web
from support.commands import run_doctor
from support.confluent_serdes import ConfluentSerdes
from support.fakes.confluent import FakeConfluentRegistry
from support.formats import AVRO
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry


def build_schema(**types: str) -> str:
    fields = [{"name": name, "type": type_} for name, type_ in types.items()]
    return json.dumps({"type": "record", "name": "R", "fields": fields})


DEFAULT_SCHEMA, CONTEXT_SCHEMA = build_schema(a="int", b="boolean"), build_schema(who="string")
READABLE = Message(bytes.fromhex("00 00000001 06616e6e"))
UNREADABLE = Message(bytes.fromhex("00 00000001 0e01"))


def register_colliding_ids(registry: FakeConfluentRegistry, subject: str) -> None:
    assert registry.register_schema("other-value", DEFAULT_SCHEMA) == 1
    assert registry.register_schema(f":.dc:{subject}", CONTEXT_SCHEMA) == 1


def test_the_fake_responds_as_confluent_does(registry):
    register_colliding_ids(registry, "t-value")

    def get_json(path: str):
        return json.loads(web.send_request(registry.url + path).text)

    for query in ("", "?subject=missing"):
        assert get_json(f"/schemas/ids/1{query}")["schema"] == DEFAULT_SCHEMA
        versions = get_json(f"/schemas/ids/1/versions{query}")
        assert versions == [{"subject": "other-value", "version": 1}]
    for path in (
        "/schemas/ids/1?subject=t-value",
        "/schemas/ids/1?subject=:.dc:",
        "/subjects/t-value/versions/latest",
        "/subjects/t-value/versions/1",
    ):
        document = get_json(path)
        assert (document["subject"], document["schema"]) == (":.dc:t-value", CONTEXT_SCHEMA)
    versions = get_json("/schemas/ids/1/versions?subject=t-value")
    assert versions == [{"subject": ":.dc:t-value", "version": 1}]
    assert get_json("/subjects/t-value/versions")["error_code"] == 40401


@pytest.mark.parametrize(
    ("link", "settings"),
    [
        ("linked", {}),
        ("linked", {"subject": "*-value"}),
        ("linked", {"versions": "latest"}),
        ("alias", {}),
        ("alias-over-versions", {}),
        ("association", {}),
        ("record-name", {"strategy": "record"}),
    ],
)
def test_an_id_is_read_in_the_context_of_the_subject(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic, link, settings
):
    subject = f"{topic}-value"
    register_colliding_ids(registry, {"linked": subject, "record-name": "R"}.get(link, "shared"))
    if link == "alias-over-versions":
        registry.register_schema(subject, DEFAULT_SCHEMA)
    if link.startswith("alias"):
        registry.aliases[subject] = ":.dc:shared"
    if link == "association":
        registry.associations[topic] = [":.dc:shared"]
    if link != "record-name":
        serdes = ConfluentSerdes(
            registry.url, topic, {"auto.register.schemas": False, "use.latest.version": True}
        )
        assert serdes.serialize_avro(CONTEXT_SCHEMA, {"who": "ann"}).value == READABLE.value
        assert serdes.deserialize(AVRO, READABLE) == {"who": "ann"}

    with make_topic_fixture(start_proxy(policy=build_value_policy(**settings))) as topic_fixture:
        topic_fixture.assert_accepted(READABLE)
        topic_fixture.assert_rejected(UNREADABLE, "bad_payload", ":.dc:")


def test_linked_keys_and_unframed_values_are_resolved(
    registry, start_proxy, make_topic_fixture, topic
):
    register_colliding_ids(registry, f"{topic}-key")
    registry.register_schema(f":.dc:{topic}-value", CONTEXT_SCHEMA)
    proxy = start_proxy(policy=[{"topics": [topic], "key": {}, "value": {"framing": "none"}}])
    message = Message(READABLE.value[5:], (), READABLE.value)

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(message)
        topic_fixture.assert_rejected(message._replace(key=UNREADABLE.value), "bad_payload")
        topic_fixture.assert_rejected(message._replace(value=UNREADABLE.value[5:]), "bad_payload")


def test_references_and_guids_of_a_linked_subject_are_resolved(
    registry, start_proxy, build_value_policy, make_topic_fixture, topic
):
    registry.register_schema(AVRO.reference_name, DEFAULT_SCHEMA)
    parcel = ConfluentSerdes(f"{registry.url}/contexts/.dc", topic).serialize_parcel(AVRO)
    guid = bytes.fromhex(registry.versions[-1].guid.replace("-", ""))
    guid_parcel = Message(parcel.value[5:], (("__value_schema_id", b"\x01" + guid),))

    with make_topic_fixture(start_proxy(policy=build_value_policy(framing="any"))) as topic_fixture:
        topic_fixture.assert_accepted(parcel, guid_parcel)
        topic_fixture.assert_rejected(parcel.truncate_value(), "bad_payload")


def test_the_default_policy_follows_an_association(registry, proxy, make_topic_fixture, topic):
    registry.associations[topic] = ["shared"]
    parcel = ConfluentSerdes(registry.url, topic).serialize_parcel(AVRO)
    assert registry.versions[-1].subject == "shared"

    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_accepted(parcel)


def test_commands_find_a_subject_on_the_second_url(registry, create_proxy, topic):
    registry.register_schema(f"{topic}-value", CONTEXT_SCHEMA)
    with FakeConfluentRegistry() as empty_registry:
        proxy = create_proxy(
            registry={"url": [empty_registry.url, registry.url]}, policy=[{"topics": [topic]}]
        )
        assert "v1, id 1: accepted" in proxy.run_command("explain", topic).stdout
        proxy.start()
        assert ("subjects", "ok") in run_doctor(proxy)


def test_a_compile_error_is_reported_everywhere(registry, start_proxy, make_topic_fixture, topic):
    registry.register_schema(f"{topic}-value", build_schema(who="Nowhere"))
    proxy = start_proxy(policy=[{"topics": [topic]}])
    with make_topic_fixture(proxy) as topic_fixture:
        topic_fixture.assert_rejected(READABLE, "unknown_schema", "Nowhere")

    assert proxy.fetch_metric("schemagate_schemas_uncompilable") == 1
    status = json.loads(web.send_request(f"{proxy.admin_url}/api/violations").text)
    [failure] = status["registry"]["uncompilable"]
    assert failure["schema"] == f"schema 1 ({topic}-value v1)"
    assert "Nowhere" in failure["cause"]
    assert f"<pre>{failure['schema']}: " in web.send_request(f"{proxy.admin_url}/").text
    assert failure["cause"] in proxy.run_command("explain", topic).stdout
    assert failure["cause"] in run_doctor(proxy, expected_exit_code=1)["subjects", "failed"]
