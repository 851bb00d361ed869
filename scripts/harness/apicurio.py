"""An in-memory Apicurio registry, used through its Confluent-compatible API."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import jvm, web
from harness.install import build_cached_directory, find_tool, run_checked
from harness.ports import HOST, PortBlock
from harness.process import ChildProcess, ManagedService

API_PATH = "/apis/ccompat/v6"
_ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


class ApicurioRegistry(ManagedService):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._process: ChildProcess | None = None
        self._ports = PortBlock()
        self.port = self._ports.allocate_ports()
        self.url = f"http://{HOST}:{self.port}{API_PATH}"

    def register_schema(
        self,
        subject: str,
        schema: str,
        references: Sequence[Mapping[str, object]] = (),
        schema_type: str = "AVRO",
    ) -> int:
        """Adds a schema to `subject` and returns its id."""
        body = {"schema": schema, "schemaType": schema_type, "references": references}
        response = web.send_request(f"{self.url}/subjects/{subject}/versions", body)
        if response.status != 200:
            raise RuntimeError(f"the registry rejected the schema for {subject}: {response}")
        return int(json.loads(response.text)["id"])

    def start(self) -> None:
        install_directory = build_cached_directory("apicurio", [_ARTIFACT], _download_release)
        runner_jar = next(install_directory.glob("*-runner.jar"))
        address_options = (f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}")
        self._process = ChildProcess(
            [find_tool("java"), *jvm.FAST_STARTUP_OPTIONS, *address_options, "-jar", runner_jar],
            self._directory / "apicurio.log",
        )
        self._process.wait_until(
            lambda: web.fetch_http_status(f"{self.url}/subjects") == 200, "Apicurio to start"
        )

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
        self._ports.release()


def _download_release(directory: Path) -> None:
    jvm.run_maven(directory, "dependency:copy", f"-Dartifact={_ARTIFACT}", "-DoutputDirectory=.")
    archive = next(directory.glob("*.tar.gz"))
    run_checked(find_tool("tar"), "-xzf", archive, cwd=directory)
    archive.unlink()
