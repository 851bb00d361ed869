"""Drives kafka-python, both release 3 and release 2.0."""

import contextlib

import kafka
from step_loop import run_step_loop


class Producer:
    def __init__(self, options):
        self.timeout_s = options["timeout_ms"] / 1000
        config = {
            "bootstrap_servers": options["bootstrap"],
            "compression_type": None if options["codec"] == "none" else options["codec"],
            "acks": options["acks"],
            "max_in_flight_requests_per_connection": options["max_in_flight"],
            "linger_ms": options["linger_ms"],
            "max_block_ms": options["timeout_ms"],
        }
        # Release 2.0 has no idempotence, and rejects the setting even when it is off.
        if options["idempotent"] or "enable_idempotence" in kafka.KafkaProducer.DEFAULT_CONFIG:
            config["enable_idempotence"] = options["idempotent"]
        if options["transactional_id"]:
            config["transactional_id"] = options["transactional_id"]
        self.producer = kafka.KafkaProducer(**config | options["settings"])
        if options["transactional_id"]:
            self.producer.init_transactions()

    def send(self, record, set_outcome):
        future = self.producer.send(
            record["topic"], record["value"], record["key"], partition=record["partition"]
        )
        future.add_callback(lambda metadata: set_outcome(metadata.offset))
        future.add_errback(set_outcome)

    def flush(self):
        with contextlib.suppress(kafka.errors.KafkaTimeoutError):
            self.producer.flush(self.timeout_s)

    def begin_transaction(self):
        self.producer.begin_transaction()

    def commit_transaction(self):
        self.producer.commit_transaction()

    def abort_transaction(self):
        self.producer.abort_transaction()

    def close(self):
        self.producer.close(self.timeout_s)


run_step_loop(Producer, lambda error: (getattr(error, "errno", None), type(error).__name__))
