"""Renders the Helm chart, and lays out its volumes as kubelet would."""

import itertools
import json
from pathlib import Path
from typing import Any

from .tools import DEPLOY_DIRECTORY, load_yaml, run_tool

CHART_DIRECTORY = DEPLOY_DIRECTORY / "helm/schemagate"
_volume_versions = itertools.count()

Manifests = dict[str, Any]
"""By `Kind/name`."""


def run_helm(*args: str | Path, values: dict[str, Any]) -> str:
    return run_tool("helm", *args, "--namespace=kafka", "--values=-", stdin=json.dumps(values))


def parse_manifests(text: str) -> Manifests:
    return {
        f"{manifest['kind']}/{manifest['metadata']['name']}": manifest
        for manifest in load_yaml(text)
    }


def render_chart(values: dict[str, Any], chart: Path = CHART_DIRECTORY) -> Manifests:
    return parse_manifests(run_helm("template", "schemagate", chart, values=values))


def get_pod_template(release: Manifests) -> dict[str, Any]:
    return release["StatefulSet/schemagate"]["spec"]["template"]


def get_config_files(release: Manifests) -> dict[str, str]:
    """Returns the files that the pod mounts from the ConfigMap, by path."""
    [config_map] = [
        volume["configMap"]
        for volume in get_pod_template(release)["spec"]["volumes"]
        if "configMap" in volume
    ]
    data = release[f"ConfigMap/{config_map['name']}"]["data"]
    return {item["path"]: data[item["key"]] for item in config_map["items"]}


def write_volume(volume: Path, files: dict[str, str]) -> None:
    """Writes `files` to a new directory, then atomically repoints the `..data` symlink at it."""
    version = f"..{next(_volume_versions)}"
    for name, text in files.items():
        (volume / version / name).parent.mkdir(parents=True, exist_ok=True)
        (volume / version / name).write_text(text)
    (volume / "..data_tmp").symlink_to(version)
    (volume / "..data_tmp").rename(volume / "..data")
    for entry in (volume / version).iterdir():
        if not (volume / entry.name).is_symlink():
            (volume / entry.name).symlink_to(f"..data/{entry.name}")
