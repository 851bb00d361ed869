"""Helpers for the end-to-end tests, built on the harness and the client drivers."""

import pytest

pytest.register_assert_rewrite(
    "support.cloud", "support.raw_producer", "support.topic_fixture", "support.traffic"
)
