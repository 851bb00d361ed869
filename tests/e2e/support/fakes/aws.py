"""AWS's credential providers, and the verification of SigV4 signatures made with their keys."""

import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from .server import FakeServer, HttpResponse, Request

REGION = "eu-west-1"
CONTAINER_TOKEN = "proof-of-this-task"
WEB_IDENTITY_TOKEN = "signed-by-kubernetes"
_SESSION_TOKEN = "metadata-session"
_ROLE = "proxy"
_AUTHORIZATION_PATTERN = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+?, ?SignedHeaders=(\S+?), ?Signature=(\w+)"
)


@dataclass(frozen=True)
class AccessKey:
    source: str
    id: str
    secret: str
    token: str | None


class FakeIam(FakeServer):
    """Serves the instance metadata service, the container endpoint and STS."""

    def __init__(self):
        super().__init__()
        self._keys: dict[str, AccessKey] = {}

    def issue_key(self, source: str, is_temporary: bool = False) -> AccessKey:
        token = secrets.token_hex() if is_temporary else None
        key = AccessKey(source, secrets.token_hex(10).upper(), secrets.token_hex(20), token)
        self._keys[key.id] = key
        return key

    def find_signing_key(self, request: Request, url: str, service: str) -> AccessKey | None:
        """Returns the key that signed `request`, or None if botocore computes another signature."""
        authorization = _AUTHORIZATION_PATTERN.fullmatch(request.headers.get("Authorization", ""))
        key = authorization and self._keys.get(authorization[1])
        if not key or request.headers["X-Amz-Security-Token"] != key.token:
            return None
        signed_headers = {name: request.headers[name] for name in authorization[2].split(";")}
        aws_request = AWSRequest(request.method, url + request.target, signed_headers, request.body)
        aws_request.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials(key.id, key.secret), service, REGION)
        # Botocore trusts a signed hash header, whereas the service compares it with the body.
        request_without_hash = AWSRequest(request.method, url, data=request.body)
        if signed_headers.get("x-amz-content-sha256") not in (
            None,
            signer.payload(request_without_hash),
        ):
            return None
        string_to_sign = signer.string_to_sign(aws_request, signer.canonical_request(aws_request))
        return key if signer.signature(string_to_sign, aws_request) == authorization[3] else None

    def build_response(self, request: Request) -> HttpResponse:
        has_session_token = request.headers["X-aws-ec2-metadata-token"] == _SESSION_TOKEN
        match request.method, request.path:
            case "PUT", ["latest", "api", "token"]:
                return HttpResponse(_SESSION_TOKEN)
            case "GET", ["latest", "meta-data", "iam", "security-credentials", *role] if (
                has_session_token
            ):
                return HttpResponse(
                    self._issue_temporary_credentials("instance", "Token")
                    if role == [_ROLE]
                    else _ROLE
                )
            case "GET", ["container"] if request.headers["Authorization"] == CONTAINER_TOKEN:
                return HttpResponse(self._issue_temporary_credentials("container", "Token"))
            case "POST", ["sts"] if request.form.get("WebIdentityToken") == WEB_IDENTITY_TOKEN:
                fields = self._issue_temporary_credentials("web-identity", "SessionToken").items()
                xml = "".join(f"<{name}>{value}</{name}>" for name, value in fields)
                action = "AssumeRoleWithWebIdentity"
                for name in ("Credentials", f"{action}Result", f"{action}Response"):
                    xml = f"<{name}>{xml}</{name}>"
                return HttpResponse(xml, headers={"Content-Type": "text/xml"})
        return HttpResponse(status=401)

    def _issue_temporary_credentials(self, source: str, token_field: str) -> dict[str, str | None]:
        key = self.issue_key(source, is_temporary=True)
        return {
            "Code": "Success",
            "AccessKeyId": key.id,
            "SecretAccessKey": key.secret,
            token_field: key.token,
            "Expiration": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}",
        }
