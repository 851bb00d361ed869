"""Builds each driver in the harness's cache on first use, and returns the command that runs it."""

import shutil
import sys
from pathlib import Path

from harness import REPOSITORY_ROOT, conda, jvm
from harness.install import build_cached_directory, find_tool, install_virtualenv, run_checked

SOURCE_ROOT = Path(__file__).parent


def install_java_driver(version: str) -> list[str]:
    artifacts = [f"org.apache.kafka:kafka-clients:{version}", "com.google.code.gson:gson:2.15.0"]
    jars = jvm.fetch_jars(f"kafka-clients-{version}", [*artifacts, jvm.LOGGER_ARTIFACT])
    classpath = jvm.compile_java("java-driver", [SOURCE_ROOT / "java/Driver.java"], jars)
    options = [*jvm.FAST_STARTUP_OPTIONS, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return jvm.build_java_command(classpath, "Driver", options=options)


def install_go_driver(library: str) -> list[str]:
    return [str(_build_in_cache("go", "go", "build", ".") / "driver"), library]


def install_node_project() -> Path:
    """Returns a copy of node/ with its dependencies installed, including ESLint."""
    return _build_in_cache("node", "npm", "ci", "--ignore-scripts")


def install_node_driver() -> list[str]:
    return [find_tool("node"), str(install_node_project() / "driver.js")]


def install_python_driver(
    script: str, requirements: str = "requirements.txt", python_version: str | None = None
) -> list[str]:
    """`python_version` selects an interpreter from conda-forge instead of the running one."""
    base_python = conda.install_python(python_version) if python_version else None
    interpreter = install_virtualenv(SOURCE_ROOT / "python" / requirements, base_python)
    return [str(interpreter), str(SOURCE_ROOT / "python" / script)]


def install_kcat_driver() -> list[str]:
    """kcat comes only from the system's packages, so its version is the distribution's."""
    if not shutil.which("kcat"):
        run_checked(REPOSITORY_ROOT / "scripts/setup", "clients")
    return [sys.executable, str(SOURCE_ROOT / "python/kcat_driver.py"), find_tool("kcat")]


def _build_in_cache(source_directory: str, program: str, *arguments: str) -> Path:
    """Runs `program` in a copy of `source_directory`, to keep its output out of the repository."""
    sources = sorted(path for path in (SOURCE_ROOT / source_directory).iterdir() if path.is_file())

    def build(build_directory: Path) -> None:
        for path in sources:
            shutil.copy(path, build_directory)
        run_checked(find_tool(program), *arguments, cwd=build_directory)

    return build_cached_directory(f"{source_directory}-driver", sources, build)
