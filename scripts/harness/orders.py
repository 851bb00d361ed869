"""Valid and invalid record values for the example schema, schemas/orders.raw-value."""

import io
import json
from datetime import date
from decimal import Decimal
from typing import Any

import fastavro

from harness import REPOSITORY_ROOT

SCHEMA = (REPOSITORY_ROOT / "schemas/orders.raw-value/1.avsc").read_text()
UNKNOWN_SCHEMA_ID = 999_999_999
_PARSED_SCHEMA = fastavro.parse_schema(json.loads(SCHEMA))


def build_order(number: int, note: str | None = None) -> dict[str, Any]:
    return {
        "id": f"order-{number}",
        "amount": Decimal(1999 + 250 * (number % 1000)).scaleb(-2),
        "placed_on": date(2026, 3, 14),
        "status": "PLACED",
        "note": note,
    }


def add_confluent_prefix(schema_id: int, body: bytes) -> bytes:
    """Prepends Confluent's magic byte and `schema_id` to `body`."""
    return b"\0" + schema_id.to_bytes(4) + body


def parse_schema_id(value: bytes) -> int:
    return int.from_bytes(value[1:5])


def encode_valid_order(schema_id: int, number: int, note: str | None = None) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, _PARSED_SCHEMA, build_order(number, note))
    return add_confluent_prefix(schema_id, body.getvalue())


def encode_plain_json_order(number: int) -> bytes:
    return json.dumps(build_order(number), default=str).encode()


def encode_truncated_order(schema_id: int, number: int) -> bytes:
    """Encodes an order that ends in the middle of its note."""
    return encode_valid_order(schema_id, number, "leave at the door")[:-5]


def encode_invalid_enum_order(schema_id: int, number: int) -> bytes:
    """Encodes an order whose status has index 7, which is out of range."""
    # Without a note, the last two bytes are the status index and the union's null branch.
    # Zigzag encoding doubles the index.
    return encode_valid_order(schema_id, number)[:-2] + bytes([7 * 2, 0])
