"""Runs the `schemagate` commands other than `run`."""

import json
from typing import Any

import tomli_w

from harness.process import ChildProcess
from harness.proxy import Proxy, find_schemagate_binary


def run_json_command(
    proxy: Proxy, command: str, *args: str, expected_exit_code: int = 0
) -> dict[str, Any]:
    result = proxy.run_command(command, *args, "--json")
    assert result.returncode == expected_exit_code, result.stdout + result.stderr
    report = json.loads(result.stdout)
    assert report["ok"] == (expected_exit_code == 0)
    return report


def get_nonzero_counts(report: dict[str, Any]) -> dict[str, int]:
    return {name: count for name, count in report.items() if type(count) is int and count}


def write_config(proxy: Proxy) -> None:
    """Writes `proxy.config`, which a running proxy then reloads."""
    (proxy.directory / "proxy.toml").write_text(tomli_w.dumps(proxy.config))


def start_command(proxy: Proxy, command: str, *args: str) -> ChildProcess:
    write_config(proxy)
    command_line = [
        find_schemagate_binary(),
        command,
        "--config",
        proxy.directory / "proxy.toml",
        *args,
    ]
    return ChildProcess(command_line, proxy.directory / f"{command}.log")


def run_doctor(proxy: Proxy, expected_exit_code: int = 0) -> dict[tuple[str, str], str]:
    """Returns the messages of `schemagate doctor`, by check and status."""
    findings = run_json_command(proxy, "doctor", expected_exit_code=expected_exit_code)["findings"]
    return {(finding["check"], finding["status"]): finding["message"] for finding in findings}
