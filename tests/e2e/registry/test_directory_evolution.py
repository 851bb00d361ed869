"""References, ids and compatibility in a schema directory of all three formats."""

import json
import re
import subprocess
import uuid

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from harness import REPOSITORY_ROOT, web
from harness.proxy import Proxy
from support.confluent_serdes import ConfluentSerdes
from support.formats import FORMATS, JSON, get_format_test_id
from support.schema_directory import add_schema_file, get_served_registry_url
from support.schemas import build_record_schema

pytestmark = pytest.mark.fake_registry


def build_schema_with_default(field_name: str, field_type: str, default: object) -> str:
    field = {"name": field_name, "type": field_type, "default": default}
    return json.dumps({"type": "record", "name": "Count", "fields": [field]})


INT_SCHEMA = build_record_schema("Count", total="int")
LONG_SCHEMA = build_record_schema("Count", total="long")
# Adjacent versions are compatible through their defaults, but the first and last differ in a type.
NON_TRANSITIVE_HISTORY = [
    build_schema_with_default("total", "int", 0),
    build_schema_with_default("n", "int", 0),
    build_schema_with_default("total", "string", ""),
]


def run_schemagate_check(proxy: Proxy) -> tuple[int, str]:
    result = proxy.run_command("check")
    return result.returncode, result.stdout + result.stderr


def test_one_directory_holds_every_format_with_references(
    create_serving_proxy, create_topic, make_topic_fixture
):
    topics = {format_: create_topic() for format_ in FORMATS}
    proxy = create_serving_proxy()
    for format_, topic in topics.items():
        add_schema_file(
            proxy, f"{format_.reference_name}/1.{format_.extension}", format_.read_schema("address")
        )
        add_schema_file(
            proxy, f"{topic}-value/1.{format_.extension}", format_.read_schema("parcel")
        )
    proxy.start()
    parcels = [
        ConfluentSerdes(get_served_registry_url(proxy), topic).serialize_parcel(format_)
        for format_, topic in topics.items()
    ]

    for index, topic in enumerate(topics.values()):
        with make_topic_fixture(proxy, topic) as topic_fixture:
            topic_fixture.assert_accepted(parcels[index])
            topic_fixture.assert_rejected(parcels[index - 1], "wrong_subject")


@pytest.mark.parametrize("format_", FORMATS, ids=get_format_test_id)
def test_a_new_version_of_a_shared_type_keeps_existing_ids(create_serving_proxy, format_):
    def list_schema_ids() -> dict:
        schemas = json.loads(proxy.run_command("check", "--json").stdout)["schemas"]
        return {(schema["subject"], schema["version"]): schema["id"] for schema in schemas}

    proxy = create_serving_proxy(registry={"dir": "schemas", "compatibility": "NONE"})
    add_schema_file(proxy, f"parcels/1.{format_.extension}", format_.read_schema("parcel"))
    exit_code, output = run_schemagate_check(proxy)
    assert exit_code == 1
    assert format_.reference_name in output

    address = format_.read_schema("address")
    add_schema_file(proxy, f"{format_.reference_name}/1.{format_.extension}", address)
    ids_before = list_schema_ids()
    add_schema_file(
        proxy, f"{format_.reference_name}/2.{format_.extension}", address.replace("city", "town")
    )
    assert ids_before.items() < list_schema_ids().items()

    add_schema_file(proxy, f"returns/1.{format_.extension}", format_.read_schema("parcel"))
    exit_code, output = run_schemagate_check(proxy)
    assert exit_code == 1
    assert f'references = ["{format_.reference_name}/2"]' in output


@pytest.mark.parametrize(
    ("level", "history", "is_compatible"),
    [
        (None, [INT_SCHEMA, LONG_SCHEMA], True),
        (None, [LONG_SCHEMA, INT_SCHEMA], False),
        ("FORWARD", [LONG_SCHEMA, INT_SCHEMA], True),
        ("FORWARD", [INT_SCHEMA, LONG_SCHEMA], False),
        ("FULL", [INT_SCHEMA, LONG_SCHEMA], False),
        ("FULL", [LONG_SCHEMA, INT_SCHEMA], False),
        ("FULL", NON_TRANSITIVE_HISTORY, True),
        ("BACKWARD_TRANSITIVE", NON_TRANSITIVE_HISTORY, False),
        ("FORWARD_TRANSITIVE", NON_TRANSITIVE_HISTORY, False),
        ("FULL_TRANSITIVE", NON_TRANSITIVE_HISTORY, False),
        ("NONE", [LONG_SCHEMA, INT_SCHEMA], True),
        ({"count*": "NONE", "counts": "BACKWARD"}, [LONG_SCHEMA, INT_SCHEMA], False),
        ({"count*": "NONE"}, [LONG_SCHEMA, INT_SCHEMA], True),
    ],
    ids=lambda parameter: "" if isinstance(parameter, list) else str(parameter),
)
def test_check_enforces_the_compatibility_level_for_avro(
    create_serving_proxy, level, history, is_compatible
):
    proxy = create_serving_proxy()
    if level:
        proxy.config["registry"]["compatibility"] = level
    for version, schema in enumerate(history, 1):
        add_schema_file(proxy, f"counts/{version}.avsc", schema)

    exit_code, output = run_schemagate_check(proxy)

    assert exit_code == (0 if is_compatible else 1), output
    if not is_compatible:
        assert f"counts/{len(history)}.avsc" in output
        assert "total" in output
        assert proxy.run_command("run").returncode == 1


def test_check_reports_subjects_whose_compatibility_is_not_checked(create_serving_proxy):
    proxy = create_serving_proxy()
    add_schema_file(proxy, "addresses/1.json", JSON.read_schema("address"))
    add_schema_file(proxy, "addresses/2.json", '{"type": "integer"}')

    exit_code, output = run_schemagate_check(proxy)

    assert exit_code == 0
    assert "addresses: compatibility is not checked" in output


def test_ids_and_guids_are_derived_as_documented(create_serving_proxy):
    doc_page = (REPOSITORY_ROOT / "docs/schema-directory.md").read_text()
    [(script, documented_output)] = re.findall(
        r"```sh\n(schema=.*?)```\n\n```text\n(.*?)```", doc_page, re.DOTALL
    )
    [schema] = re.findall(r"schema='(.*)'", script)
    proxy = create_serving_proxy()
    add_schema_file(
        proxy, "counts/1.avsc", json.dumps(dict(reversed(json.loads(schema).items())), indent=2)
    )
    proxy.start()

    served_version = json.loads(
        web.send_request(f"{get_served_registry_url(proxy)}/subjects/counts/versions/1").text
    )

    assert subprocess.check_output(["bash", "-c", script], text=True) == documented_output
    assert (
        documented_output
        == f"id {served_version['id']}\nguid {uuid.UUID(served_version['guid']).hex}\n"
    )


def test_the_rest_api_returns_the_compatibility_level_of_each_subject(create_serving_proxy):
    proxy = create_serving_proxy(registry={"dir": "schemas", "compatibility": {"counts": "FULL"}})
    add_schema_file(proxy, "counts/1.avsc", INT_SCHEMA)
    proxy.start()
    client = SchemaRegistryClient({"url": get_served_registry_url(proxy)})

    assert [client.get_compatibility("counts"), client.get_compatibility()] == ["FULL", "BACKWARD"]
