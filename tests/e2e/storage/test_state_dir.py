"""The proxy starts and validates correctly whatever happens to `state_dir`."""

from collections.abc import Callable
from pathlib import Path

import pytest

from harness import orders
from harness.ports import HOST, is_port_listening
from harness.proxy import Proxy
from harness.wait import wait_until
from support.fakes.confluent import FakeConfluentRegistry
from support.raw_producer import RawProducer

pytestmark = pytest.mark.fake_registry


def list_state_files(proxy: Proxy) -> list[Path]:
    return [path for path in proxy.state_dir.rglob("*") if path.is_file()]


def assert_schemas_enforced(producer: RawProducer, *schema_ids: int) -> None:
    for schema_id in schema_ids:
        producer.assert_accepted(orders.encode_valid_order(schema_id, 1))
        producer.assert_rejected(orders.encode_invalid_enum_order(schema_id, 2), "enum index 7")


def test_registries_that_share_a_state_dir_do_not_share_ids(
    registry, proxy, start_proxy, open_raw_producer, topic, schema_id
):
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)

    with FakeConfluentRegistry() as other_registry:
        assert other_registry.register_schema(f"{topic}-value", '"int"') == schema_id
        other_proxy = start_proxy(
            state_dir=str(proxy.state_dir), registry={"url": other_registry.url}
        )
        open_raw_producer(other_proxy).assert_rejected(
            orders.encode_valid_order(schema_id, 3), f"schema {schema_id}"
        )
        open_raw_producer(other_proxy).assert_accepted(
            orders.add_confluent_prefix(schema_id, b"\x02")
        )

    with registry.inject_fault("connection-refused"):
        proxy.restart()
        assert_schemas_enforced(open_raw_producer(proxy), schema_id)


def test_clusters_that_share_a_state_dir_do_not_share_brokers(
    proxy, create_proxy, open_raw_producer, schema_id
):
    wait_until(lambda: list_state_files(proxy), "the brokers to be stored")
    other_proxy = create_proxy(state_dir=str(proxy.state_dir))
    other_proxy.config["kafka"] = {"bootstrap": [f"{HOST}:{other_proxy.ports.allocate_ports()}"]}
    other_proxy.start()
    proxy.restart()

    assert is_port_listening(proxy.get_broker_port(1))
    assert not is_port_listening(other_proxy.get_broker_port(1))
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)


def test_killing_a_proxy_mid_write_leaves_a_shared_state_dir_consistent(
    registry, start_proxy, open_raw_producer, topic, tmp_path
):
    sections = {
        "state_dir": str(tmp_path / "shared"),
        "registry": {"url": registry.url, "max_rate": 5000},
    }
    killed_proxy, surviving_proxy = start_proxy(**sections), start_proxy(**sections)
    cached_ids = []
    for calls_before_the_kill in (4, 17, 30, 43):
        cached_ids += (new_ids := [registry.register_new_version(topic) for _ in range(24)])
        kill_at_call = len(registry.requests) + calls_before_the_kill
        # The unknown id ensures that the killed proxy's batch is never written.
        open_raw_producer(killed_proxy).send_values(
            *(
                orders.encode_valid_order(schema_id, 0)
                for schema_id in (*new_ids, orders.UNKNOWN_SCHEMA_ID)
            )
        )
        (producer := open_raw_producer(surviving_proxy)).send_values(
            *(orders.encode_valid_order(schema_id, 0) for schema_id in new_ids)
        )
        wait_until(
            lambda kill_at_call=kill_at_call: len(registry.requests) >= kill_at_call, "lookups"
        )
        killed_proxy.kill()
        assert producer.receive_result().error_code == 0
        killed_proxy.start()

    with registry.inject_fault("connection-refused"):
        assert_schemas_enforced(open_raw_producer(killed_proxy), *cached_ids)
    assert (
        killed_proxy.find_log_lines("damaged")
        == surviving_proxy.find_log_lines("cannot write")
        == []
    )


def _replace_with_directory(path: Path) -> None:
    path.unlink()
    path.mkdir()


def _make_file_rewriter(transform: Callable[[bytes], bytes]) -> Callable[[Path], object]:
    return lambda path: path.write_bytes(transform(path.read_bytes()))


CORRUPTIONS = {
    "emptied": _make_file_rewriter(lambda _: b""),
    "truncated": _make_file_rewriter(lambda data: data[: len(data) // 2]),
    "not-text": _make_file_rewriter(lambda data: b"\xff" * len(data)),
    # Still JSON, and still a schema: one under which the invalid record would pass.
    "altered": _make_file_rewriter(
        lambda data: data.replace(
            b'\\"PLACED\\",', b'\\"PLACED\\",\\"A\\",\\"B\\",\\"C\\",\\"D\\",'
        )
    ),
    "directory": _replace_with_directory,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_files_are_treated_as_missing(proxy, open_raw_producer, schema_id, corruption):
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)
    proxy.kill()
    [schema_file] = proxy.state_dir.rglob(f"schema-{schema_id}")
    original_bytes = schema_file.read_bytes()
    for path in list_state_files(proxy):
        CORRUPTIONS[corruption](path)
    assert schema_file.is_dir() or schema_file.read_bytes() != original_bytes

    proxy.start()
    open_raw_producer(proxy).assert_rejected(
        orders.encode_invalid_enum_order(schema_id, 3), "enum index 7"
    )
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)


def test_a_state_dir_that_cannot_be_created_only_logs_a_warning(
    create_proxy, open_raw_producer, schema_id
):
    proxy = create_proxy()
    proxy.state_dir.write_text("a file is in the way")
    proxy.start()

    assert_schemas_enforced(open_raw_producer(proxy), schema_id)
    proxy.wait_for_log("set state_dir to a writable directory")


def test_a_full_disk_affects_neither_validation_nor_stored_files(
    registry, proxy, open_raw_producer, topic, schema_id
):
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)
    wait_until(lambda: list(proxy.state_dir.rglob("brokers")), "the brokers to be stored")
    proxy.kill()
    files_before = sorted(list_state_files(proxy))
    # Writes now fail after 512 bytes, in the middle of a schema. So do those to the log.
    proxy.command_prefix = ["sh", "-c", 'trap "" XFSZ; ulimit -f 1; exec "$@"', "sh"]
    proxy.start()

    assert_schemas_enforced(
        open_raw_producer(proxy), schema_id, uncached_id := registry.register_new_version(topic)
    )
    assert sorted(list_state_files(proxy)) == files_before

    with registry.inject_fault("connection-refused"):
        proxy.restart()
        assert_schemas_enforced(open_raw_producer(proxy), schema_id)
    assert_schemas_enforced(open_raw_producer(proxy), uncached_id)


def test_an_id_reassigned_while_the_proxy_was_down_is_applied_and_stored(
    registry, proxy, open_raw_producer, schema_id
):
    assert_schemas_enforced(open_raw_producer(proxy), schema_id)
    proxy.kill()
    registry.reassign_id(schema_id, '"int"')
    proxy.start()

    producer, int_value = open_raw_producer(proxy), orders.add_confluent_prefix(schema_id, b"\x02")
    wait_until(
        lambda: producer.produce_values(int_value).error_code == 0, "the new schema to apply", 20
    )

    with registry.inject_fault("connection-refused"):
        proxy.restart()
        open_raw_producer(proxy).assert_rejected(
            orders.encode_valid_order(schema_id, 3), f"schema {schema_id}"
        )
        open_raw_producer(proxy).assert_accepted(int_value)
