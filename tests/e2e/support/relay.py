"""Protocol-agnostic TCP relays that record traffic, balance load and simulate outages."""

import itertools
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal

from harness.ports import HOST, PortBlock
from harness.proxy import LISTEN_PORT_COUNT, Proxy

Direction = Literal["request", "response"]


@dataclass
class RecordedConnection:
    """The bytes that one connection carried in each direction."""

    target_port: int
    request_bytes: bytearray = field(default_factory=bytearray)
    response_bytes: bytearray = field(default_factory=bytearray)


class TcpRelay:
    """Relays connections round-robin to `target_ports`, skipping ports that do not accept."""

    def __init__(self, target_ports: list[int], port: int = 0, *, record_traffic: bool = True):
        self.target_ports = target_ports
        self.connections: list[RecordedConnection] = []
        self.dropped_connection_count = 0
        self.upload_rates: dict[bytes, int] = {}
        """Bytes per second for the requests of a connection, once they have contained the key."""
        self._record_traffic = record_traffic
        self._is_dropping = False
        self._sockets: set[socket.socket] = set()
        self._pending_cuts: dict[Direction, threading.Event] = {}
        self.port = port
        self._start_listening()

    @contextmanager
    def drop_connections(self) -> Iterator[None]:
        """Closes the open connections, and each new one as soon as it is accepted."""
        self._is_dropping = True
        _shut_down_sockets(*self._sockets)
        try:
            yield
        finally:
            self._is_dropping = False

    @contextmanager
    def stop_listening(self) -> Iterator[None]:
        """Stops listening, like a crashed server. `port` must be reserved in a `PortBlock`."""
        self.close()
        try:
            yield
        finally:
            self._start_listening()

    def cut_mid_frame(self, direction: Direction, timeout: float) -> bool:
        """Closes a connection after half of its next write in `direction`.

        Returns False if there was no such write within `timeout` seconds.
        """
        cut_event = self._pending_cuts[direction] = threading.Event()
        return cut_event.wait(timeout) or self._pending_cuts.pop(direction, None) is None

    def close(self) -> None:
        _shut_down_sockets(self._listener)
        self._accept_thread.join()
        self._listener.close()
        _shut_down_sockets(*self._sockets)

    def _start_listening(self) -> None:
        self._listener = socket.create_server((HOST, self.port))
        self.port = self._listener.getsockname()[1]
        self._accept_thread = threading.Thread(target=self._accept_connections, daemon=True)
        self._accept_thread.start()

    def _accept_connections(self) -> None:
        with suppress(OSError):
            for connection_number in itertools.count():
                client, _ = self._listener.accept()
                if self._is_dropping or not self._connect_to_target(client, connection_number):
                    self.dropped_connection_count += 1
                    client.close()

    def _connect_to_target(self, client: socket.socket, connection_number: int) -> bool:
        for attempt in range(len(self.target_ports)):
            target_port = self.target_ports[(connection_number + attempt) % len(self.target_ports)]
            try:
                server = socket.create_connection((HOST, target_port))
            except ConnectionError:
                continue
            connection = RecordedConnection(target_port)
            self.connections.append(connection)
            self._sockets |= {client, server}
            threading.Thread(
                target=self._relay_connection, args=(client, server, connection), daemon=True
            ).start()
            return True
        return False

    def _relay_connection(
        self, client: socket.socket, server: socket.socket, connection: RecordedConnection
    ) -> None:
        response_args = (server, client, "response", connection.response_bytes)
        response_thread = threading.Thread(
            target=self._copy_stream, args=response_args, daemon=True
        )
        with client, server:
            response_thread.start()
            self._copy_stream(client, server, "request", connection.request_bytes)
            response_thread.join()
            self._sockets -= {client, server}

    def _copy_stream(
        self,
        source: socket.socket,
        destination: socket.socket,
        direction: Direction,
        recording: bytearray,
    ) -> None:
        try:
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            bytes_per_s = None
            while data := source.recv(bytes_per_s // 20 if bytes_per_s else 1 << 16):
                if bytes_per_s:
                    time.sleep(len(data) / bytes_per_s)
                elif direction == "request":
                    rates = (rate for key, rate in self.upload_rates.items() if key in data)
                    bytes_per_s = next(rates, None)
                if cut_event := self._pending_cuts.pop(direction, None):
                    cut_event.set()
                    destination.sendall(data[: len(data) // 2])
                    raise ConnectionAbortedError
                if self._record_traffic:
                    recording += data
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)
        except OSError:
            _shut_down_sockets(source, destination)


class LoadBalancer:
    """A TCP load balancer in front of proxies, with one relay for each listen port."""

    def __init__(self, *, record_traffic: bool = True) -> None:
        self._ports = PortBlock()
        self.port = self._ports.allocate_ports(LISTEN_PORT_COUNT)
        self.bootstrap = f"{HOST}:{self.port}"
        self.relays = [
            TcpRelay([], self.port + port_offset, record_traffic=record_traffic)
            for port_offset in range(LISTEN_PORT_COUNT)
        ]

    def start_proxy(self, proxy: Proxy) -> Proxy:
        """Starts `proxy` as a backend that advertises this load balancer's address."""
        proxy.config["listen"]["advertise"] = self.bootstrap
        proxy.start()
        for port_offset, relay in enumerate(self.relays):
            relay.target_ports.append(proxy.port + port_offset)
        return proxy

    def get_broker_port(self, node_id: int) -> int:
        return self.port + 1 + node_id

    @property
    def connections(self) -> list[RecordedConnection]:
        return [connection for relay in self.relays for connection in relay.connections]

    def close(self) -> None:
        for relay in self.relays:
            relay.close()
        self._ports.release()


def _shut_down_sockets(*sockets: socket.socket) -> None:
    for open_socket in sockets:
        with suppress(OSError):
            open_socket.shutdown(socket.SHUT_RDWR)
