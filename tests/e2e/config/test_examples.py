"""The examples, run from the files in examples/ with only their addresses changed."""

import re
import shutil
import tomllib
from datetime import UTC, datetime

import pytest

from clients import install
from harness import REPOSITORY_ROOT
from harness.install import find_tool
from harness.process import ChildProcess
from harness.proxy import Proxy
from support.azure_encoders import AzureEncoders
from support.confluent_serdes import ConfluentSerdes
from support.formats import AVRO
from support.schema_directory import get_served_registry_url
from support.topic_fixture import Message

pytestmark = pytest.mark.fake_registry

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
DOC_PAGE = (REPOSITORY_ROOT / "docs/examples.md").read_text()


def load_example_settings(example: str) -> dict:
    settings = tomllib.loads((EXAMPLES_DIRECTORY / example / "proxy.toml").read_text())
    del settings["kafka"]["bootstrap"]
    assert settings.pop("kafka") == {}
    return settings


def start_example_proxy(create_serving_proxy, example: str) -> Proxy:
    proxy = create_serving_proxy(**load_example_settings(example))
    shutil.copytree(EXAMPLES_DIRECTORY / example / "schemas", proxy.directory / "schemas")
    proxy.start()
    ids_path = "schemas/ids.toml"
    assert (proxy.directory / ids_path).read_text() == (
        EXAMPLES_DIRECTORY / example / ids_path
    ).read_text()
    return proxy


def assert_documented_line_is_logged(proxy: Proxy, *fragments: str) -> None:
    """Asserts that one line of the page contains `fragments`, and that the proxy logs that line."""
    [documented_line] = [
        line for line in DOC_PAGE.splitlines() if all(fragment in line for fragment in fragments)
    ]
    proxy.wait_for_log(documented_line, timeout=5)


def test_trading_events_from_kafkajs(kafka, create_serving_proxy, make_topic_fixture, tmp_path):
    topic = "trades.executed"
    kafka.create_topic(topic)
    proxy = start_example_proxy(create_serving_proxy, "trading")
    command = [
        find_tool("node"),
        EXAMPLES_DIRECTORY / "trading/produce.cjs",
        proxy.bootstrap,
        get_served_registry_url(proxy),
    ]
    node_env = {
        "NODE_PATH": str(install.install_node_project() / "node_modules"),
        "NODE_NO_WARNINGS": "1",
    }

    with ChildProcess(command, tmp_path / "produce.log", node_env) as producer:
        assert producer.wait_for_exit() == 0, producer.log

    assert producer.log == "stored at offset 0\nrejected: INVALID_RECORD\n"
    assert producer.log in DOC_PAGE
    assert_documented_line_is_logged(proxy, f"{topic} value", "plain JSON")
    [trade] = map(Message, kafka.read_values(topic))
    assert (
        ConfluentSerdes(get_served_registry_url(proxy), topic).deserialize(AVRO, trade)["symbol"]
        == "ACME"
    )
    with make_topic_fixture(proxy, topic) as topic_fixture:
        topic_fixture.assert_rejected(trade.replace_bytes(b"ACME\x00", b"ACME\x0e"), "bad_payload")
    assert_documented_line_is_logged(proxy, f"{topic} value", "Trade.side")


def test_sensor_readings_in_an_azure_schema_group(kafka, cloud, make_topic_fixture):
    topic = "sensors.cold-store"
    kafka.create_topic(topic)
    settings = load_example_settings("sensors")
    assert settings["registry"]["kind"] == "azure"
    proxy = cloud.start_azure_proxy(settings["policy"], {}, **settings["registry"])
    schema = (EXAMPLES_DIRECTORY / "sensors/reading.avsc").read_text()
    datum = {"device": "freezer-7", "taken_at": datetime.now(UTC), "celsius": -18.5}
    reading, other_group_reading = (
        AzureEncoders(cloud).encode_avro(group, schema, datum) for group in ("sensors", "lab")
    )

    with make_topic_fixture(proxy, topic) as topic_fixture:
        topic_fixture.assert_accepted(reading)
        topic_fixture.assert_rejected(reading.truncate_value(), "bad_payload", "Reading.celsius")
        topic_fixture.assert_rejected(
            other_group_reading, "wrong_subject", "is not registered under sensors/*"
        )


def test_several_event_types_as_a_union_of_references(
    kafka, create_serving_proxy, make_topic_fixture
):
    topic = "accounts.events"
    kafka.create_topic(topic)
    proxy = start_example_proxy(create_serving_proxy, "accounts")
    url = get_served_registry_url(proxy)
    union_serdes = ConfluentSerdes(
        url, topic, {"auto.register.schemas": False, "use.latest.version": True}
    )
    events = [{"account": "A-1", "holder": "Ada"}, {"account": "A-1", "final_balance_cents": 0}]
    opened, closed = (union_serdes.serialize_avro(None, event) for event in events)
    single_type_serdes = ConfluentSerdes(
        url, topic, {"subject.name.strategy": lambda *_: "account-opened"}
    )
    schema = (EXAMPLES_DIRECTORY / "accounts/schemas/account-opened/1.avsc").read_text()

    with make_topic_fixture(proxy, topic) as topic_fixture:
        topic_fixture.assert_accepted(opened, closed)
        topic_fixture.assert_rejected(
            closed.replace_bytes(b"\x02\x06A-1", b"\x04\x06A-1"), "bad_payload"
        )
        topic_fixture.assert_rejected(
            single_type_serdes.serialize_avro(schema, events[0]), "wrong_subject"
        )

    assert [
        ConfluentSerdes(url, topic).deserialize(AVRO, message) for message in (opened, closed)
    ] == events
    assert_documented_line_is_logged(proxy, f"{topic} value", "is not registered")


def test_the_docs_show_every_example_file_verbatim():
    documented_files = re.findall(
        r"^`examples/(\S+)`\n\n```\w+\n(.*?)```$", DOC_PAGE, re.MULTILINE | re.DOTALL
    )
    files = (
        path
        for path in EXAMPLES_DIRECTORY.rglob("*.*")
        if path.is_file() and path.name != "ids.toml"
    )

    assert dict(documented_files) == {
        str(path.relative_to(EXAMPLES_DIRECTORY)): path.read_text() for path in files
    }
