"""AWS Glue Schema Registry, which accepts only requests with a valid signature."""

import json
import uuid

from .aws import REGION, FakeIam
from .server import FakeServer, HttpResponse, Request

DEFAULT_REGISTRY = "default-registry"
_PAGE_SIZE = 2
_CONTENT_TYPE = {"Content-Type": "application/x-amz-json-1.1"}


class FakeGlueRegistry(FakeServer):
    def __init__(self, iam: FakeIam):
        super().__init__()
        self._iam = iam
        self._versions: list[dict] = []
        self.signing_key_sources: set[str] = set()
        """The sources of the keys that have signed a request."""

    def add_version(
        self, name: str, data_format: str, text: str, registry: str = DEFAULT_REGISTRY
    ) -> dict:
        """Returns the version as GetSchemaVersion does; changes to it take effect."""
        schema_id = {"RegistryName": registry, "SchemaName": name}
        version = {
            "SchemaVersionId": str(uuid.uuid4()),
            "SchemaArn": _build_arn(schema_id),
            "VersionNumber": len(self._find_versions(schema_id)) + 1,
            "DataFormat": data_format,
            "SchemaDefinition": text,
            "Status": "AVAILABLE",
        }
        self._versions.append(version)
        return version

    def build_response(self, request: Request) -> HttpResponse:
        key = self._iam.find_signing_key(request, self.url, "glue")
        if key is None:
            return _build_error("InvalidSignatureException")
        self.signing_key_sources.add(key.source)
        response_body = self._run_operation(
            request.headers["X-Amz-Target"], json.loads(request.body)
        )
        if response_body is None:
            # The Java serializer creates a schema only after this exact message.
            return _build_error("EntityNotFoundException", "Schema is not found.")
        return HttpResponse(response_body, headers=_CONTENT_TYPE)

    def _run_operation(self, target: str, body: dict) -> dict | None:
        versions = self._find_versions(body["SchemaId"]) if "SchemaId" in body else self._versions

        def find_first_match(name: str, expected_fields: dict) -> dict | None:
            return next(
                (version for version in versions if version[name] == expected_fields[name]), None
            )

        match target.removeprefix("AWSGlue."), body:
            case "GetSchemaVersion", {"SchemaVersionNumber": number}:
                return find_first_match("VersionNumber", number)
            case "GetSchemaVersion", _:
                return find_first_match("SchemaVersionId", body)
            case "GetSchemaByDefinition", _:
                return find_first_match("SchemaDefinition", body)
            case "ListSchemaVersions", _ if versions:
                start_index = int(body.get("NextToken", 0))
                pagination = (
                    {"NextToken": str(start_index + _PAGE_SIZE)}
                    if start_index + _PAGE_SIZE < len(versions)
                    else {}
                )
                return {"Schemas": versions[start_index : start_index + _PAGE_SIZE], **pagination}
            case "CreateSchema", {"RegistryId": {"RegistryName": registry}, "SchemaName": name}:
                return self.add_version(
                    name, body["DataFormat"], body["SchemaDefinition"], registry
                )
            case "PutSchemaVersionMetadata", _:
                return {}
        return None

    def _find_versions(self, schema_id: dict) -> list[dict]:
        return [
            version for version in self._versions if version["SchemaArn"] == _build_arn(schema_id)
        ]


def _build_arn(schema_id: dict) -> str:
    path = f"{schema_id['RegistryName']}/{schema_id['SchemaName']}"
    return f"arn:aws:glue:{REGION}:123456789012:schema/{path}"


def _build_error(error_type: str, message: str = "") -> HttpResponse:
    return HttpResponse({"__type": error_type, "Message": message}, 400, _CONTENT_TYPE)
