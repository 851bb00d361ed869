"""Issues bearer tokens: as an OAuth server, as Entra, and as Azure's two identity endpoints."""

import secrets
import time
from base64 import b64encode
from dataclasses import dataclass

from .server import FakeServer, HttpResponse, Request

TENANT = "example-tenant"
CLIENT_ID = "schemagate"
CLIENT_SECRET = "s3cret~with+signs"
IDENTITY_HEADER = "proof-of-this-app"
FEDERATED_TOKEN = "signed-by-kubernetes"
AZURE_RESOURCE = "https://eventhubs.azure.net"
_JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"


@dataclass
class IssuedToken:
    value: str
    auth_method: str
    audience: str
    expires_at: float


class FakeTokenIssuer(FakeServer):
    def __init__(self):
        super().__init__()
        self.token_lifetime_s = 3600
        self.tokens: list[IssuedToken] = []

    def issue_token(self, auth_method: str, audience: str) -> str:
        token = IssuedToken(
            secrets.token_hex(), auth_method, audience, time.monotonic() + self.token_lifetime_s
        )
        self.tokens.append(token)
        return token.value

    def has_valid_token(self, request: Request, audience: str) -> bool:
        unexpired_tokens = (token for token in self.tokens if token.expires_at > time.monotonic())
        return any(
            (token.value, token.audience) == (request.bearer_token, audience)
            for token in unexpired_tokens
        )

    def build_response(self, request: Request) -> HttpResponse:
        auth_method = _authenticate_request(request)
        if auth_method is None:
            return HttpResponse({"error": "invalid_client"}, 401)
        audience = request.query.get("resource") or request.form.get("scope", "")
        expiry_fields = {
            "instance": {"expires_in": str(self.token_lifetime_s)},
            "app-service": {"expires_on": str(int(time.time()) + self.token_lifetime_s)},
        }.get(auth_method, {"expires_in": self.token_lifetime_s})
        token = self.issue_token(auth_method, audience.removesuffix("/.default"))
        return HttpResponse({"access_token": token, "token_type": "Bearer", **expiry_fields})


def _authenticate_request(request: Request) -> str | None:
    """Returns the method by which the caller authenticated, or None if it did not."""
    form, headers = request.form, request.headers
    is_credentials_grant = (
        request.method == "POST" and form.get("grant_type") == "client_credentials"
    )
    api_version = request.query.get("api-version")
    match request.path:
        case ["token"] if is_credentials_grant:
            credentials = b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
            return "basic" if headers["Authorization"] == f"Basic {credentials}" else None
        case [tenant, "oauth2", "v2.0", "token"] if is_credentials_grant and tenant == TENANT:
            if form.get("client_id") != CLIENT_ID:
                return None
            assertion = form.get("client_assertion_type"), form.get("client_assertion")
            if assertion == (_JWT_BEARER, FEDERATED_TOKEN):
                return "workload"
            return "secret" if form.get("client_secret") == CLIENT_SECRET else None
        case ["metadata", "identity", "oauth2", "token"] if api_version == "2018-02-01":
            return "instance" if headers["Metadata"] == "true" else None
        case ["msi", "token"] if api_version == "2019-08-01":
            return "app-service" if headers["X-IDENTITY-HEADER"] == IDENTITY_HEADER else None
    return None
