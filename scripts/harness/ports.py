"""Reserves blocks of consecutive loopback ports, without conflicts between concurrent runs."""

import random
import socket

from harness.install import SetupError

HOST = "127.0.0.1"
# Below the ephemeral range, so no outgoing connection takes a port while its server restarts.
_PORT_RANGE = range(20_000, 32_000)
_BLOCK_SIZE = 40


class PortBlock:
    """A block of free ports. A socket listening on its first port locks it against other runs."""

    def __init__(self) -> None:
        block_starts = _PORT_RANGE[::_BLOCK_SIZE]
        for block_start in random.SystemRandom().sample(block_starts, len(block_starts)):
            try:
                self._lock_socket = socket.create_server((HOST, block_start))
            except OSError:
                continue
            self._free_ports = list(range(block_start + 1, block_start + _BLOCK_SIZE))
            if all(map(is_port_free, self._free_ports)):
                return
            self._lock_socket.close()
        raise SetupError(f"no {_BLOCK_SIZE} consecutive ports are free in {_PORT_RANGE}")

    def allocate_ports(self, count: int = 1) -> int:
        """Allocates `count` consecutive ports and returns the first."""
        if count > len(self._free_ports):
            raise SetupError(
                f"cannot allocate {count} ports: {len(self._free_ports)} of the block's "
                f"{_BLOCK_SIZE - 1} are free"
            )
        first_port, self._free_ports = self._free_ports[0], self._free_ports[count:]
        return first_port

    def release(self) -> None:
        self._lock_socket.close()


def is_port_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def is_port_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
