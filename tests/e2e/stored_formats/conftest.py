"""Fixtures that let a proxy run on copies of the stored files."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.wait import wait_until

from .fixture_files import V1_DIRECTORY

# Stored records have fixed timestamps, which the broker must neither expire nor reject.
_ANY_TIMESTAMP = {"retention.ms": "-1", "message.timestamp.after.max.ms": str(2**63 - 1)}


@pytest.fixture
def schema_directory(tmp_path) -> Path:
    """A copy, because the proxy may write `ids.toml`."""
    return shutil.copytree(V1_DIRECTORY / "schema_directory/schemas", tmp_path / "schemas")


@pytest.fixture
def create_named_topic(kafka) -> Iterator[Callable[..., str]]:
    """Creates a topic whose name is part of a stored hash, and deletes it after the test."""
    topics: list[str] = []

    def create_topic(name: str, partition_count: int = 1) -> str:
        kafka.create_topic(name, partition_count, _ANY_TIMESTAMP)
        topics.append(name)
        return name

    yield create_topic
    if topics:
        for deletion in kafka.admin.delete_topics(topics).values():
            deletion.result(60)
        wait_until(
            lambda: kafka.admin.list_topics(timeout=30).topics.keys().isdisjoint(topics),
            f"the deletion of {topics}",
        )
