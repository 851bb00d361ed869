"""A single-connection producer that never retries, so that no retry hides a bug in the proxy."""

import io
import select
from typing import NamedTuple

from clients.behaviour import INVALID_RECORD
from harness.proxy import Proxy
from support import wire

from .batches import build_batch


class ProduceResult(NamedTuple):
    error_code: int
    error_message: str


class RawProducer(wire.KafkaConnection):
    """Writes to partition 0 of `topic`, and appends to `acknowledged_values` on success."""

    def __init__(self, proxy: Proxy, topic: str, acknowledged_values: list[bytes]):
        super().__init__(proxy.port)
        self._topic = topic
        self._acknowledged_values = acknowledged_values
        self._pending_values: tuple[bytes, ...] = ()

    def assert_accepted(self, *values: bytes) -> None:
        assert self.produce_values(*values) == (0, "")

    def assert_rejected(self, value: bytes, expected_text: str) -> None:
        self.send_values(value)
        self.assert_rejection_received(expected_text)

    def assert_rejection_received(self, expected_text: str) -> None:
        error_code, error_message = self.receive_result()
        assert error_code == INVALID_RECORD
        assert expected_text in error_message

    def produce_values(self, *values: bytes) -> ProduceResult:
        self.send_values(*values)
        return self.receive_result()

    def send_values(self, *values: bytes) -> None:
        """Sends one batch without waiting."""
        self.send_batch(build_batch(values), values)

    def send_batch(self, batch: bytes, values: tuple[bytes, ...] = ()) -> None:
        self._pending_values = values
        self.send_bytes(wire.build_produce_request(self._topic, batch).encode_frame())

    @property
    def is_response_pending(self) -> bool:
        return not select.select([self._socket], [], [], 0)[0]

    def receive_result(self) -> ProduceResult:
        response = self.receive_response()
        assert response, "the proxy closed the connection"
        result = parse_first_partition_result(response)
        if result.error_code == 0:
            self._acknowledged_values += self._pending_values
        return result


def parse_first_partition_result(response_bytes: bytes) -> ProduceResult:
    """Parses Produce v12. The message is the first record error's, or else the partition's."""
    response = io.BytesIO(response_bytes)

    def read_varint() -> int:
        byte = response.read(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | read_varint() << 7

    def read_string() -> str:
        return response.read(max(0, read_varint() - 1)).decode()

    _header, _topics, _name, _partitions = (
        response.read(5),
        read_varint(),
        read_string(),
        read_varint(),
    )
    _index, error_code, _offsets = response.read(4), response.read(2), response.read(24)
    if read_varint() > 1:
        _record_index = response.read(4)
    return ProduceResult(int.from_bytes(error_code, signed=True), read_string())
