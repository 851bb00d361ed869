"""Drives kcat: each `flush` pipes the pending records to one kcat process per partition."""

import re
import subprocess
import sys

from step_loop import run_step_loop

KEY_DELIMITER = b"<end of key>"
RECORD_DELIMITER = b"<end of record>"
DELIVERY_REPORT_PATTERN = re.compile(
    r"% (?:Message delivered .*\(offset (-?\d+)\)|Delivery failed for message: (.*))"
)


class DeliveryFailed(Exception):
    """kcat prints an error's text but not its code."""


class Producer:
    def __init__(self, options):
        self.timeout_s = options["timeout_ms"] / 1000
        self.pending_records = {}
        settings = {
            "acks": options["acks"],
            "enable.idempotence": str(options["idempotent"]).lower(),
            "max.in.flight": options["max_in_flight"],
            "linger.ms": options["linger_ms"],
        } | options["settings"]
        # -Z sends an empty key or value as null; -vv prints a line for each delivery.
        self.command = [sys.argv[1], "-P", "-Z", "-vv", "-K", KEY_DELIMITER, "-D", RECORD_DELIMITER]
        self.command += ["-b", options["bootstrap"], "-z", options["codec"]]
        self.command += [f"-X{name}={value}" for name, value in settings.items()]

    def send(self, record, set_outcome):
        line = (record["key"] or b"") + KEY_DELIMITER + (record["value"] or b"") + RECORD_DELIMITER
        self.pending_records.setdefault((record["topic"], record["partition"]), []).append(
            (line, set_outcome)
        )

    def flush(self):
        pending_records, self.pending_records = self.pending_records, {}
        for (topic, partition), records in pending_records.items():
            stderr_text = subprocess.run(
                [*self.command, "-t", topic, "-p", str(partition)],
                input=b"".join(line for line, _ in records),
                capture_output=True,
                timeout=self.timeout_s,
                check=False,
            ).stderr.decode()
            print(stderr_text, file=sys.stderr)
            for (_, set_outcome), (offset, error) in zip(
                records, DELIVERY_REPORT_PATTERN.findall(stderr_text), strict=True
            ):
                set_outcome(DeliveryFailed(error) if error else int(offset))

    close = flush


run_step_loop(Producer, lambda error: (None, type(error).__name__))
