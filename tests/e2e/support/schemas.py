"""Schemas that no other test uses. Apicurio gives equal schemas one id across all subjects."""

import itertools
import json

from harness import orders

_schema_numbers = itertools.count(1)


class UniqueSchema:
    """An Avro record with one int field, and a unique name that starts with `prefix`."""

    def __init__(self, prefix: str = "Unique"):
        self.name = f"{prefix}{next(_schema_numbers)}"
        self.full_name = f"com.example.unique.{self.name}"
        self.text = build_record_schema(self.full_name, count="int")
        self.datum = {"count": 1}

    def encode_value(self, schema_id: int) -> bytes:
        return orders.add_confluent_prefix(schema_id, b"\x02")


def build_record_schema(name: str, **fields: object) -> str:
    field_list = [
        {"name": field_name, "type": field_type} for field_name, field_type in fields.items()
    ]
    return json.dumps({"type": "record", "name": name, "fields": field_list})
