"""Static checks of the container image, which is not built."""

import re
import tomllib

from harness import REPOSITORY_ROOT
from harness.proxy import find_schemagate_binary

from .chart import get_pod_template, render_chart
from .chart_values import MINIMAL_VALUES
from .tools import DEPLOY_DIRECTORY, run_tool

DOCKERFILE = (DEPLOY_DIRECTORY / "Dockerfile").read_text()
LAST_STAGE = DOCKERFILE.rpartition("\nFROM ")[2]
BASE_IMAGE_LIBRARIES = {"libc", "libm", "libgcc_s"}
PACKAGE_BY_LIBRARY = {"libssl": "libssl3", "libcrypto": "libssl3", "libz": "zlib1g"}


def test_the_image_installs_every_library_that_the_binary_links():
    dynamic_section = run_tool("readelf", "--dynamic", find_schemagate_binary())
    linked_libraries = set(re.findall(r"\[(lib\w+)\.so", dynamic_section)) - BASE_IMAGE_LIBRARIES
    assert linked_libraries == PACKAGE_BY_LIBRARY.keys()
    assert set(PACKAGE_BY_LIBRARY.values()) <= set(LAST_STAGE.split())


def test_the_image_builds_with_the_rust_version_of_the_crate():
    package = tomllib.loads((REPOSITORY_ROOT / "Cargo.toml").read_text())["package"]
    assert f"FROM rust:{package['rust-version']}-" in DOCKERFILE


def test_the_build_context_has_every_file_that_the_build_reads():
    lines = (REPOSITORY_ROOT / ".dockerignore").read_text().splitlines()
    context_paths = [REPOSITORY_ROOT / line[1:] for line in lines if line.startswith("!")]
    assert all(path.exists() for path in context_paths)

    required_paths = [
        REPOSITORY_ROOT / source_path
        for source_path in re.findall(r"^COPY (\w\S*)", DOCKERFILE, re.MULTILINE)
    ]
    required_paths += REPOSITORY_ROOT.glob("build.rs")
    for source in (REPOSITORY_ROOT / "src").rglob("*.rs"):
        included_names = re.findall(r'include_(?:str|bytes)!\("(.+?)"', source.read_text())
        required_paths += [(source.parent / name).resolve() for name in included_names]
    assert [
        path for path in required_paths if not any(map(path.is_relative_to, context_paths))
    ] == []


def test_the_chart_uses_the_user_and_state_directory_of_the_image():
    spec = get_pod_template(render_chart(MINIMAL_VALUES))["spec"]
    security_context = spec["securityContext"]
    assert (
        f"\nUSER {security_context['runAsUser']}:{security_context['runAsGroup']}\n" in LAST_STAGE
    )
    [state_mount] = [
        mount for mount in spec["containers"][0]["volumeMounts"] if mount["name"] == "state"
    ]
    assert (
        f"\nENV XDG_STATE_HOME={state_mount['mountPath'].removesuffix('/schemagate')}\n"
        in LAST_STAGE
    )
