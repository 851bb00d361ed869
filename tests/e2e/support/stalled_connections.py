"""Connections that send until they block, and never read."""

import selectors
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Self

from harness.ports import HOST
from support import wire

_BLOCKED_TIMEOUT_S = 0.5
# Small, so that a backlog accumulates in the proxy and not in the client's kernel buffers.
_SOCKET_BUFFER_BYTES = 64 << 10


class StalledConnections:
    """If `should_authenticate`, the constructor completes a request on each connection."""

    def __init__(self, port: int, connection_count: int, *, should_authenticate: bool = True):
        self._exit_stack = ExitStack()
        self._sockets = [
            self._exit_stack.enter_context(socket.socket()) for _ in range(connection_count)
        ]
        for connection in self._sockets:
            for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
                connection.setsockopt(socket.SOL_SOCKET, option, _SOCKET_BUFFER_BYTES)
            connection.connect((HOST, port))
            if should_authenticate:
                connection.sendall(wire.build_metadata_request(1).encode_frame())
                response_length = int.from_bytes(connection.recv(4, socket.MSG_WAITALL))
                assert connection.recv(response_length, socket.MSG_WAITALL), (
                    "the proxy closed the connection"
                )
            connection.setblocking(False)

    def send_until_blocked(self, streams: Iterable[bytes]) -> None:
        """Sends one of `streams` on each connection, until the proxy stops reading."""
        with selectors.DefaultSelector() as selector:
            unsent_bytes = dict(zip(self._sockets, map(memoryview, streams), strict=False))
            for connection in unsent_bytes:
                selector.register(connection, selectors.EVENT_WRITE)
            while selector.get_map() and (ready_events := selector.select(_BLOCKED_TIMEOUT_S)):
                for connection in (key.fileobj for key, _ in ready_events):
                    try:
                        sent_count = connection.send(unsent_bytes[connection])
                        unsent_bytes[connection] = unsent_bytes[connection][sent_count:]
                    except ConnectionError:
                        unsent_bytes[connection] = b""
                    if not unsent_bytes[connection]:
                        selector.unregister(connection)

    def send_one_byte(self) -> None:
        """Sends a zero byte on each connection that is not blocked."""
        for connection in self._sockets:
            with suppress(BlockingIOError):
                connection.send(b"\0")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_) -> None:
        self._exit_stack.close()
