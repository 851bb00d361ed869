"""Static checks of the Compose stack, which is not run."""

import json
import shutil
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from .tools import DEPLOY_DIRECTORY, RULE_FILES, load_yaml, run_schemagate_check, run_tool

COMPOSE_DIRECTORY = DEPLOY_DIRECTORY / "compose"


@pytest.fixture(scope="module")
def services() -> dict[str, dict]:
    """The services as `docker compose config` resolves them."""
    text = run_tool(
        "docker-compose", "--file", COMPOSE_DIRECTORY / "compose.yaml", "config", "--format=json"
    )
    return json.loads(text)["services"]


def get_mounts(service: dict) -> dict[str, Path]:
    return {volume["target"]: Path(volume["source"]) for volume in service.get("volumes", [])}


def get_published_container_ports(service: dict) -> set[int]:
    return {port["target"] for port in service.get("ports", [])}


def test_every_port_is_on_loopback_and_none_is_the_brokers(services):
    assert services.keys() == {"kafka", "registry", "gate", "prometheus", "grafana"}
    assert {
        port["host_ip"] for service in services.values() for port in service.get("ports", [])
    } == {"127.0.0.1"}
    assert get_published_container_ports(services["kafka"]) == set()


def test_every_referenced_file_exists(services):
    build = services["gate"]["build"]
    referenced_paths = [
        path for service in services.values() for path in get_mounts(service).values()
    ]
    referenced_paths.append(Path(build["context"], build["dockerfile"]))
    assert [path for path in referenced_paths if not path.exists()] == []


def test_the_proxy_config_is_valid_and_matches_the_other_services(services):
    path = get_mounts(services["gate"])["/etc/schemagate"] / "proxy.toml"
    assert run_schemagate_check(path)["policies"] == 2

    config, broker_env = tomllib.loads(path.read_text()), services["kafka"]["environment"]
    assert (
        broker_env["KAFKA_ADVERTISED_LISTENERS"] == f"PLAINTEXT://{config['kafka']['bootstrap'][0]}"
    )
    registry = urlsplit(config["registry"]["url"])
    assert registry.port in get_published_container_ports(services[registry.hostname])
    port, admin_port = (int(config[table]["bind"].split(":")[1]) for table in ("listen", "admin"))
    assert get_published_container_ports(services["gate"]) == {
        port,
        port + 1 + int(broker_env["KAFKA_NODE_ID"]),
        admin_port,
    }
    [job] = load_yaml((COMPOSE_DIRECTORY / "prometheus.yaml").read_text())[0]["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"gate:{admin_port}"]}]


def test_prometheus_finds_its_configuration_and_the_rules(services, tmp_path):
    for target, source in get_mounts(services["prometheus"]).items():
        copy_path = shutil.copytree if source.is_dir() else shutil.copy
        copy_path(source, tmp_path / Path(target).relative_to("/etc/prometheus"))
    promtool_output = run_tool("promtool", "check", "config", tmp_path / "prometheus.yml")
    assert f"{len(RULE_FILES)} rule files found" in promtool_output


def test_grafana_is_given_prometheus_and_the_dashboard(services):
    [source] = load_yaml((COMPOSE_DIRECTORY / "grafana/datasource.yaml").read_text())[0][
        "datasources"
    ]
    url = urlsplit(source["url"])
    assert url.port in get_published_container_ports(services[url.hostname])
    [provider] = load_yaml((COMPOSE_DIRECTORY / "grafana/dashboards.yaml").read_text())[0][
        "providers"
    ]
    home_dashboard = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    assert str(Path(home_dashboard).parent) == provider["options"]["path"]
    assert (
        get_mounts(services["grafana"])[home_dashboard]
        == DEPLOY_DIRECTORY / "monitoring/dashboard.json"
    )
