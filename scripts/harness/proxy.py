"""The schemagate binary as a child process, with its configuration, log and metrics."""

import functools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from harness import REPOSITORY_ROOT, web
from harness.install import SetupError
from harness.ports import HOST, PortBlock
from harness.process import ChildProcess, ManagedService

# The bootstrap port, then one for each node id from 0 to 9.
LISTEN_PORT_COUNT = 11


def get_cargo_target_path(relative_path: str) -> Path:
    """Resolves `relative_path` against cargo's target directory."""
    return REPOSITORY_ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / relative_path


def find_schemagate_binary() -> Path:
    """Returns $SCHEMAGATE_BIN, or else the path of the debug build."""
    path = Path(os.environ.get("SCHEMAGATE_BIN") or get_cargo_target_path("debug/schemagate"))
    if not path.is_file():
        raise SetupError(f"{path} does not exist: run `cargo build`, or set SCHEMAGATE_BIN")
    return path.resolve()


class Proxy(ManagedService):
    """One proxy process, with its files in `directory`.

    `config` is proxy.toml as a dictionary, to which free ports and a private `state_dir` are
    added. Changes to `self.config` and `self.env` take effect at the next start.
    """

    def __init__(self, directory: Path, config: Mapping[str, Any]) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.state_dir = directory / "state"
        self.ports = PortBlock()
        """Tests can allocate more ports from this block, such as for `registry.serve`."""
        self.port = self.ports.allocate_ports(LISTEN_PORT_COUNT)
        self.bootstrap = f"{HOST}:{self.port}"
        self.config: dict[str, Any] = {
            "state_dir": str(self.state_dir),
            "admin": {"bind": f"{HOST}:{self.ports.allocate_ports()}"},
            **config,
            "listen": {"bind": self.bootstrap, **config.get("listen", {})},
        }
        self.env: dict[str, str] = {}
        self.command_prefix: list[str] = []
        """A wrapper that execs its remaining arguments, such as one that sets a resource limit."""
        self._process: ChildProcess | None = None

    @property
    def process(self) -> ChildProcess:
        assert self._process is not None, "the proxy was never started"
        return self._process

    @property
    def admin_url(self) -> str:
        return f"http://{self.config['admin']['bind']}"

    def get_broker_port(self, node_id: int) -> int:
        return self.port + 1 + node_id

    def run_command(self, name: str, *args: str) -> subprocess.CompletedProcess[str]:
        """Runs the subcommand `name`, other than `run`, with `self.config` until it exits."""
        command = [*self._prepare_command(name), *args]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def start(self) -> None:
        command = [*self.command_prefix, *self._prepare_command("run")]
        self._process = ChildProcess(command, self.directory / "proxy.log", self.env)
        self._process.wait_until(
            lambda: web.fetch_http_status(f"{self.admin_url}/readyz") == 200, "/readyz"
        )

    def stop(self) -> int:
        """Shuts down gracefully and returns the exit code."""
        self.process.terminate()
        return self.process.wait_for_exit()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()

    def restart(self) -> None:
        if (exit_code := self.stop()) != 0:
            raise ChildProcessError(f"the proxy stopped with exit code {exit_code}:\n{self.log}")
        self.start()

    def reload_config(self) -> None:
        """Writes `self.config` and returns once the running proxy has applied it."""
        fetch_reload_count = functools.partial(
            self.fetch_metric, "schemagate_reloads_total", outcome="ok"
        )
        initial_count = fetch_reload_count()
        self._write_config()
        self.process.wait_until(lambda: fetch_reload_count() > initial_count, "the reload", 30)

    @property
    def log(self) -> str:
        """The whole log, across restarts."""
        return self.process.log

    def find_log_lines(self, *fragments: str) -> list[str]:
        """Returns the log lines that contain all of `fragments`."""
        lines = self.log.splitlines()
        return [line for line in lines if all(fragment in line for fragment in fragments)]

    def wait_for_log(self, *fragments: str, timeout: float = 20) -> str:
        """Waits for a log line that contains all of `fragments`, and returns the first one."""
        lines = self.process.wait_until(
            lambda: self.find_log_lines(*fragments), f"a log line with {fragments}", timeout
        )
        return lines[0]

    def fetch_metrics(self) -> list[Sample]:
        text = web.send_request(f"{self.admin_url}/metrics").text
        families = text_string_to_metric_families(text)
        return [sample for family in families for sample in family.samples]

    def fetch_metric(self, name: str, **labels: str) -> float:
        """Returns the sum of the series called `name` that have `labels`, or 0 if there is none."""
        return sum(
            sample.value
            for sample in self.fetch_metrics()
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def close(self) -> None:
        self.kill()
        self.ports.release()

    def _prepare_command(self, name: str) -> list[str | Path]:
        """Writes the configuration file and returns the command line of the subcommand `name`."""
        return [find_schemagate_binary(), name, "--config", self._write_config()]

    def _write_config(self) -> Path:
        config_file = self.directory / "proxy.toml"
        config_file.write_text(tomli_w.dumps(self.config))
        return config_file
