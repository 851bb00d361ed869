"""Headless Chromium, driven over the WebDriver protocol."""

import json
import os
from pathlib import Path
from typing import Any

from harness import web
from harness.install import find_tool
from harness.ports import HOST, PortBlock
from harness.process import ChildProcess, ManagedService

_CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
]


class Browser(ManagedService):
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._ports = PortBlock()
        self._driver: ChildProcess | None = None
        self._url = ""

    def start(self) -> None:
        port = self._ports.allocate_ports()
        self._url = f"http://{HOST}:{port}"
        command = [find_tool("chromedriver"), f"--port={port}"]
        self._driver = ChildProcess(command, self._directory / "chromedriver.log")
        self._driver.wait_until(
            lambda: web.fetch_http_status(f"{self._url}/status") == 200, "chromedriver"
        )
        flags = [*_CHROMIUM_FLAGS, f"--user-data-dir={self._directory / 'profile'}"]
        # Chromium does not start as root unless its sandbox is disabled.
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        capabilities = {
            "goog:chromeOptions": {"binary": find_tool("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        }
        session = self._send_command("session", capabilities={"alwaysMatch": capabilities})
        self._url += f"/session/{session['sessionId']}"

    def close(self) -> None:
        if self._driver is not None:
            # Unlike a signal, this also ends the browser.
            web.fetch_http_status(self._url.partition("/session")[0] + "/shutdown")
            self._driver.kill()
        self._ports.release()

    def open_url(self, url: str) -> None:
        self._send_command("url", url=url)

    def evaluate_script(self, expression: str, *arguments: object) -> Any:
        return self._send_command("execute/sync", script=f"return {expression}", args=arguments)

    def get_texts(self, selector: str) -> list[str]:
        """Returns the visible text of each element that matches `selector`."""
        script = "[...document.querySelectorAll(arguments[0])].map(node => node.innerText.trim())"
        return self.evaluate_script(script, selector)

    def click_element(self, selector: str) -> None:
        self._send_command(f"element/{self._find_element(selector)}/click")

    def type_text(self, selector: str, text: str) -> None:
        self._send_command(f"element/{self._find_element(selector)}/value", text=text)

    def emulate_device(self, width: int, color_scheme: str = "light", height: int = 900) -> None:
        device_metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": color_scheme}]}
        self._send_command(
            "goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=device_metrics
        )
        self._send_command("goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params=media)

    def read_console(self) -> list[str]:
        """Returns the console messages since the last call, including errors and CSP violations."""
        return [entry["message"] for entry in self._send_command("se/log", type="browser")]

    def _find_element(self, selector: str) -> str:
        [element_id] = self._send_command("element", using="css selector", value=selector).values()
        return element_id

    def _send_command(self, path: str, **body: object) -> Any:
        response = web.send_request(f"{self._url}/{path}", body)
        assert response.status == 200, response.text
        return json.loads(response.text)["value"]
