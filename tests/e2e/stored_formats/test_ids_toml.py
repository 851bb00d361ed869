"""A version 1 schema directory keeps its `ids.toml`, its ids and its GUIDs."""

import tomllib
from pathlib import Path

import pytest
import tomli_w

from support.commands import run_json_command

from .fixture_files import V1_DIRECTORY, read_json
from .validation_results import assert_validation_results

pytestmark = pytest.mark.fake_registry

STORED_IDS_TOML = (V1_DIRECTORY / "schema_directory/schemas/ids.toml").read_bytes()
RECORDS_BY_SUBJECT = read_json("schema_directory/records.json")
PINNED_SUBJECT = "legacy-parcels"


def read_subjects(schema_directory: Path) -> dict[str, dict[str, dict]]:
    return tomllib.loads((schema_directory / "ids.toml").read_text())["subjects"]


def test_ids_toml_is_accepted_unchanged_and_gives_the_same_ids(create_proxy, schema_directory):
    expected_ids = {
        (subject, int(version)): entry["id"]
        for subject, versions in read_subjects(schema_directory).items()
        for version, entry in versions.items()
    }

    schemas = run_json_command(create_proxy(registry={"dir": str(schema_directory)}), "check")[
        "schemas"
    ]

    assert {
        (schema["subject"], schema["version"]): schema["id"] for schema in schemas
    } == expected_ids
    assert (schema_directory / "ids.toml").read_bytes() == STORED_IDS_TOML


def test_the_same_fingerprints_and_ids_are_derived_again(create_proxy, schema_directory):
    """A proxy with a read-only directory derives them at every start."""
    expected_subjects = read_subjects(schema_directory)
    subjects = read_subjects(schema_directory)
    for subject, versions in subjects.items():
        for entry in versions.values():
            del entry["sha256"]
            if subject != PINNED_SUBJECT:
                del entry["id"]
    (schema_directory / "ids.toml").write_text(tomli_w.dumps({"subjects": subjects}))

    run_json_command(create_proxy(registry={"dir": str(schema_directory)}), "check")

    assert read_subjects(schema_directory) == expected_subjects


@pytest.mark.parametrize("subject", RECORDS_BY_SUBJECT)
def test_records_with_stored_ids_and_guids_get_the_same_results(
    start_proxy, schema_directory, topic, subject
):
    policy = [{"topics": [topic], "value": {"subject": subject, "framing": "any"}}]
    proxy = start_proxy(registry={"dir": str(schema_directory)}, policy=policy)

    assert_validation_results(proxy, topic, RECORDS_BY_SUBJECT[subject])
