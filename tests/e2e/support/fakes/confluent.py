"""A fake of Confluent's Schema Registry, with fault injection.

It also reproduces the ways in which Karapace and Redpanda differ from Confluent.
"""

import hashlib
import json
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from harness import orders
from harness.ports import HOST, PortBlock
from support.pki import TlsIdentity
from support.relay import TcpRelay

from .server import FakeServer, HttpResponse, Request

_DEFAULT_CONTEXT = "."

ResponseOverride = Callable[[Request, HttpResponse], HttpResponse]
"""Maps a request and its correct response to the response that is sent instead."""


def _make_error_override(status: int, error_code: int) -> ResponseOverride:
    return lambda *_: HttpResponse({"error_code": error_code, "message": "no"}, status)


_RESPONSE_FAULTS: dict[str, ResponseOverride] = {
    "401": _make_error_override(401, 401),
    "403": _make_error_override(403, 40301),
    "429": _make_error_override(429, 429),
    "500": _make_error_override(500, 50001),
    # The error code for "schema not found" means that only with status 404.
    "503": _make_error_override(503, 40403),
    "json-404": _make_error_override(404, 404),
    "html-404": lambda *_: HttpResponse("<h1>Not Found</h1>", 404, {"Content-Type": "text/html"}),
    "html-200": lambda *_: HttpResponse("<h1>Sign in</h1>", 200, {"Content-Type": "text/html"}),
    "truncated-json": lambda _, response: HttpResponse(
        json.dumps(response.body)[:-1], response.status
    ),
}
REGISTRY_FAULTS = ("connection-refused", "reset", "hang", *_RESPONSE_FAULTS)


@dataclass
class SubjectVersion:
    subject: str
    """Qualified, unless it is in the default context."""
    number: int
    id: int
    document: dict
    deleted: bool = False

    @property
    def context(self) -> str:
        return _parse_context(self.subject)

    @property
    def guid(self) -> str:
        text = json.dumps(self.document, sort_keys=True)
        return str(uuid.UUID(bytes=hashlib.md5(text.encode()).digest()))


