"""Installs dependencies once into a cache that concurrent runs share.

The cache is $SCHEMAGATE_DEV_CACHE, or else schemagate-dev in the user's cache directory.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

_INSTALL_HINTS = {
    "java": "a JDK, 25 or newer (https://adoptium.net)",
    "mvn": "Maven 3.10 or newer (https://maven.apache.org/install.html)",
    "cargo": "Rust 1.100 or newer (https://rustup.rs)",
    "micromamba": "it (`brew install micromamba`, or as the Mamba project's guide describes)",
    **dict.fromkeys(("prometheus", "promtool", "systemd-analyze"), "it (`scripts/setup deploy`)"),
}
_INSTALL_HINTS["javac"] = _INSTALL_HINTS["java"]


class SetupError(Exception):
    """A dependency of the harness is missing or failed to install."""


def find_tool(name: str) -> str:
    """Returns the path of the program `name`, which the user must have installed on PATH."""
    path = shutil.which(name)
    if path is None:
        raise SetupError(f"{name} is not on PATH: install {_INSTALL_HINTS.get(name, 'it')}")
    return path


def run_checked(*command: str | Path, cwd: Path | None = None) -> None:
    """Runs `command`. If it fails, raises a SetupError that contains its output."""
    result = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if result.returncode != 0:
        raise SetupError(f"`{' '.join(map(str, command))}` failed:\n{result.stdout}")


def build_cached_directory(
    name: str, inputs: Iterable[str | Path], build: Callable[[Path], None]
) -> Path:
    """Returns the cache directory for `name` and `inputs`, calling `build` to fill it on first use.

    For a path in `inputs`, the file's contents are hashed.
    """
    digest = hashlib.sha256()
    for item in inputs:
        digest.update((item.read_bytes() if isinstance(item, Path) else item.encode()) + b"\0")
    directory = _get_cache_directory() / f"{name}-{digest.hexdigest()[:12]}"
    # Built at its final path and not renamed, because a virtual environment records its own path.
    complete_marker = directory / ".complete"
    with open(f"{directory}.lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not complete_marker.exists():
            print(f"Installing {name} in {directory}", file=sys.stderr)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            complete_marker.touch()
    return directory


def install_virtualenv(requirements: Path, base_python: Path | None = None) -> Path:
    """Installs `requirements` in a virtual environment and returns its interpreter.

    The environment is created from `base_python`, or else from the running interpreter.
    """

    def build(directory: Path) -> None:
        run_checked(base_python or sys.executable, "-m", "venv", directory)
        run_checked(directory / "bin/python", "-m", "pip", "install", "--requirement", requirements)

    base_identity = [str(base_python)] if base_python else [sys.base_prefix, sys.version]
    environment = build_cached_directory("python", [requirements, *base_identity], build)
    return environment / "bin/python"


def _get_cache_directory() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("SCHEMAGATE_DEV_CACHE") or user_cache / "schemagate-dev")
    cache.mkdir(parents=True, exist_ok=True)
    return cache.resolve()
