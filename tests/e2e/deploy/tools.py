"""Runs the programs that read deploy/."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from harness import REPOSITORY_ROOT, conda
from harness.proxy import find_schemagate_binary

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
RULE_FILES = [
    DEPLOY_DIRECTORY / "monitoring/rules" / name for name in ("recording.yaml", "alerts.yaml")
]


class ToolError(AssertionError):
    """A program failed; the message is its output."""


def run_tool(program: str | Path, *args: str | Path, stdin: str = "") -> str:
    """Returns the program's standard output, or raises `ToolError` if it fails."""
    path = program if isinstance(program, Path) else conda.find_program(program)
    # No tool may connect to a developer's own cluster.
    env = os.environ | {"KUBECONFIG": os.devnull}
    result = subprocess.run(
        [path, *args], input=stdin, capture_output=True, text=True, env=env, timeout=120
    )
    if result.returncode != 0:
        raise ToolError(result.stdout + result.stderr)
    return result.stdout


def load_yaml(text: str) -> list[Any]:
    """Returns each document in `text`."""
    lines = run_tool("yq", "--output-format=json", "--indent=0", ".", stdin=text).splitlines()
    return [document for document in map(json.loads, lines) if document is not None]


def write_json(path: Path, content: object) -> Path:
    """JSON is valid YAML, so tools that read YAML accept the file."""
    path.write_text(json.dumps(content))
    return path


def load_rule_groups() -> list[dict[str, Any]]:
    return [group for path in RULE_FILES for group in load_yaml(path.read_text())[0]["groups"]]


def run_schemagate_check(config_file: Path) -> dict[str, Any]:
    """Runs `schemagate check`, which must pass, and returns its report."""
    return json.loads(
        run_tool(find_schemagate_binary(), "check", "--json", "--config", config_file)
    )
