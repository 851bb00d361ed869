"""A version 1 `state_dir` replaces a registry and a cluster that are unreachable."""

import shutil
from collections.abc import Callable, Iterator
from typing import Any

import pytest

from harness.ports import is_port_listening
from harness.proxy import Proxy
from support import wire
from support.cloud import FakeCloud, build_access_key_variables

from .fixture_files import V1_DIRECTORY, read_json
from .validation_results import assert_validation_results

pytestmark = pytest.mark.fake_registry

REGISTRIES = read_json("state_dir/registries.json")
CASES = read_json("state_dir/cases.json")
CLUSTER = read_json("state_dir/cluster.json")


@pytest.fixture
def create_proxy_with_state(create_proxy) -> Callable[..., Proxy]:
    """Like `create_proxy`, with a copy of the stored `state_dir`."""

    def create_with_state(**sections: Any) -> Proxy:
        proxy = create_proxy(**sections)
        shutil.copytree(V1_DIRECTORY / "state_dir/v1", proxy.state_dir / "v1")
        return proxy

    return create_with_state


@pytest.fixture
def cloud(kafka, create_proxy_with_state, root_ca, tmp_path) -> Iterator[FakeCloud]:
    """Directs every request for Azure or AWS credentials to a fake."""
    with FakeCloud(create_proxy_with_state, root_ca, tmp_path / "home") as cloud:
        yield cloud
        cloud.assert_no_external_requests()


@pytest.mark.parametrize("case_name", CASES)
def test_stored_lookup_results_validate_records_as_before(
    request, create_proxy_with_state, create_named_topic, create_topic, case_name
):
    case = CASES[case_name]
    topic = create_named_topic(case["topic"]) if "topic" in case else create_topic()
    # With "allow", an entry that cannot be loaded shows as `unvalidated` instead of a timeout.
    registry = REGISTRIES[case["registry"]] | {"when_down": "allow"}
    proxy = create_proxy_with_state(
        registry=registry, policy=[{"topics": [topic], **case["policy"]}]
    )
    if registry["kind"] != "confluent":
        cloud = request.getfixturevalue("cloud")
        proxy.env = cloud.build_env(build_access_key_variables(cloud.iam.issue_key("environment")))
    proxy.start()

    assert_validation_results(proxy, topic, case["records"])


def test_stored_routes_open_each_broker_port_and_select_its_broker(create_proxy_with_state):
    proxy = create_proxy_with_state(kafka={"bootstrap": CLUSTER["bootstrap"]})
    proxy.start()

    for node_id, address in CLUSTER["brokers"].items():
        port = proxy.get_broker_port(int(node_id))
        assert is_port_listening(port)
        with wire.KafkaConnection(port) as connection:
            assert connection.send_request(wire.build_metadata_request(1)) == b""
        # The proxy logs the address that it failed to connect to for this client.
        proxy.wait_for_log(address, "client=", timeout=5)
