"""The HTTP server that every fake is built on."""

import json
import ssl
import threading
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from harness.ports import HOST
from harness.process import ManagedService
from support.pki import TlsIdentity


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> list[str]:
        return [unquote(segment) for segment in urlsplit(self.target).path.split("/") if segment]

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.body.decode()))

    @property
    def bearer_token(self) -> str:
        return self.headers.get("Authorization", "").removeprefix("Bearer ")


@dataclass(frozen=True)
class HttpResponse:
    """A `body` that is not a string is sent as JSON."""

    body: object = ""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class FakeServer(ManagedService):
    """Uses TLS if `identity` is set, and requires a client certificate if `client_ca` is set."""

    def __init__(self, identity: TlsIdentity | None = None, client_ca: str | None = None):
        self.requests: list[Request] = []
        self._request_lock = threading.Lock()
        self._server = _Server(self, _create_tls_context(identity, client_ca) if identity else None)
        self.address = f"{HOST}:{self._server.server_port}"
        self._scheme = "https" if identity else "http"

    @property
    def url(self) -> str:
        return f"{self._scheme}://{self.address}"

    @abstractmethod
    def build_response(self, request: Request) -> HttpResponse: ...

    def handle_request(self, request: Request) -> HttpResponse:
        with self._request_lock:
            self.requests.append(request)
            return self.build_response(request)

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    def __init__(self, fake: FakeServer, tls_context: ssl.SSLContext | None):
        super().__init__((HOST, 0), _RequestHandler)
        self.fake = fake
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)


class _RequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_fake_response(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.fake.handle_request(
            Request(self.command, self.path, self.headers, body)
        )
        data = (
            response.body if isinstance(response.body, str) else json.dumps(response.body)
        ).encode()
        self.send_response(response.status)
        default_headers = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        for name, value in {**default_headers, **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = do_DELETE = do_CONNECT = send_fake_response


def _create_tls_context(identity: TlsIdentity, client_ca: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(client_ca)
    return context
