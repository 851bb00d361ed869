"""Azure Event Hubs Schema Registry, API version 2022-10."""

import uuid
from dataclasses import dataclass

from support.pki import TlsIdentity

from .issuer import AZURE_RESOURCE, FakeTokenIssuer
from .server import FakeServer, HttpResponse, Request

_PAGE_SIZE = 2


@dataclass(frozen=True)
class SchemaVersion:
    id: str
    group: str
    name: str
    number: int
    content_type: str
    text: str

    @property
    def headers(self) -> dict[str, str]:
        return {
            "Schema-Id": self.id,
            "Schema-Group-Name": self.group,
            "Schema-Name": self.name,
            "Schema-Version": str(self.number),
        }


class FakeAzureRegistry(FakeServer):
    def __init__(self, identity: TlsIdentity, token_issuer: FakeTokenIssuer):
        super().__init__(identity)
        self.next_link_url: str | None = None
        """The base URL of `NextLink`, if it is not this server's."""
        self._token_issuer = token_issuer
        self._versions: list[SchemaVersion] = []

    def build_response(self, request: Request) -> HttpResponse:
        if not self._token_issuer.has_valid_token(request, AZURE_RESOURCE):
            return _build_error(401, "Unauthorized")
        if request.query.get("api-version") != "2022-10":
            return _build_error(400, "InvalidRequest")
        match request.method, request.path:
            case "GET", ["$schemaGroups", "$schemas", schema_id]:
                return _build_schema_response(
                    [version for version in self._versions if version.id == schema_id]
                )
            case "GET", ["$schemaGroups", group, "schemas", name, "versions", number]:
                return _build_schema_response(
                    [
                        version
                        for version in self._find_versions(group, name)
                        if version.number == int(number)
                    ]
                )
            case "GET", ["$schemaGroups", group, "schemas", name, "versions"]:
                return self._list_versions(self._find_versions(group, name), request)
            case "PUT", ["$schemaGroups", group, "schemas", name]:
                return self._register_schema(group, name, request)
        return _build_error(404, "ItemNotFound")

    def _find_versions(self, group: str, name: str) -> list[SchemaVersion]:
        return [
            version for version in self._versions if (version.group, version.name) == (group, name)
        ]

    def _register_schema(self, group: str, name: str, request: Request) -> HttpResponse:
        existing_versions, text = self._find_versions(group, name), request.body.decode()
        version = next(
            (candidate for candidate in existing_versions if candidate.text == text), None
        )
        if version is None:
            content_type = request.headers["Content-Type"].replace(" ", "")
            version = SchemaVersion(
                uuid.uuid4().hex, group, name, len(existing_versions) + 1, content_type, text
            )
            self._versions.append(version)
        return HttpResponse(status=204, headers=version.headers)

    def _list_versions(self, versions: list[SchemaVersion], request: Request) -> HttpResponse:
        if not versions:
            return _build_error(404, "ItemNotFound")
        start_index = int(request.query.get("$skip", 0))
        page: dict = {
            "Value": [
                version.number for version in versions[start_index : start_index + _PAGE_SIZE]
            ]
        }
        if start_index + _PAGE_SIZE < len(versions):
            path = "/".join(request.path)
            query = f"api-version=2022-10&$skip={start_index + _PAGE_SIZE}"
            page["NextLink"] = f"{self.next_link_url or self.url}/{path}?{query}"
        return HttpResponse(page)


def _build_schema_response(versions: list[SchemaVersion]) -> HttpResponse:
    if not versions:
        return _build_error(404, "ItemNotFound")
    return HttpResponse(
        versions[0].text, headers=versions[0].headers | {"Content-Type": versions[0].content_type}
    )


def _build_error(status: int, code: str) -> HttpResponse:
    return HttpResponse(
        {"error": {"code": code, "message": code}}, status, {"x-ms-error-code": code}
    )
