"""Fetches jars with Maven, compiles Java sources and builds `java` command lines."""

from collections.abc import Sequence
from pathlib import Path

from harness.install import build_cached_directory, find_tool, run_checked

# Kafka binds to SLF4J 1.7 and logs nothing with 2.x.
LOGGER_ARTIFACT = "org.slf4j:slf4j-simple:1.7.36"
# These processes are short-lived and share few cores, so optimise for start-up time.
FAST_STARTUP_OPTIONS = (
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
)

_POM_TEMPLATE = """<project xmlns="http://maven.apache.org/POM/4.0.0">
<modelVersion>4.0.0</modelVersion>
<groupId>schemagate</groupId><artifactId>harness</artifactId><version>0</version>
<dependencies>{}</dependencies>
</project>"""
_DEPENDENCY_TEMPLATE = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def run_maven(directory: Path, *arguments: str) -> None:
    run_checked(find_tool("mvn"), "--batch-mode", "--quiet", *arguments, cwd=directory)


def fetch_jars(name: str, artifacts: Sequence[str]) -> str:
    """Returns a class path with each GROUP:ARTIFACT:VERSION and its runtime dependencies."""

    def build(directory: Path) -> None:
        dependencies = "".join(
            _DEPENDENCY_TEMPLATE.format(*artifact.split(":")) for artifact in artifacts
        )
        (directory / "pom.xml").write_text(_POM_TEMPLATE.format(dependencies))
        run_maven(
            directory,
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            # Kafka 3 depends on a second SLF4J binding, which would override LOGGER_ARTIFACT.
            "-DexcludeArtifactIds=slf4j-reload4j",
            "-DoutputDirectory=libs",
        )

    return f"{build_cached_directory(name, artifacts, build)}/libs/*"


def compile_java(name: str, sources: Sequence[Path], classpath: str) -> str:
    """Compiles `sources`, failing on any warning, and returns `classpath` with them prepended."""

    def build(directory: Path) -> None:
        # The `path` lint only reports missing jars that third-party manifests name.
        lint_options = ("-Xlint:all,-path", "-Werror")
        run_checked(
            find_tool("javac"),
            *lint_options,
            "-proc:none",
            "-cp",
            classpath,
            "-d",
            directory,
            *sources,
        )

    return f"{build_cached_directory(name, [*sources, classpath], build)}:{classpath}"


def build_java_command(
    classpath: str, main_class: str, *args: str, options: Sequence[str] = FAST_STARTUP_OPTIONS
) -> list[str]:
    return [find_tool("java"), *options, "-cp", classpath, main_class, *args]
