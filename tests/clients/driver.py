"""Runs a driver process and sends it the steps described in README.md."""

import base64
import json
import select
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from harness.process import get_process_group

from .catalog import ClientLibrary
from .plan import (
    ClientError,
    PlanResult,
    ProducerOptions,
    ProducerPlan,
    ProducerRecord,
    RecordOutcome,
)

# A driver enforces the step timeout itself. This extra time only detects a driver that has hung.
REPLY_MARGIN_S = 30


class DriverError(Exception):
    """A required step failed. `client_error` is set if the library reported the error."""

    def __init__(self, message: str, client_error: ClientError | None = None):
        super().__init__(message)
        self.client_error = client_error


class ClientDriver:
    """One client library in a process of its own, running one producer after another."""

    def __init__(self, client: ClientLibrary):
        self.client = client
        self._log_file = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed by stop()
        self._process = subprocess.Popen(
            client.build_command(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            process_group=get_process_group(),
        )

    def __enter__(self) -> ClientDriver:
        return self

    def __exit__(self, *_) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def stop(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._log_file.close()

    def read_log(self) -> str:
        """Returns the library's log output since the latest producer was opened."""
        self._log_file.seek(0)
        return self._log_file.read().decode(errors="replace")

    def run_plan(self, plan: ProducerPlan) -> PlanResult:
        """Runs `plan` on a new producer and returns the outcomes."""
        is_transactional = plan.options.transactional_id is not None
        commit_error = None
        with self.open_producer(plan.options) as producer:
            if is_transactional:
                producer.begin_transaction()
            for group in plan.groups:
                producer.send(group)
                producer.flush()
            if is_transactional and (commit_error := producer.commit_transaction()):
                producer.abort_transaction()
        return PlanResult(producer.get_outcomes(), commit_error)

    @contextmanager
    def open_producer(self, options: ProducerOptions) -> Iterator[Producer]:
        """Opens a producer, for a test that acts between its steps, and closes it afterwards."""
        self._log_file.truncate(0)
        producer = Producer(self, options)
        try:
            yield producer
        finally:
            if self.is_running:
                producer.close()

    def run_step(self, step: dict, timeout_s: float) -> dict:
        """Sends one step and returns its reply."""
        self._process.stdin.write(json.dumps(step, default=_encode_base64).encode() + b"\n")
        self._process.stdin.flush()
        readable, _, _ = select.select([self._process.stdout], [], [], timeout_s + REPLY_MARGIN_S)
        if readable and (line := self._process.stdout.readline()):
            return json.loads(line)
        self._process.kill()
        self._process.wait()
        raise DriverError(
            f"{self.client.name} did not reply to `{step['step']}`; it logged:\n"
            f"{self.read_log()[-4000:]}"
        )


class DriverPool:
    """Keeps one driver running for each client, because startup takes longer than most plans."""

    def __init__(self) -> None:
        self._drivers: dict[ClientLibrary, ClientDriver] = {}

    def __enter__(self) -> DriverPool:
        return self

    def __exit__(self, *_) -> None:
        for driver in self._drivers.values():
            driver.stop()

    def get(self, client: ClientLibrary) -> ClientDriver:
        if client in self._drivers and not self._drivers[client].is_running:
            self._drivers.pop(client).stop()
        if client not in self._drivers:
            self._drivers[client] = ClientDriver(client)
        return self._drivers[client]


class Producer:
    """One open producer in a driver."""

    def __init__(self, driver: ClientDriver, options: ProducerOptions):
        self._driver = driver
        self._timeout_s = options.timeout_ms / 1000
        self._records: list[ProducerRecord] = []
        fields = asdict(options)
        if options.linger_ms is None:
            fields["linger_ms"] = driver.client.batching_linger_ms
        self._require_step("open", **fields)

    def send(self, records: Sequence[ProducerRecord]) -> None:
        """Passes `records` to the library without waiting for the broker."""
        self._records += records
        self._require_step("send", records=[asdict(record) for record in records])

    def flush(self) -> list[RecordOutcome]:
        """Flushes, waits up to the timeout, and returns the outcome of every record so far."""
        self._require_step("flush")
        return self.get_outcomes()

    def get_outcomes(self) -> list[RecordOutcome]:
        """Returns the outcome of every record so far, without waiting."""
        raw_outcomes = self._driver.run_step({"step": "report"}, self._timeout_s)["outcomes"]
        return [
            RecordOutcome(record, (outcome or {}).get("offset"), _parse_error(outcome or {}))
            for record, outcome in zip(self._records, raw_outcomes, strict=True)
        ]

    def begin_transaction(self) -> None:
        self._require_step("begin_transaction")

    def commit_transaction(self) -> ClientError | None:
        return self._try_step("commit_transaction")

    def abort_transaction(self) -> ClientError | None:
        return self._try_step("abort_transaction")

    def close(self) -> ClientError | None:
        return self._try_step("close")

    def _try_step(self, step: str, **fields) -> ClientError | None:
        return _parse_error(self._driver.run_step({"step": step, **fields}, self._timeout_s))

    def _require_step(self, step: str, **fields) -> None:
        if client_error := self._try_step(step, **fields):
            raise DriverError(
                f"{self._driver.client.name} failed to {step}: {client_error}", client_error
            )


def _parse_error(reply: dict) -> ClientError | None:
    return ClientError(**reply["error"]) if reply.get("error") else None


def _encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
