"""HTTP calls to services on loopback."""

import json
import urllib.error
import urllib.request
from typing import NamedTuple

# Ignore any HTTP proxy set in the environment, which could not reach this host's loopback.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class HttpResponse(NamedTuple):
    status: int
    text: str


def send_request(url: str, body: object = None) -> HttpResponse:
    """Sends a GET, or a POST of `body` as JSON. An HTTP error status is returned, not raised."""
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"} if data else {}
    try:
        response = _OPENER.open(urllib.request.Request(url, data, headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return HttpResponse(response.status, response.read().decode())


def fetch_http_status(url: str) -> int | None:
    """Returns the HTTP status of a GET, or None if the connection fails."""
    try:
        return send_request(url).status
    except OSError:
        return None
