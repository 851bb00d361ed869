"""Child processes that log to a file and cannot outlive this one."""

import functools
import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from harness.wait import wait_until


@functools.cache
def _start_reaper() -> subprocess.Popen[bytes]:
    """Starts the leader of the children's process group, which kills the group when stdin closes.

    The kernel closes the pipe however this process exits, whereas exit handlers may not run.
    """
    return subprocess.Popen(
        ["sh", "-c", "read -r _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
    )


def get_process_group() -> int:
    """Returns the `process_group` argument for a subprocess that must exit with this process."""
    return _start_reaper().pid


class ChildProcess:
    """A running program whose stdout and stderr are appended to `log_file`."""

    def __init__(
        self, command: Sequence[str | Path], log_file: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.log_file = log_file
        with log_file.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, **(env or {})},
                process_group=get_process_group(),
            )

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def is_running(self) -> bool:
        return self._child.poll() is None

    def wait_until[T](
        self, condition: Callable[[], T | None], description: str, timeout: float = 120
    ) -> T:
        """Like `wait.wait_until`, but fails immediately, with the log, if the program exits."""

        def poll_while_running() -> T | None:
            was_running = self.is_running
            result = condition()
            if not result and not was_running:
                raise ChildProcessError(f"exit code {self._child.returncode} before {description}")
            return result

        try:
            return wait_until(poll_while_running, description, timeout)
        except (TimeoutError, ChildProcessError) as error:
            error.add_note(f"The end of {self.log_file}:\n{self.log[-4000:]}")
            raise

    def wait_for_exit(self, timeout: float = 120) -> int:
        """Waits for the program to exit and returns its exit code."""
        self.wait_until(lambda: not self.is_running, "the program to exit", timeout)
        return self._child.returncode

    def terminate(self) -> None:
        """Sends SIGTERM without waiting."""
        self._child.terminate()

    @contextmanager
    def suspend(self) -> Iterator[None]:
        """Suspends the program for a `with` block. Its connections stay open but get no reply."""
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


class ManagedService(ABC):
    """Processes that run for the duration of a `with` block."""

    @abstractmethod
    def start(self) -> None:
        """Starts the service and returns once it responds."""

    @abstractmethod
    def close(self) -> None:
        """Kills the service's processes and releases its ports."""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
