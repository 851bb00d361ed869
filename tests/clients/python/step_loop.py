"""The step loop that the Python drivers share; the protocol is in ../README.md."""

import base64
import json
import sys


def run_step_loop(open_producer, describe_error):
    """Reads steps from standard input until EOF, and prints a reply to each.

    `open_producer(options)` returns an object with a method for each step. Its `send` takes a
    record and a callback, which it calls with an offset or an exception. Its optional
    `send_pending` is called after the last record of a `send` step. `describe_error(exception)`
    returns Kafka's error code, or None, and the error's name.
    """

    def build_error_reply(error):
        code, name = describe_error(error)
        return {"error": {"code": code, "name": name, "text": str(error)}}

    def send_record(record):
        outcome = {}
        outcomes.append(outcome)

        def set_outcome(result):
            outcome.update(
                build_error_reply(result) if isinstance(result, Exception) else {"offset": result}
            )

        for field_name in ("key", "value"):
            if record[field_name] is not None:
                record[field_name] = base64.b64decode(record[field_name])
        try:
            producer.send(record, set_outcome)
        except Exception as error:
            set_outcome(error)

    for line in sys.stdin:
        step = json.loads(line)
        reply = {}
        try:
            match step["step"]:
                case "open":
                    outcomes = []
                    producer = open_producer(step)
                case "send":
                    for record in step["records"]:
                        send_record(record)
                    if hasattr(producer, "send_pending"):
                        producer.send_pending()
                case "report":
                    reply = {"outcomes": [dict(outcome) for outcome in outcomes]}
                case name:
                    getattr(producer, name)()
        except Exception as error:
            reply = build_error_reply(error)
        print(json.dumps(reply), flush=True)
