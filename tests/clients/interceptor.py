"""A plaintext loopback relay that records a client's Produce requests and can delay them.

Tests use it to assert a scenario's preconditions, such as that several requests were in flight or
that two partitions shared one request. It rewrites each broker address in a response to one of its
own listeners, so that the client never connects directly.
"""

import contextlib
import re
import socket
import threading
from collections.abc import Callable, Iterator

from harness.ports import HOST

from .produce_request import ProduceRequest, parse_produce_request

# In every version of every response, a broker's host is followed immediately by its 32-bit port.
ADVERTISED_PORT_PATTERN = re.compile(rb"(?<=127\.0\.0\.1\0\0)..", re.DOTALL)


class ProduceInterceptor:
    """Relays to the cluster at `bootstrap`, whose brokers must advertise 127.0.0.1."""

    def __init__(self, bootstrap: str):
        self.requests: list[ProduceRequest] = []
        self._state_changed = threading.Condition()
        self._backlogs: dict[socket.socket, list[bytes]] | None = None
        self._relay_ports: dict[int, int] = {}
        self._sockets: list[socket.socket] = []
        port = int(bootstrap.split(",")[0].rpartition(":")[2])
        self.bootstrap = f"{HOST}:{self._get_relay_port(port)}"

    def __enter__(self) -> ProduceInterceptor:
        return self

    def __exit__(self, *_) -> None:
        for open_socket in self._sockets:
            with contextlib.suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()

    @contextlib.contextmanager
    def hold_requests(self) -> Iterator[None]:
        """Buffers each connection's requests from its next Produce, and forwards them on exit."""
        with self._state_changed:
            self._backlogs = {}
        try:
            yield
        finally:
            with self._state_changed:
                backlogs, self._backlogs = self._backlogs, None
                for upstream, backlog in backlogs.items():
                    upstream.sendall(b"".join(backlog))

    def release_oldest(self) -> None:
        """Inside `hold_requests`, forwards the oldest buffered request of each connection."""
        with self._state_changed:
            for upstream, backlog in self._backlogs.items():
                upstream.sendall(backlog.pop(0))

    def wait_for_requests(self, count: int, timeout: float = 30) -> None:
        """Waits until the client has sent `count` Produce requests in total."""
        with self._state_changed:
            if not self._state_changed.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"expected {count} Produce requests, saw {self.requests}")

    def _get_relay_port(self, port: int) -> int:
        """Returns the local port that relays to `port`, and starts its listener on first use."""
        with self._state_changed:
            if port not in self._relay_ports:
                listener = socket.create_server((HOST, 0))
                self._sockets.append(listener)
                self._relay_ports[port] = listener.getsockname()[1]
                _spawn_thread(self._accept_connections, listener, port)
            return self._relay_ports[port]

    def _accept_connections(self, listener: socket.socket, port: int) -> None:
        while True:
            client, _ = listener.accept()
            try:
                upstream = socket.create_connection((HOST, port))
            except ConnectionRefusedError:
                client.close()
                continue
            for connection in (client, upstream):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets.append(connection)
            _spawn_thread(_relay_frames, client, upstream, self._forward_request)
            _spawn_thread(_relay_frames, upstream, client, self._forward_response)

    def _forward_request(self, frame: bytes, upstream: socket.socket) -> None:
        request = parse_produce_request(frame)
        with self._state_changed:
            # Record before forwarding: the client may get its response before this thread resumes.
            if request:
                self.requests.append(request)
                self._state_changed.notify_all()
            if self._backlogs is not None and (request or upstream in self._backlogs):
                self._backlogs.setdefault(upstream, []).append(frame)
            else:
                upstream.sendall(frame)

    def _forward_response(self, frame: bytes, client: socket.socket) -> None:
        def replace_port(match: re.Match) -> bytes:
            return self._get_relay_port(int.from_bytes(match[0], "big")).to_bytes(2, "big")

        client.sendall(ADVERTISED_PORT_PATTERN.sub(replace_port, frame))


def _relay_frames(source: socket.socket, sink: socket.socket, forward: Callable) -> None:
    try:
        with source.makefile("rb") as stream:
            while length_prefix := stream.read(4):
                forward(length_prefix + stream.read(int.from_bytes(length_prefix, "big")), sink)
    finally:
        sink.shutdown(socket.SHUT_WR)


def _spawn_thread(target: Callable, *args) -> None:
    def run_until_closed() -> None:
        with contextlib.suppress(OSError):
            target(*args)

    threading.Thread(target=run_until_closed, daemon=True).start()
