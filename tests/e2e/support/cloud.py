"""Fakes of Azure and AWS on loopback. Tests start a proxy for either only through this module.

Cloud libraries look for credentials at well-known addresses unless an environment variable
overrides them. Here every such variable points at a fake, and HTTP_PROXY and HTTPS_PROXY point at a
server that rejects every request.
"""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.ports import HOST
from harness.proxy import Proxy
from support.pki import CertificateAuthority

from .fakes.aws import REGION, AccessKey, FakeIam
from .fakes.azure import FakeAzureRegistry
from .fakes.glue import FakeGlueRegistry
from .fakes.issuer import FakeTokenIssuer
from .fakes.server import FakeServer, HttpResponse, Request

_CLOUD_VARIABLE_PATTERN = re.compile(
    r"(AWS|AZURE|ECS|IDENTITY|IMDS|MSI)_.*|.*_PROXY", re.IGNORECASE
)


class FakeCloud(ExitStack):
    def __init__(
        self, create_proxy: Callable[..., Proxy], root_ca: CertificateAuthority, home: Path
    ):
        super().__init__()
        self._create_proxy = create_proxy
        self.ca_file = root_ca.cert
        self.home = home
        home.mkdir()
        self._request_blocker = self.enter_context(_RequestBlocker())
        self.token_issuer = self.enter_context(FakeTokenIssuer())
        self.azure = self.enter_context(
            FakeAzureRegistry(root_ca.issue_certificate("CN=azure"), self.token_issuer)
        )
        self.iam = self.enter_context(FakeIam())
        self.glue = self.enter_context(FakeGlueRegistry(self.iam))
        # Child processes inherit this environment, and Azure's library runs in this process.
        patch = self.enter_context(pytest.MonkeyPatch.context())
        for name in filter(_CLOUD_VARIABLE_PATTERN.fullmatch, list(os.environ)):
            patch.delenv(name)
        for name, value in self._build_endpoint_variables().items():
            patch.setenv(name, value)

    def build_env(self, extra_variables: Mapping[str, str]) -> dict[str, str]:
        """Returns the environment for a child process.

        The test process keeps its own HOME, which holds the development cache.
        """
        return {"HOME": str(self.home), **extra_variables}

    def start_azure_proxy(
        self, policy: list[dict], env: Mapping[str, str], **registry_settings
    ) -> Proxy:
        registry_settings |= {"kind": "azure", "url": self.azure.url, "tls": {"ca": self.ca_file}}
        return self._start_proxy(registry_settings, policy, env)

    def start_glue_proxy(self, policy: list[dict], env: Mapping[str, str]) -> Proxy:
        return self._start_proxy(
            {"kind": "glue", "region": REGION, "url": self.glue.url}, policy, env
        )

    def assert_no_external_requests(self) -> None:
        assert [request.target for request in self._request_blocker.requests] == []

    def _start_proxy(
        self, registry_settings: dict, policy: list[dict], env: Mapping[str, str]
    ) -> Proxy:
        proxy = self._create_proxy(registry=registry_settings, policy=policy)
        proxy.env = self.build_env(env)
        proxy.start()
        return proxy

    def _build_endpoint_variables(self) -> dict[str, str]:
        return {
            "AZURE_AUTHORITY_HOST": self.token_issuer.url,
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.token_issuer.url,
            "IDENTITY_ENDPOINT": f"{self.token_issuer.url}/msi/token",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.iam.url,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.iam.url}/container",
            "AWS_ENDPOINT_URL_STS": f"{self.iam.url}/sts",
            "AWS_ENDPOINT_URL": self._request_blocker.url,
            "HTTP_PROXY": self._request_blocker.url,
            "HTTPS_PROXY": self._request_blocker.url,
            "NO_PROXY": HOST,
        }


def build_access_key_variables(key: AccessKey) -> dict[str, str]:
    return {"AWS_ACCESS_KEY_ID": key.id, "AWS_SECRET_ACCESS_KEY": key.secret}


class _RequestBlocker(FakeServer):
    def build_response(self, request: Request) -> HttpResponse:
        return HttpResponse(status=403)
