"""A real Prometheus with the real rules, which scrapes and evaluates several times a second."""

import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness import conda, web
from harness.ports import HOST, PortBlock
from harness.process import ChildProcess, ManagedService

from .tools import load_rule_groups, run_tool, write_json

_INTERVAL = "250ms"


class Prometheus(ManagedService):
    """`targets` are the addresses in the job "proxies"."""

    def __init__(self, directory: Path, targets: list[str]) -> None:
        self._directory = directory
        self._targets = targets
        self._ports = PortBlock()
        self._address = f"{HOST}:{self._ports.allocate_ports()}"
        self.process: ChildProcess | None = None

    def backfill_series(self, series: Iterable[str], days: int) -> None:
        """Before `start`, writes hourly samples of `series` up to three hours ago."""
        now = int(time.time())
        timestamps = range(now - days * 86400, now - 3 * 3600, 3600)
        lines = [f"{name} {timestamp} {timestamp}\n" for name in series for timestamp in timestamps]
        history_file = self._directory / "history.txt"
        history_file.write_text("".join(lines) + "# EOF\n")
        command = ("tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics")
        run_tool("promtool", *command, history_file, self._directory / "data")

    def start(self) -> None:
        groups = [group | {"interval": _INTERVAL} for group in load_rule_groups()]
        job = {"job_name": "proxies", "static_configs": [{"targets": self._targets}]}
        config = {
            "global": {"scrape_interval": _INTERVAL},
            "rule_files": [str(write_json(self._directory / "rules.json", {"groups": groups}))],
            "scrape_configs": [job],
        }
        command = [
            conda.find_program("prometheus"),
            f"--config.file={write_json(self._directory / 'prometheus.json', config)}",
            f"--storage.tsdb.path={self._directory / 'data'}",
            f"--web.listen-address={self._address}",
        ]
        self.process = ChildProcess(command, self._directory / "prometheus.log")
        ready_url = f"http://{self._address}/-/ready"
        self.process.wait_until(lambda: web.fetch_http_status(ready_url) == 200, "Prometheus")

    def call_api(self, path: str, **parameters: object) -> Any:
        response = web.send_request(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}")
        assert response.status == 200, response.text
        return json.loads(response.text)["data"]

    def run_query(self, expression: str) -> list[dict[str, Any]]:
        return self.call_api("query", query=expression)["result"]

    def close(self) -> None:
        if self.process is not None:
            self.process.kill()
        self._ports.release()
