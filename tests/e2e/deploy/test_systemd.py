"""Checks the systemd unit with systemd-analyze."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.install import find_tool
from harness.proxy import find_schemagate_binary

from .tools import DEPLOY_DIRECTORY


@pytest.fixture
def unit_file(tmp_path) -> Path:
    """A copy of the unit that points at the binary under test."""
    text = (DEPLOY_DIRECTORY / "systemd/schemagate.service").read_text()
    path = tmp_path / "schemagate.service"
    path.write_text(text.replace("/usr/local/bin/schemagate", str(find_schemagate_binary())))
    return path


def run_systemd_analyze(*args: str | Path) -> str:
    result = subprocess.run(
        [find_tool("systemd-analyze"), *args], capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


def test_the_unit_verifies_without_a_warning(unit_file):
    # An unknown setting is only a warning, and the machine's other units can have their own.
    assert unit_file.name not in run_systemd_analyze("verify", unit_file)


def test_the_unit_is_hardened(unit_file):
    report = run_systemd_analyze("security", "--offline=true", unit_file)
    [exposure] = re.findall(r"Overall exposure level .*?: ([\d.]+)", report)
    assert float(exposure) <= 1.5
