"""Runs the Java applications in ../java, and the Java client driver with extra JVM options."""

import dataclasses
from pathlib import Path

from clients import ClientDriver, catalog
from harness import jvm
from harness.broker import LATEST_KAFKA_VERSION, get_kafka_classpath
from harness.process import ChildProcess

_SOURCES = sorted((Path(__file__).parent.parent / "java").glob("*.java"))
_RESULT_PREFIX = "result "


def get_classpath() -> str:
    streams_jars = jvm.fetch_jars(
        "kafka-streams", [f"org.apache.kafka:kafka-streams:{LATEST_KAFKA_VERSION}"]
    )
    return jvm.compile_java("e2e-programs", _SOURCES, f"{get_kafka_classpath()}:{streams_jars}")


def fetch_avro_jars() -> str:
    return jvm.fetch_jars("avro", ["org.apache.avro:avro:1.12.2"])


def start_java_driver(*jvm_options: str) -> ClientDriver:
    """Starts the current Java client's driver, with the JSON parser that OAUTHBEARER needs."""
    executable, *arguments = catalog.JAVA.build_command()
    jackson_jars = jvm.fetch_jars("jackson", ["com.fasterxml.jackson.core:jackson-databind:2.23.1"])
    arguments[arguments.index("-cp") + 1] += f":{jackson_jars}"
    command = [executable, *jvm_options, *arguments]
    return ClientDriver(dataclasses.replace(catalog.JAVA, build_command=lambda: command))


def start_java_program(directory: Path, main_class: str, *args: object) -> ChildProcess:
    log_level_option = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    command = jvm.build_java_command(
        get_classpath(),
        main_class,
        *map(str, args),
        options=[*jvm.FAST_STARTUP_OPTIONS, log_level_option],
    )
    return ChildProcess(command, directory / f"{main_class}.log")


def collect_result_lines(process: ChildProcess) -> list[str]:
    """Waits for `process` to exit with code 0, and returns its result lines without the prefix."""
    with process:
        assert process.wait_for_exit() == 0, process.log
    lines = process.log.splitlines()
    return [line.removeprefix(_RESULT_PREFIX) for line in lines if line.startswith(_RESULT_PREFIX)]
