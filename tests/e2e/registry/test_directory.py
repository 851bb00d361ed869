"""Schemas kept in a directory: `registry.serve`, ids.toml and `schemagate check`."""

import json
import shutil
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryError

from harness import REPOSITORY_ROOT, orders
from harness.client import ConfluentAvroSerde
from harness.proxy import Proxy
from support import schemas
from support.schema_directory import get_served_registry_url
from support.traffic import try_send_record


@pytest.fixture
def create_directory_proxy(create_serving_proxy, topic):
    """Like `create_serving_proxy`, with the Order schema in the subject of `topic`."""

    def create_directory_proxy() -> Proxy:
        proxy = create_serving_proxy()
        get_version_file(proxy, topic).parent.mkdir(parents=True)
        get_version_file(proxy, topic).write_text(orders.SCHEMA)
        return proxy

    return create_directory_proxy


def get_version_file(proxy: Proxy, topic: str, version: int = 1) -> Path:
    return proxy.directory / f"schemas/{topic}-value/{version}.avsc"


def get_ids_file(proxy: Proxy) -> Path:
    return proxy.directory / "schemas/ids.toml"


def create_serde(proxy: Proxy, schema: str = orders.SCHEMA, **settings) -> ConfluentAvroSerde:
    return ConfluentAvroSerde(get_served_registry_url(proxy), schema, settings)


def fetch_served_schema_id(proxy: Proxy, topic: str) -> int:
    return orders.parse_schema_id(create_serde(proxy).serialize(topic, orders.build_order(1)))


@pytest.mark.every_kafka
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"auto.register.schemas": False},
        {"auto.register.schemas": False, "use.latest.version": True},
    ],
    ids=["register", "look-up", "latest"],
)
def test_a_standard_serializer_and_deserializer_use_the_directory(
    kafka, create_directory_proxy, topic, settings
):
    with create_directory_proxy() as proxy:
        order = orders.build_order(1, "gift wrap")
        value = create_serde(proxy, **settings).serialize(topic, order)

        assert try_send_record(proxy, topic, value) is None
        assert (
            try_send_record(
                proxy, topic, orders.encode_invalid_enum_order(orders.parse_schema_id(value), 2)
            )
            == "bad_payload"
        )
        assert (
            try_send_record(proxy, topic, orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 3))
            == "unknown_schema"
        )
        assert [
            create_serde(proxy).deserialize(topic, stored_value)
            for stored_value in kafka.read_values(topic)
        ] == [order]


def test_whitespace_and_key_order_do_not_change_the_id(kafka, create_directory_proxy, topic):
    reformatted_schema = json.dumps(json.loads(orders.SCHEMA), sort_keys=True, indent=7)
    first_proxy, second_proxy = create_directory_proxy(), create_directory_proxy()
    get_version_file(second_proxy, topic).write_text(reformatted_schema)
    with first_proxy, second_proxy:
        value = create_serde(first_proxy, reformatted_schema).serialize(
            topic, orders.build_order(1)
        )

        assert (
            orders.parse_schema_id(value)
            == fetch_served_schema_id(first_proxy, topic)
            == fetch_served_schema_id(second_proxy, topic)
        )
        assert try_send_record(second_proxy, topic, value) is None
    assert kafka.read_values(topic) == [value]


def test_registering_another_schema_names_the_file_to_add(kafka, create_directory_proxy, topic):
    evolved_schema = json.loads(orders.SCHEMA)
    evolved_schema["fields"].append({"name": "count", "type": "int", "default": 0})
    schema_text, order = json.dumps(evolved_schema), orders.build_order(2) | {"count": 1}
    with create_directory_proxy() as proxy:
        with pytest.raises(SchemaRegistryError, match=rf"{topic}-value/2\.avsc"):
            create_serde(proxy, schema_text).serialize(topic, order)

        get_version_file(proxy, topic, 2).write_text(schema_text)
        proxy.restart()
        values = [
            create_serde(proxy, schema_text).serialize(topic, order),
            create_serde(proxy).serialize(topic, orders.build_order(1)),
        ]
        assert [try_send_record(proxy, topic, value) for value in values] == [
            None,
            None,
        ]
    assert kafka.read_values(topic) == values


def test_a_manually_set_id_replaces_the_derived_one(kafka, create_directory_proxy, topic):
    with create_directory_proxy() as proxy:
        derived_id = fetch_served_schema_id(proxy, topic)
        recorded_ids = get_ids_file(proxy).read_text()
        assert str(derived_id) in recorded_ids

        get_ids_file(proxy).write_text(recorded_ids.replace(str(derived_id), "42"))
        proxy.restart()

        assert fetch_served_schema_id(proxy, topic) == 42
        assert (
            try_send_record(proxy, topic, orders.encode_valid_order(derived_id, 1))
            == "unknown_schema"
        )
        assert try_send_record(proxy, topic, orders.encode_valid_order(42, 2)) is None
    assert kafka.read_values(topic) == [orders.encode_valid_order(42, 2)]


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    "modify_file",
    [lambda file: file.write_text(orders.SCHEMA.replace("PAID", "SETTLED")), Path.unlink],
    ids=["edited", "removed"],
)
def test_a_recorded_version_cannot_change(create_directory_proxy, topic, modify_file, command):
    proxy = create_directory_proxy()
    proxy.start()
    assert proxy.stop() == 0
    recorded_ids = get_ids_file(proxy).read_text()

    modify_file(get_version_file(proxy, topic))
    result = proxy.run_command(command)

    assert result.returncode == 1
    assert f"{topic}-value/1" in result.stdout + result.stderr
    assert get_ids_file(proxy).read_text() == recorded_ids


def test_check_names_a_schema_that_does_not_compile(create_directory_proxy, topic):
    proxy = create_directory_proxy()
    assert proxy.run_command("check").returncode == 0

    get_version_file(proxy, topic, 2).write_text(
        schemas.build_record_schema("Order", customer="Customer")
    )
    result = proxy.run_command("check")

    assert result.returncode == 1
    assert f"{topic}-value/2.avsc" in result.stdout + result.stderr
    assert "Customer" in result.stdout + result.stderr


def test_check_shows_the_line_of_an_unknown_key(create_directory_proxy):
    proxy = create_directory_proxy()
    proxy.config["policy"][0]["mood"] = "audit"

    result = proxy.run_command("check")

    assert result.returncode == 1
    assert 'mood = "audit"' in result.stdout + result.stderr


def test_the_example_passes_check_and_its_ids_are_recorded(create_directory_proxy):
    proxy = create_directory_proxy()
    shutil.rmtree(proxy.directory / "schemas")
    shutil.copytree(REPOSITORY_ROOT / "schemas", proxy.directory / "schemas")

    with proxy:
        assert proxy.run_command("check").returncode == 0

    assert get_ids_file(proxy).read_text() == (REPOSITORY_ROOT / "schemas/ids.toml").read_text()
