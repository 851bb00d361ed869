"""Installs from conda-forge what Debian lacks: tools that test deploy/, and older Python versions.

Run as a module, it installs the deploy tools.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

from harness.cli import run_main
from harness.install import build_cached_directory, find_tool, run_checked

_DEPLOY_PACKAGES = (
    "docker-compose=5.5.1",
    "etcd=3.4.16",
    "go-yq=4.53.2",
    "kubernetes-client=1.34.3",
    "kubernetes-helm=4.2.0",
    "kubernetes-server=1.34.3",
)


def find_program(name: str) -> Path:
    """Returns the path of `name` among the pinned deploy tools, or else on PATH."""
    pinned_path = _install_deploy_tools() / "bin" / name
    return pinned_path if pinned_path.exists() else Path(find_tool(name))


def install_python(version: str) -> Path:
    """Returns the path of a CPython interpreter of `version`, such as "3.11"."""
    return _create_environment(f"cpython-{version}", [f"python={version}"]) / "bin/python"


@functools.cache
def _install_deploy_tools() -> Path:
    return _create_environment("deploy-tools", _DEPLOY_PACKAGES)


def _create_environment(name: str, packages: Sequence[str]) -> Path:
    def build(directory: Path) -> None:
        options = ("--prefix", directory / "env", "--override-channels", "--channel", "conda-forge")
        run_checked(find_tool("micromamba"), "create", "--yes", *options, *packages)

    return build_cached_directory(name, packages, build) / "env"


def main() -> int:
    _install_deploy_tools()
    return 0


if __name__ == "__main__":
    run_main(main)
