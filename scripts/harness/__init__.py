"""Runs Kafka, a schema registry and the proxy as child processes for tests, benchmarks and demos.

This file, `cli`, `conda` and `install` use only the standard library, because they run before the
virtual environment that the other modules need exists.
"""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
