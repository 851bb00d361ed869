"""What the Helm chart renders and rejects, and a proxy that runs on what it renders."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from harness import orders, web
from harness.client import SyncProducer
from harness.ports import HOST, PortBlock, is_port_listening
from harness.process import ChildProcess
from harness.proxy import LISTEN_PORT_COUNT, find_schemagate_binary

from .chart import (
    CHART_DIRECTORY,
    get_config_files,
    get_pod_template,
    render_chart,
    run_helm,
    write_volume,
)
from .chart_values import (
    DIRECTORY_VALUES,
    MINIMAL_VALUES,
    PROXY_CONFIG,
    SECURED_VALUES,
    VALUES_BY_RELEASE,
)
from .dashboard import DASHBOARD
from .tools import ToolError, load_rule_groups, run_schemagate_check, run_tool


@pytest.mark.parametrize("name", VALUES_BY_RELEASE)
def test_a_release_lints_and_its_configuration_is_valid(name, tmp_path):
    values = VALUES_BY_RELEASE[name]()
    assert "0 chart(s) failed" in run_helm("lint", "--strict", CHART_DIRECTORY, values=values)

    release = render_chart(values)
    write_volume(tmp_path, files := get_config_files(release))
    assert run_schemagate_check(tmp_path / "proxy.toml")["policies"] == 1
    [container] = get_pod_template(release)["spec"]["containers"]
    mount_paths = {mount["mountPath"] for mount in container["volumeMounts"]}
    assert set(re.findall(r"/run/secrets/[^/]+", files["proxy.toml"])) <= mount_paths


@pytest.mark.parametrize(
    ("values", "ports"),
    [
        (MINIMAL_VALUES, {19092, 19093, 19094, 19095}),
        (DIRECTORY_VALUES, {19092, 19094, 19100}),
        (SECURED_VALUES, {9093}),
    ],
)
def test_the_service_has_each_broker_and_not_the_admin_port(values, ports):
    service = render_chart(values)["Service/schemagate"]["spec"]
    assert sorted(service_port["port"] for service_port in service["ports"]) == sorted(ports)


def test_proxy_protocol_and_crl_reach_the_configuration():
    config = tomllib.loads(get_config_files(render_chart(SECURED_VALUES))["proxy.toml"])
    assert config["listen"]["proxy_protocol"] is True
    assert config["listen"]["tls"]["crl"] == "/run/secrets/proxy-tls/crl.pem"


def test_services_budget_and_monitor_have_matching_selectors():
    release = render_chart(SECURED_VALUES)
    pod_labels = get_pod_template(release)["metadata"]["labels"].items()
    services = {key: manifest for key, manifest in release.items() if manifest["kind"] == "Service"}
    assert all(service["spec"]["selector"].items() <= pod_labels for service in services.values())
    assert (
        release["PodDisruptionBudget/schemagate"]["spec"]["selector"]["matchLabels"].items()
        <= pod_labels
    )

    monitor = release["ServiceMonitor/schemagate"]["spec"]
    selector_labels = monitor["selector"]["matchLabels"].items()
    [scraped_service] = [
        service
        for service in services.values()
        if selector_labels <= service["metadata"]["labels"].items()
    ]
    assert [service_port["name"] for service_port in scraped_service["spec"]["ports"]] == [
        monitor["endpoints"][0]["port"]
    ]
    # Otherwise each upgrade would reset the autoscaler's replica count.
    assert "replicas" not in release["StatefulSet/schemagate"]["spec"]


def test_the_packaged_chart_carries_the_rules_and_the_dashboard(tmp_path):
    run_tool("helm", "package", CHART_DIRECTORY, "--destination", tmp_path)
    release = render_chart(SECURED_VALUES, next(tmp_path.glob("*.tgz")))
    groups = release["PrometheusRule/schemagate"]["spec"]["groups"]
    assert sorted(groups, key=lambda group: group["name"]) == sorted(
        load_rule_groups(), key=lambda group: group["name"]
    )
    [dashboard] = release["ConfigMap/schemagate-dashboard"]["data"].values()
    assert json.loads(dashboard) == DASHBOARD


def test_the_default_image_is_this_version():
    version = run_tool(find_schemagate_binary(), "--version").split()[-1]
    assert (
        get_pod_template(render_chart(MINIMAL_VALUES))["spec"]["containers"][0]["image"]
        == f"schemagate:{version}"
    )


@pytest.mark.parametrize(
    ("changed_values", "restarts_pods"),
    [
        ({"config": PROXY_CONFIG + 'mode = "audit"'}, False),
        ({"config": PROXY_CONFIG.replace("registry:8081", "other:8081")}, False),
        ({"listen": {"brokers": [0, 1, 2, 3]}}, False),
        ({"config": PROXY_CONFIG.replace("kafka:9092", "other:9092")}, True),
        ({"config": PROXY_CONFIG + '[limits]\nmemory = "1GiB"'}, True),
        ({"listen": {"brokers": [0], "advertise": "proxy.example.com"}}, True),
        ({"admin": {"status": "public"}}, True),
    ],
)
def test_pods_are_replaced_only_for_what_cannot_be_reloaded(changed_values, restarts_pods):
    assert (
        get_pod_template(render_chart(MINIMAL_VALUES | changed_values))
        != get_pod_template(render_chart(MINIMAL_VALUES))
    ) == restarts_pods


@pytest.mark.parametrize(
    ("changed_values", "expected_error"),
    [
        ({"image": {}}, "set image.repository"),
        ({"config": ""}, "set config"),
        ({"config": "[kafka"}, "config is not TOML"),
        ({"config": PROXY_CONFIG + "[listen]"}, "the chart sets listen"),
        ({"config": '[registry]\nauth = { token = "x" }'}, "registry.auth: token would be"),
        ({"config": '[registry.headers]\nAuthorization = "x"'}, "Authorization would be"),
        ({"config": '[kafka.client]\n"sasl.password" = "x"'}, "sasl.password would be"),
        ({"files": {"proxy.key": "-----BEGIN PRIVATE KEY-----"}}, "proxy.key holds a private key"),
        ({"listen": {}}, "set listen.brokers"),
        ({"listen": {"brokers": [50001]}}, "too large for broker 50001"),
        ({"listen": {"routing": "sni"}}, "sni routing needs"),
        ({"listen": {"brokers": [0], "tls": {"clientCa": "ca.pem"}}}, "needs listen.tls.secret"),
        ({"listen": {"brokers": [0], "tls": {"crl": "crl.pem"}}}, "needs listen.tls.clientCa"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_an_invalid_value_fails_the_release_and_names_its_fix(changed_values, expected_error):
    with pytest.raises(ToolError, match=expected_error):
        render_chart(MINIMAL_VALUES | changed_values)


def test_the_pod_serves_follows_its_config_map_and_drains(kafka, topic, root_ca, tmp_path):
    ports = PortBlock()
    port, admin_port = ports.allocate_ports(LISTEN_PORT_COUNT), ports.allocate_ports()
    listen = {"port": port, "advertise": HOST, "brokers": [1], "tls": {"secret": "tls"}}

    def localize_paths(text: str) -> str:
        """Moves the container's files under `tmp_path`, and its ports to loopback."""
        localized = re.sub(
            r"/etc/schemagate|/run/secrets", lambda match: f"{tmp_path}{match[0]}", text
        )
        return localized.replace("0.0.0.0", HOST)

    def apply_release(mode: str) -> dict:
        config = f'[kafka]\nbootstrap = "{kafka.bootstrap}"\n[[policy]]\ntopics = "{topic}"\n'
        values = {
            "config": f'{config}mode = "{mode}"',
            "files": {f"schemas/{topic}-value/1.avsc": orders.SCHEMA},
            "listen": listen,
            "admin": {"port": admin_port},
        }
        release = render_chart(MINIMAL_VALUES | values)
        files = {name: localize_paths(text) for name, text in get_config_files(release).items()}
        write_volume(Path(localize_paths("/etc/schemagate")), files)
        return release

    identity = root_ca.issue_certificate("CN=proxy")
    secret = {"tls.crt": Path(identity.cert).read_text(), "tls.key": Path(identity.key).read_text()}
    write_volume(Path(localize_paths("/run/secrets/tls")), secret)
    release = apply_release("audit")
    [container] = get_pod_template(release)["spec"]["containers"]
    probes = [
        container[f"{probe_type}Probe"]["httpGet"]
        for probe_type in ("startup", "readiness", "liveness")
    ]
    port_by_name = {
        container_port["name"]: container_port["containerPort"]
        for container_port in container["ports"]
    }
    urls = [f"http://{HOST}:{port_by_name[probe['port']]}{probe['path']}" for probe in probes]
    command = [find_schemagate_binary(), *map(localize_paths, container["args"])]

    with ChildProcess(
        command, tmp_path / "proxy.log", {"XDG_STATE_HOME": str(tmp_path)}
    ) as process:
        process.wait_until(
            lambda: all(web.fetch_http_status(url) == 200 for url in urls), "the probes"
        )
        tls = {"security.protocol": "ssl", "ssl.ca.location": root_ca.cert}
        producer = SyncProducer(f"{HOST}:{port}", tls)
        assert producer.send(topic, orders.encode_plain_json_order(0)) is None
        assert all(
            is_port_listening(service_port["port"])
            for service_port in release["Service/schemagate"]["spec"]["ports"]
        )
        # The image relies on this for its state volume.
        assert any((tmp_path / "schemagate").iterdir())

        assert get_pod_template(apply_release("enforce")) == get_pod_template(release)
        process.wait_until(lambda: "reloaded the configuration" in process.log, "the reload", 20)
        assert producer.send(topic, orders.encode_plain_json_order(1))

        process.terminate()
        assert (
            process.wait_for_exit(
                get_pod_template(release)["spec"]["terminationGracePeriodSeconds"]
            )
            == 0
        )
    assert kafka.read_values(topic) == [orders.encode_plain_json_order(0)]
    ports.release()
