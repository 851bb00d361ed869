"""Batches that are small but take long to validate."""

import json
from collections.abc import Sequence
from compression import zstd
from typing import Any, NamedTuple

from harness import orders

from .batches import build_raw_batch, encode_record

UNIQUE_SKU_RULE = {
    "name": "unique-skus",
    "expr": "message.items.all(a, message.items.exists_one(b, a.sku == b.sku))",
}


class CostlyWorkload(NamedTuple):
    """A JSON Schema, the `[policy.value]` settings for it, and a cheap and a costly payload."""

    schema: object
    value_settings: dict[str, Any]
    cheap_payload: object
    costly_payload: object
    record_count: int
    """How many costly payloads take a debug build roughly a second."""
    is_valid: bool = True


def build_rule_load(item_count: int, record_count: int) -> CostlyWorkload:
    items = [{"sku": index} for index in range(item_count)]
    rules = {"rules": [UNIQUE_SKU_RULE]}
    return CostlyWorkload({"type": "object"}, rules, {"items": []}, {"items": items}, record_count)


def build_combinator_load(item_count: int, record_count: int) -> CostlyWorkload:
    schema = {"items": {"allOf": [{"not": {"const": -index}} for index in range(1, 100)]}}
    return CostlyWorkload(schema, {}, [], [0] * item_count, record_count)


def build_pattern_load(record_count: int) -> CostlyWorkload:
    schema = {"not": {"pattern": r"^(a*)(a*)\1\2b"}}
    return CostlyWorkload(schema, {}, "c", "a" * 40, record_count)


def build_rejection_load(record_count: int) -> CostlyWorkload:
    schema = {"anyOf": [{"required": [f"field{index}"]} for index in range(20)]}
    return CostlyWorkload(schema, {}, {"field0": 0}, {}, record_count, is_valid=False)


def encode_prefixed_json(schema_id: int, payload: object) -> bytes:
    text = json.dumps(payload, separators=(",", ":"))
    return orders.add_confluent_prefix(schema_id, text.encode())


def build_zstd_batch(values: Sequence[bytes]) -> bytes:
    records = b"".join(encode_record(value, index) for index, value in enumerate(values))
    return build_raw_batch(zstd.compress(records), len(values), "zstd")
