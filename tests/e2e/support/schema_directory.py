"""Writes to a proxy's schema directory, and gives the URL at which the proxy serves it."""

from harness.proxy import Proxy


def add_schema_file(proxy: Proxy, relative_path: str, text: str) -> None:
    path = proxy.directory / "schemas" / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def get_served_registry_url(proxy: Proxy) -> str:
    return f"http://{proxy.config['registry']['serve']}"
