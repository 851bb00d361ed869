"""Sends valid and invalid orders to a real Kafka, through a proxy that uses the root proxy.toml."""

import argparse
import signal
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import REPOSITORY_ROOT, orders, web
from harness.cli import run_main
from harness.client import ConfluentAvroSerde, SyncProducer
from harness.install import SetupError
from harness.kafka import KafkaCluster
from harness.ports import HOST, is_port_free
from harness.process import ChildProcess
from harness.proxy import find_schemagate_binary

_CONFIG_FILE = REPOSITORY_ROOT / "proxy.toml"
_TOPIC = "orders.raw"
_NODE_ID = 1
# The proxy's default ports, which proxy.toml does not override.
_PROXY_PORT = 19092
_ADMIN_PORT = 9464
_PROXY_ADDRESS = f"{HOST}:{_PROXY_PORT}"
_ADMIN_URL = f"http://{HOST}:{_ADMIN_PORT}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--keep", action="store_true", help="keep Kafka and the proxy running until Ctrl-C"
    )
    args = parser.parse_args()

    config = tomllib.loads(_CONFIG_FILE.read_text())
    broker_port = _parse_port(config["kafka"]["bootstrap"][0])
    registry_port = _parse_port(config["registry"]["serve"])
    registry_url = f"http://{HOST}:{registry_port}"
    for port in (broker_port, registry_port, _ADMIN_PORT, _PROXY_PORT, _PROXY_PORT + 1 + _NODE_ID):
        if not is_port_free(port):
            raise SetupError(
                f"The demo needs port {port}: stop the process that listens on it and try again."
            )

    with TemporaryDirectory(prefix="schemagate-demo-") as temp_directory:
        kafka = KafkaCluster(Path(temp_directory), node_ids=[_NODE_ID])
        kafka.brokers[_NODE_ID].ports["PLAINTEXT"] = broker_port
        _print_heading(
            f"Starting Kafka {kafka.version} on {kafka.bootstrap} and the proxy on {_PROXY_ADDRESS}"
        )
        with kafka, _start_proxy(Path(temp_directory)) as proxy:
            kafka.create_topic(_TOPIC)
            proxy.wait_until(
                lambda: web.fetch_http_status(f"{_ADMIN_URL}/readyz") == 200, "/readyz"
            )
            serde = ConfluentAvroSerde(registry_url)
            valid_values = _send_orders(serde)
            _print_rejection_reasons(proxy)
            stored_values = _print_topic(kafka, serde)
            _print_metrics()
            if stored_values != valid_values:
                print(f"\n{_TOPIC} should contain exactly the valid orders.", file=sys.stderr)
                return 1
            if args.keep:
                _wait_for_interrupt(proxy, registry_url)
    return 0


def _start_proxy(directory: Path) -> ChildProcess:
    # proxy.toml sets no state_dir, and the platform's default one would remain after the demo.
    env = {"XDG_STATE_HOME": str(directory), "HOME": str(directory)}
    return ChildProcess(
        [find_schemagate_binary(), "run", "--config", _CONFIG_FILE], directory / "proxy.log", env
    )


def _send_orders(serde: ConfluentAvroSerde) -> list[bytes]:
    """Sends valid and invalid orders, and returns the values of the valid ones."""
    _print_heading(f"Producing to {_TOPIC} with confluent-kafka, through the proxy")
    valid_orders = (orders.build_order(1), orders.build_order(6, "gift wrap"))
    valid_values = [serde.serialize(_TOPIC, order) for order in valid_orders]
    schema_id = orders.parse_schema_id(valid_values[0])
    producer = SyncProducer(_PROXY_ADDRESS, {"client.id": "checkout"})
    for label, value in {
        "a valid order": valid_values[0],
        "plain JSON": orders.encode_plain_json_order(2),
        "an unknown schema id": orders.encode_valid_order(orders.UNKNOWN_SCHEMA_ID, 3),
        "a truncated order": orders.encode_truncated_order(schema_id, 4),
        "a status not in the enum": orders.encode_invalid_enum_order(schema_id, 5),
        "a valid order with a note": valid_values[1],
    }.items():
        error = producer.send(_TOPIC, value)
        print(f"  {label:27}{f'{error.name()}: {error.str()}' if error else 'acknowledged'}")
    return valid_values


def _print_rejection_reasons(proxy: ChildProcess) -> None:
    _print_heading("The reasons, from the proxy's log (Java producers get them in the exception)")
    for line in proxy.log.splitlines():
        if (start := line.find(f"{_TOPIC} value")) >= 0:
            print(f"  {line[start:]}")


def _print_topic(kafka: KafkaCluster, serde: ConfluentAvroSerde) -> list[bytes | None]:
    """Prints the topic's records and returns their values."""
    _print_heading(f"The records in {_TOPIC}, read directly from the broker")
    records = kafka.read_records(_TOPIC)
    for record in records:
        order = serde.deserialize(_TOPIC, record.value)
        assert isinstance(order, dict)
        fields = ", ".join(f"{name}={value}" for name, value in order.items())
        print(f"  offset {record.offset}: {fields}")
    return [record.value for record in records]


def _print_metrics() -> None:
    _print_heading(f"From {_ADMIN_URL}/metrics")
    for line in web.send_request(f"{_ADMIN_URL}/metrics").text.splitlines():
        if line.startswith(("schemagate_records_", "schemagate_batches_")):
            print(f"  {line}")


def _wait_for_interrupt(proxy: ChildProcess, registry_url: str) -> None:
    _print_heading("Kafka and the proxy are still running; Ctrl-C stops both")
    print(f"  bootstrap.servers    {_PROXY_ADDRESS}")
    print(f"  schema.registry.url  {registry_url}")
    print(f"  proxy log            {proxy.log_file}")
    print(
        f"  example command      echo hello | kcat -P -b {_PROXY_ADDRESS} -t {_TOPIC}", flush=True
    )
    signal.pause()


def _print_heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def _parse_port(address: str) -> int:
    return int(address.rpartition(":")[2])


if __name__ == "__main__":
    run_main(main)