class FakeConfluentRegistry(FakeServer):
    """Tests configure the server by setting the attributes below."""

    def __init__(self, identity: TlsIdentity | None = None, client_ca: str | None = None):
        super().__init__(identity, client_ca)
        # Clients connect through a relay, which injects the faults below the HTTP layer.
        self._ports = PortBlock()
        self._relay = TcpRelay(
            [self._server.server_port], self._ports.allocate_ports(), record_traffic=False
        )
        self.address = f"{HOST}:{self._relay.port}"
        self._override: ResponseOverride | None = None
        self.product = "confluent"
        """Or "karapace" or "redpanda"."""
        self.versions: list[SubjectVersion] = []
        self.aliases: dict[str, str] = {}
        self.associations: dict[str, list[str]] = {}
        """The subject of each topic's values, in each cluster that has the topic."""
        self.max_list_length: int | None = None
        self.is_authorized: Callable[[Request], bool] = lambda _: True

    def add_version(self, subject: str, document: dict) -> SubjectVersion:
        """Each context has its own id sequence, in which equal schemas share an id."""
        document = {key: value for key, value in document.items() if value}
        if document.get("schemaType") == "AVRO":
            del document["schemaType"]
        context_versions = [
            version for version in self.versions if version.context == _parse_context(subject)
        ]
        subject_versions = [version for version in context_versions if version.subject == subject]
        for version in subject_versions:
            if version.document == document and not version.deleted:
                return version
        next_id = max((version.id for version in context_versions), default=0) + 1
        schema_id = next(
            (version.id for version in context_versions if version.document == document), next_id
        )
        self.versions.append(
            SubjectVersion(subject, len(subject_versions) + 1, schema_id, document)
        )
        return self.versions[-1]

    def register_schema(self, subject: str, schema: str, **document: object) -> int:
        return self.add_version(subject, {"schema": schema, **document}).id

    def register_new_version(self, topic: str) -> int:
        """Registers a new version of the Order schema, whose id no proxy has cached."""
        schema = json.loads(orders.SCHEMA) | {"doc": f"Revision {len(self.versions)}"}
        return self.register_schema(f"{topic}-value", json.dumps(schema))

    def reassign_id(self, schema_id: int, schema: str) -> None:
        """Assigns `schema_id` to `schema`, like a registry that was wiped and repopulated."""
        for version in self.versions:
            if version.id == schema_id:
                version.document = {"schema": schema}

    def inject_fault(self, fault: str) -> AbstractContextManager[None]:
        """Fails requests within the `with` block. `fault` is one of `REGISTRY_FAULTS`."""
        match fault:
            case "connection-refused":
                return self._relay.stop_listening()
            case "reset":
                return self._relay.drop_connections()
            case "hang":
                return self._delay_responses()
        return self.override_responses(_RESPONSE_FAULTS[fault])

    @contextmanager
    def override_responses(self, override: ResponseOverride) -> Iterator[None]:
        self._override = override
        try:
            yield
        finally:
            self._override = None

    def handle_request(self, request: Request) -> HttpResponse:
        response, override = super().handle_request(request), self._override
        return override(request, response) if override else response

    def close(self) -> None:
        self._relay.close()
        self._ports.release()
        super().close()

    def build_response(self, request: Request) -> HttpResponse:
        if not self.is_authorized(request):
            return _build_error(401, "Unauthorized")
        path, context_prefix = request.path, ""
        if path[:1] == ["contexts"] and len(path) > 2 and self._is_confluent:
            path, context_prefix = path[2:], f":{path[1]}:"

        def resolve_subject(subject: str) -> str:
            subject = subject if subject.startswith(":.") else context_prefix + subject
            subject = subject.removeprefix(":.:")
            return self.aliases.get(subject, subject)

        match request.method, path:
            # Serializers look up only what they have just registered, so one handler serves both.
            case "POST", ["subjects", subject, *_]:
                return self._build_version_document(
                    self.add_version(resolve_subject(subject), json.loads(request.body)), request
                )
            case "GET", ["subjects", subject, "versions", *number]:
                return self._respond_by_subject(resolve_subject(subject), number, request)
            case "GET", ["schemas", "ids", number, *path_suffix]:
                subject = resolve_subject(request.query.get("subject", ""))
                context = self._select_context(int(number), subject)
                versions = [
                    version
                    for version in self.versions
                    if (version.context, version.id) == (context, int(number))
                ]
                return self._respond_by_schema(versions, path_suffix, request)
            case "GET", ["schemas", "guids", guid, *path_suffix] if self._is_confluent:
                versions = [version for version in self.versions if version.guid == guid]
                return self._respond_by_schema(versions, path_suffix, request)
            case "GET", ["contexts"] if self._is_confluent:
                contexts = {version.context for version in self.versions}
                return HttpResponse(sorted(contexts | {_DEFAULT_CONTEXT}))
            case "GET", ["schemas", "types"]:
                return HttpResponse(["AVRO", "JSON", "PROTOBUF"])
            case "GET", ["associations", "resources", _, topic] if self._is_confluent:
                is_for_values = request.query.get("associationType", "value") == "value"
                subjects = self.associations.get(topic, []) if is_for_values else []
                return HttpResponse(
                    [{"subject": name, "associationType": "value"} for name in subjects]
                )
        return _build_error(404, "HTTP 404 Not Found")

    @property
    def _is_confluent(self) -> bool:
        return self.product == "confluent"

    @contextmanager
    def _delay_responses(self) -> Iterator[None]:
        resume_event = threading.Event()
        try:
            with self.override_responses(lambda _, response: resume_event.wait() and response):
                yield
        finally:
            resume_event.set()

    def _find_in_contexts(self, subject: str) -> list[SubjectVersion]:
        """The versions of `subject`, then those of an unqualified one in each other context."""
        is_searched = self._is_confluent and not subject.startswith(":.")
        versions = [
            version
            for version in self.versions
            if version.subject == subject
            or (is_searched and version.subject == f":{version.context}:{subject}")
        ]
        return sorted(versions, key=lambda version: version.context)

    def _select_context(self, schema_id: int, subject: str) -> str:
        versions = self._find_in_contexts(subject)
        contexts = (version.context for version in versions if version.id == schema_id)
        return next(contexts, _parse_context(subject))

    def _respond_by_subject(
        self, subject: str, version_segments: list[str], request: Request
    ) -> HttpResponse:
        versions = _filter_deleted(self._find_in_contexts(subject), request)
        if not version_segments:
            versions = [version for version in versions if version.subject == subject]
        if not versions:
            return _build_error(40401, f"Subject '{subject}' not found.")
        if not version_segments:
            return self._build_page([version.number for version in versions], request)
        versions = [
            version
            for version in versions
            if version_segments[0] in ("latest", "-1", str(version.number))
        ]
        versions = [version for version in versions if version.context == versions[0].context]
        return (
            self._build_version_document(versions[-1], request)
            if versions
            else _build_error(40402, "Version not found.")
        )

    def _respond_by_schema(
        self, versions: list[SubjectVersion], path_suffix: list[str], request: Request
    ) -> HttpResponse:
        if not versions and not (self.product == "karapace" and path_suffix == ["versions"]):
            return _build_error(40403, "Schema not found")
        match path_suffix:
            case []:
                subject = {"subject": versions[0].subject} if self._is_confluent else {}
                return HttpResponse(self._build_document(versions[0], request) | subject)
            case ["ids"]:
                context_ids = sorted({(version.context, version.id) for version in versions})
                return HttpResponse(
                    [{"context": context, "id": number} for context, number in context_ids]
                )
            case ["versions"]:
                if self.product == "redpanda":
                    versions = [version for version in versions if not version.deleted]
                latest_by_subject = {
                    version.subject: version.number
                    for version in _filter_deleted(versions, request)
                }
                return self._build_page(
                    [
                        {"subject": subject, "version": number}
                        for subject, number in latest_by_subject.items()
                    ],
                    request,
                )
        return _build_error(404, "HTTP 404 Not Found")

    def _build_version_document(self, version: SubjectVersion, request: Request) -> HttpResponse:
        identifiers = {"subject": version.subject, "version": version.number, "id": version.id}
        return HttpResponse(self._build_document(version, request) | identifiers)

    def _build_document(self, version: SubjectVersion, request: Request) -> dict:
        if not self._is_confluent:
            return {key: value for key, value in version.document.items() if key != "ruleSet"}
        accepts_guids = request.headers.get("Confluent-Accept-Unknown-Properties") == "true"
        return version.document | ({"guid": version.guid} if accepts_guids else {})

    def _build_page(self, items: list, request: Request) -> HttpResponse:
        offset = int(request.query.get("offset", 0)) if self._is_confluent else 0
        return HttpResponse(items[offset:][: self.max_list_length])


def _filter_deleted(versions: list[SubjectVersion], request: Request) -> list[SubjectVersion]:
    include_deleted = request.query.get("deleted", "").lower() == "true"
    return [version for version in versions if include_deleted or not version.deleted]


def _parse_context(subject: str) -> str:
    return subject.split(":")[1] if subject.startswith(":.") else _DEFAULT_CONTEXT


def _build_error(error_code: int, message: str) -> HttpResponse:
    return HttpResponse({"error_code": error_code, "message": message}, int(str(error_code)[:3]))
