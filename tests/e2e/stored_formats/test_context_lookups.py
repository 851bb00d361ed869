"""Stored context, association and feature lookups replace a registry that is unreachable."""

import shutil

import pytest

from .fixture_files import V1_DIRECTORY
from .validation_results import assert_validation_results

pytestmark = pytest.mark.fake_registry


def test_a_stored_context_selects_the_schema(create_proxy, create_named_topic):
    topic = create_named_topic("orders.v1.linked")
    proxy = create_proxy(registry={"url": "http://127.0.0.1:1", "when_down": "allow"})
    shutil.copytree(V1_DIRECTORY.with_name("v1-contexts") / "v1", proxy.state_dir / "v1")
    proxy.start()

    payloads = {"valid": "\x06ann", "bad_payload": "\x0e\x01"}
    records = [
        {"key": None, "value": f"\0\0\0\0\x01{payload}", "headers": [], "verdict": verdict}
        for verdict, payload in payloads.items()
    ]
    assert_validation_results(proxy, topic, records)
