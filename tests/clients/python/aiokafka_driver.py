"""Drives aiokafka, on an event loop that keeps running between steps."""

import asyncio
import contextlib
import threading

import aiokafka
from aiokafka.helpers import create_ssl_context
from step_loop import run_step_loop

EVENT_LOOP = asyncio.new_event_loop()


class Producer:
    def __init__(self, options):
        self.timeout_s = options["timeout_ms"] / 1000
        self.pending_records = []
        self.run_coroutine(self.start_producer(options))

    def run_coroutine(self, coroutine):
        with_timeout = asyncio.wait_for(coroutine, self.timeout_s)
        return asyncio.run_coroutine_threadsafe(with_timeout, EVENT_LOOP).result()

    async def start_producer(self, options):
        settings = options["settings"]
        if "ssl_context" in settings:
            settings["ssl_context"] = create_ssl_context(**settings["ssl_context"])
        self.producer = aiokafka.AIOKafkaProducer(
            bootstrap_servers=options["bootstrap"],
            compression_type=None if options["codec"] == "none" else options["codec"],
            acks=options["acks"],
            enable_idempotence=options["idempotent"],
            transactional_id=options["transactional_id"],
            linger_ms=options["linger_ms"],
            **settings,
        )
        await self.producer.start()

    def send(self, record, set_outcome):
        self.pending_records.append((record, set_outcome))

    def send_pending(self):
        records, self.pending_records = self.pending_records, []
        self.run_coroutine(self.enqueue_records(records))

    # One coroutine enqueues all the records, so the sender task cannot run in between and split
    # them into several batches.
    async def enqueue_records(self, records):
        for record, set_outcome in records:
            try:
                future = await self.producer.send(
                    record["topic"], record["value"], record["key"], record["partition"]
                )
            except Exception as error:
                set_outcome(error)
            else:
                future.add_done_callback(
                    lambda done, set_outcome=set_outcome: set_outcome(get_error_or_offset(done))
                )

    def flush(self):
        with contextlib.suppress(TimeoutError):
            self.run_coroutine(self.producer.flush())

    def begin_transaction(self):
        self.run_coroutine(self.producer.begin_transaction())

    def commit_transaction(self):
        self.run_coroutine(self.producer.commit_transaction())

    def abort_transaction(self):
        self.run_coroutine(self.producer.abort_transaction())

    def close(self):
        self.run_coroutine(self.producer.stop())


def get_error_or_offset(future):
    """The offset is -1 with acks=0, for which aiokafka returns no metadata."""
    return future.exception() or getattr(future.result(), "offset", -1)


threading.Thread(target=EVENT_LOOP.run_forever, daemon=True).start()
run_step_loop(Producer, lambda error: (getattr(error, "errno", None), type(error).__name__))
