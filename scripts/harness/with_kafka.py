"""Starts a benchmark broker and runs a command with KAFKA_BOOTSTRAP and KAFKA_CLASSPATH set."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.broker import LATEST_KAFKA_VERSION, get_kafka_classpath
from harness.cli import run_main
from harness.kafka import KafkaCluster

_JVM_OPTIONS = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:-UsePerfData")
# A benchmark writes gigabytes that are never read, so segments are deleted as early as possible.
_SETTINGS = {
    "log.segment.bytes": 64 << 20,
    "log.retention.bytes": 128 << 20,
    "log.retention.check.interval.ms": 500,
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 0,
    # Prebuilt batches have a fixed timestamp, so timestamp limits are disabled.
    "log.message.timestamp.after.max.ms": (1 << 63) - 1,
    "log.retention.ms": -1,
    "socket.receive.buffer.bytes": -1,
    "socket.send.buffer.bytes": -1,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/python -m harness.with_kafka", description=__doc__
    )
    parser.add_argument("--kafka", default=LATEST_KAFKA_VERSION, metavar="VERSION")
    parser.add_argument(
        "--topic", action="append", default=[], help="a topic to create; repeatable"
    )
    parser.add_argument(
        "--partitions", type=int, default=1, help="the partition count of each topic"
    )
    parser.add_argument("command", nargs="+", help="the command to run, after --")
    args = parser.parse_args()

    with (
        TemporaryDirectory(prefix="schemagate-") as directory,
        KafkaCluster(
            Path(directory), args.kafka, settings=_SETTINGS, jvm_options=_JVM_OPTIONS
        ) as kafka,
    ):
        for topic in args.topic:
            kafka.create_topic(topic, args.partitions)
        print(f"KAFKA_BOOTSTRAP={kafka.bootstrap}", file=sys.stderr)
        kafka_env = {
            "KAFKA_BOOTSTRAP": kafka.bootstrap,
            "KAFKA_CLASSPATH": get_kafka_classpath(args.kafka),
        }
        return subprocess.call(args.command, env=os.environ | kafka_env)


if __name__ == "__main__":
    run_main(main)
