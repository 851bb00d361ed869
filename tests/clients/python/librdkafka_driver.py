"""Drives librdkafka, through confluent-kafka."""

import confluent_kafka
from step_loop import run_step_loop


class Producer:
    def __init__(self, options):
        self.timeout_s = options["timeout_ms"] / 1000
        self.known_topics = set()
        config = {
            "bootstrap.servers": options["bootstrap"],
            "compression.type": options["codec"],
            "acks": options["acks"],
            "enable.idempotence": options["idempotent"],
            "max.in.flight": options["max_in_flight"],
            "linger.ms": options["linger_ms"],
        }
        if options["transactional_id"]:
            config["transactional.id"] = options["transactional_id"]
        self.producer = confluent_kafka.Producer(config | options["settings"])
        if options["transactional_id"]:
            self.producer.init_transactions(self.timeout_s)

    def send(self, record, set_outcome):
        def on_delivery(error, message):
            if error:
                set_outcome(confluent_kafka.KafkaException(error))
            else:
                set_outcome(-1 if message.offset() is None else message.offset())

        # Records queued before their topic is known reach the partition one by one, and a flush
        # can then split them into several batches.
        if record["topic"] not in self.known_topics:
            self.producer.list_topics(record["topic"], self.timeout_s)
            self.known_topics.add(record["topic"])
        self.producer.produce(
            record["topic"],
            record["value"],
            record["key"],
            record["partition"],
            on_delivery=on_delivery,
        )

    def flush(self):
        try:
            self.producer.flush(self.timeout_s)
        except SystemError as error:
            # A fatal error raised while delivery callbacks run is wrapped in a SystemError.
            raise error.__cause__ or error from None

    def begin_transaction(self):
        self.producer.begin_transaction()

    def commit_transaction(self):
        self.producer.commit_transaction(self.timeout_s)

    def abort_transaction(self):
        self.producer.abort_transaction(self.timeout_s)

    def close(self):
        try:
            self.flush()
        finally:
            del self.producer


def describe_error(error):
    if isinstance(error, confluent_kafka.KafkaException):
        return error.args[0].code(), error.args[0].name()
    return None, type(error).__name__


run_step_loop(Producer, describe_error)
