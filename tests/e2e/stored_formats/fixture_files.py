"""Reads the files in tests/fixtures/v1."""

import json
from typing import Any

from harness import REPOSITORY_ROOT
from support.records import FullRecord

V1_DIRECTORY = REPOSITORY_ROOT / "tests/fixtures/v1"


def read_json(name: str) -> Any:
    return json.loads((V1_DIRECTORY / name).read_text())


def read_json_lines(name: str) -> list[Any]:
    return [json.loads(line) for line in (V1_DIRECTORY / name).read_text().splitlines()]


def decode_record(fields: dict[str, Any]) -> FullRecord:
    """Converts a record's JSON object, whose strings hold one byte in each code point."""
    return FullRecord(
        value=_decode_bytes(fields.get("value")),
        key=_decode_bytes(fields.get("key")),
        headers=tuple((name, _decode_bytes(value)) for name, value in fields.get("headers", [])),
        timestamp=fields.get("timestamp", 0),
        partition=fields.get("partition", 0),
    )


def _decode_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")
