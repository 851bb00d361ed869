"""A real API server, without nodes, validates the chart and the sidecar example."""

import json
import re
import secrets
import tomllib
from collections.abc import Callable, Iterator

import pytest

from harness import conda
from harness.ports import HOST, PortBlock
from harness.process import ChildProcess

from .chart import parse_manifests, render_chart, write_volume
from .chart_values import VALUES_BY_RELEASE
from .tools import DEPLOY_DIRECTORY, ToolError, run_schemagate_check, run_tool

SIDECAR_YAML = (DEPLOY_DIRECTORY / "sidecar/kafka.yaml").read_text()


@pytest.fixture(scope="module")
def submit_dry_run(tmp_path_factory, root_ca) -> Iterator[Callable[[list[dict]], str]]:
    """Returns a function that validates objects under the `restricted` Pod Security Standard."""
    directory, ports = tmp_path_factory.mktemp("kubernetes"), PortBlock()
    etcd_client_url, etcd_peer_url = (f"http://{HOST}:{ports.allocate_ports()}" for _ in range(2))
    port, token = ports.allocate_ports(), secrets.token_hex()
    identity = root_ca.issue_certificate("CN=kubernetes")
    (directory / "tokens.csv").write_text(f"{token},tester,1\n")
    etcd_command = [
        conda.find_program("etcd"),
        f"--data-dir={directory / 'etcd'}",
        f"--listen-client-urls={etcd_client_url}",
        f"--advertise-client-urls={etcd_client_url}",
        f"--listen-peer-urls={etcd_peer_url}",
        f"--initial-advertise-peer-urls={etcd_peer_url}",
        f"--initial-cluster=default={etcd_peer_url}",
        "--unsafe-no-fsync",
    ]
    api_server_command = [
        conda.find_program("kube-apiserver"),
        f"--etcd-servers={etcd_client_url}",
        f"--bind-address={HOST}",
        f"--advertise-address={HOST}",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={identity.cert}",
        f"--tls-private-key-file={identity.key}",
        f"--token-auth-file={directory / 'tokens.csv'}",
        f"--service-account-issuer=https://{HOST}",
        f"--service-account-key-file={identity.cert}",
        f"--service-account-signing-key-file={identity.key}",
        "--service-cluster-ip-range=192.0.2.0/24",
    ]

    def run_kubectl(*args: str, stdin: str = "") -> str:
        auth_flags = (f"--server=https://{HOST}:{port}", f"--token={token}")
        file_flags = (f"--certificate-authority={root_ca.cert}", f"--cache-dir={directory}")
        return run_tool("kubectl", *auth_flags, *file_flags, *args, stdin=stdin)

    def is_ready() -> bool:
        try:
            return run_kubectl("get", "--raw=/readyz") == "ok"
        except ToolError:
            return False

    def submit_dry_run(items: list[dict]) -> str:
        strict_flags = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
        objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        return run_kubectl("create", *strict_flags, "--filename=-", stdin=objects)

    with (
        ChildProcess(etcd_command, directory / "etcd.log"),
        ChildProcess(api_server_command, directory / "api.log") as api_server,
    ):
        api_server.wait_until(is_ready, "the API server")
        run_kubectl("label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted")
        yield submit_dry_run
    ports.release()


@pytest.mark.parametrize("name", VALUES_BY_RELEASE)
def test_a_release_is_admitted(submit_dry_run, name):
    # The Prometheus Operator's custom resource definitions are not installed.
    items = [
        manifest
        for manifest in render_chart(VALUES_BY_RELEASE[name]()).values()
        if "coreos" not in manifest["apiVersion"]
    ]
    assert submit_dry_run(items).count("created") == len(items)


def test_a_pod_that_could_run_as_root_is_rejected(submit_dry_run):
    insecure_values = VALUES_BY_RELEASE["minimal"]() | {
        "podSecurityContext": {"runAsNonRoot": False}
    }
    with pytest.raises(ToolError, match="restricted"):
        submit_dry_run([render_chart(insecure_values)["StatefulSet/schemagate"]])


def test_the_sidecar_example_is_admitted(submit_dry_run):
    items = list(parse_manifests(SIDECAR_YAML).values())
    assert submit_dry_run(items).count("created") == len(items)


def test_the_sidecar_binds_the_port_that_its_broker_advertises(tmp_path):
    example = parse_manifests(SIDECAR_YAML)
    write_volume(tmp_path, files := example["ConfigMap/schemagate"]["data"])
    assert run_schemagate_check(tmp_path / "proxy.toml")["policies"] == 1

    [broker] = example["StatefulSet/kafka"]["spec"]["template"]["spec"]["containers"]
    env = {variable["name"]: variable.get("value") for variable in broker["env"]}
    config = tomllib.loads(files["proxy.toml"])
    [upstream], port = config["kafka"]["bootstrap"], config["listen"]["bind"].split(":")[1]
    assert env["KAFKA_LISTENERS"].startswith(f"CLIENT://{upstream},")
    assert re.match(rf"CLIENT://[^,]+:{port},", env["KAFKA_ADVERTISED_LISTENERS"])
