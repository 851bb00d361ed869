"""One Apache Kafka node in KRaft mode: its jars, settings and process."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from harness import jvm
from harness.install import run_checked
from harness.ports import HOST
from harness.process import ChildProcess

LATEST_KAFKA_VERSION = "4.4.0"
KAFKA_VERSIONS = (LATEST_KAFKA_VERSION, "3.9.2")
_CLUSTER_ID = "c2NoZW1hZ2F0ZS10ZXN0cw"


def get_kafka_classpath(version: str = LATEST_KAFKA_VERSION) -> str:
    """Returns a class path with the broker, the Java clients and the command-line tools."""
    artifacts = [f"org.apache.kafka:{name}:{version}" for name in ("kafka_2.13", "kafka-tools")]
    return jvm.fetch_jars(f"kafka-{version}", [jvm.LOGGER_ARTIFACT, *artifacts])


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    """Writes `settings` as a Java properties file, escaping line breaks, and returns `path`."""
    lines = (f"{key}={value}".replace("\n", "\\n") for key, value in settings.items())
    path.write_text("\n".join(lines) + "\n")
    return path


@dataclass
class Broker:
    """Changes to `ports`, `advertised_addresses` and `settings` take effect at the next start."""

    node_id: int
    version: str
    directory: Path
    ports: dict[str, int]
    """The bound port of each listener, by name."""
    advertised_addresses: dict[str, str]
    """HOST:PORT for the listeners that do not advertise the address they bind."""
    settings: dict[str, object]
    jvm_options: tuple[str, ...]
    process: ChildProcess | None = None
    _log_start_offset: int = 0
    """Where the output of the current process begins in the log, which restarts append to."""

    def get_address(self, listener: str = "PLAINTEXT") -> str:
        return f"{HOST}:{self.ports[listener]}"

    def start_process(self) -> None:
        """Starts the broker without waiting for it, so that several can start in parallel."""
        self.directory.mkdir(parents=True, exist_ok=True)
        properties_file = str(
            write_properties(self.directory / "server.properties", self._build_settings())
        )
        if not (self.directory / "data").exists():
            format_args = ("format", "-t", _CLUSTER_ID, "-c", properties_file)
            run_checked(*self._build_java_command("kafka.tools.StorageTool", *format_args))
        log_file = self.directory / "broker.log"
        self._log_start_offset = len(self.process.log) if self.process else 0
        self.process = ChildProcess(
            self._build_java_command("kafka.Kafka", properties_file), log_file
        )

    def wait_until_ready(self) -> None:
        process = self.process
        assert process is not None, "call start_process() before wait_until_ready()"
        process.wait_until(
            lambda: "Kafka Server started" in process.log[self._log_start_offset :],
            f"broker {self.node_id} to start",
        )

    def start(self) -> None:
        self.start_process()
        self.wait_until_ready()

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()

    def list_segment_files(self, topic: str, partition: int) -> list[Path]:
        return sorted((self.directory / "data" / f"{topic}-{partition}").glob("*.log"))

    def _build_java_command(self, main_class: str, *args: str) -> list[str]:
        classpath = get_kafka_classpath(self.version)
        return jvm.build_java_command(classpath, main_class, *args, options=self.jvm_options)

    def _build_settings(self) -> dict[str, object]:
        bound_addresses = {name: self.get_address(name) for name in self.ports}
        advertised_addresses = bound_addresses | self.advertised_addresses
        return {
            "node.id": self.node_id,
            "process.roles": "broker,controller" if "CONTROLLER" in bound_addresses else "broker",
            "log.dirs": self.directory / "data",
            "listeners": ",".join(
                f"{name}://{address}" for name, address in bound_addresses.items()
            ),
            "advertised.listeners": ",".join(
                f"{name}://{address}"
                for name, address in advertised_addresses.items()
                if name != "CONTROLLER"
            ),
            **self.settings,
        }
