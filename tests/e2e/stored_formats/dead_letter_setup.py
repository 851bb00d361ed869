"""The topics and policies under which the stored dead letters were written."""

from typing import Any

from support.records import create_producer, send_records

from .fixture_files import decode_record

TOPIC = "orders.v1"
KEYED_TOPIC = "orders.v1.keyed"
DEAD_LETTER_TOPIC = "orders.v1.dlq"
PARTITION_COUNTS = {TOPIC: 2, KEYED_TOPIC: 1, DEAD_LETTER_TOPIC: 1}


def _build_policies(value: dict[str, Any], key: dict[str, Any]) -> list[dict[str, Any]]:
    shared_settings = {
        "dead_letter": DEAD_LETTER_TOPIC,
        "value": {"subject": "parcels-avro", **value},
    }
    return [
        {"topics": [TOPIC], **shared_settings},
        {"topics": [KEYED_TOPIC], "key": key, **shared_settings},
    ]


_RULES = [{"name": "positive", "expr": "message.grams > 0"}]
STRICT_POLICIES = _build_policies(
    value={"versions": "latest", "null": False, "rules": _RULES}, key={"subject": "address-avro"}
)
"""Rejected every stored batch."""
RELAXED_POLICIES = _build_policies(value={}, key={"subject": "address-avro"})
"""Also accept old versions, null values and values that fail the rule."""
DISABLED_POLICIES = [
    {"topics": [TOPIC, KEYED_TOPIC], "dead_letter": DEAD_LETTER_TOPIC, "value": {"check": "off"}}
]


def produce_rejected_batch(bootstrap: str, batch: dict[str, Any], **settings: Any) -> None:
    """Produces one line of `batches.jsonl`. `settings` are passed to `create_producer`."""
    if batch["transactional"]:
        settings["transactional_id"] = batch["client_id"]
    producer = create_producer(bootstrap, client_id=batch["client_id"], **settings)
    if batch["transactional"]:
        producer.init_transactions(60)
        producer.begin_transaction()
    assert all(send_records(producer, batch["topic"], map(decode_record, batch["records"])))
    if batch["transactional"]:
        producer.abort_transaction(60)
