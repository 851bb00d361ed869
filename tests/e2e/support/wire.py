"""Encodes Kafka requests directly, for API versions and destinations that no client can select."""

import socket
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from clients.produce_request import parse_produce_request
from harness.batch import RecordBatch
from harness.ports import HOST

PRODUCE_API_KEY = 0
SASL_HANDSHAKE_API_KEY = 17
SASL_AUTHENTICATE_API_KEY = 36
_NO_TAGS = _NULL = b"\0"


class Request(NamedTuple):
    api_key: int
    version: int
    body: bytes
    flexible: bool = True

    def encode_frame(self) -> bytes:
        header = struct.pack(">hhi", self.api_key, self.version, 1) + _encode_string("wire")
        payload = header + (_NO_TAGS if self.flexible else b"") + self.body
        return len(payload).to_bytes(4) + payload


class KafkaConnection:
    def __init__(self, port: int):
        self._socket = socket.create_connection((HOST, port), timeout=30)
        self._stream = self._socket.makefile("rb")

    def send_request(self, request: Request) -> bytes:
        """Returns the response, or empty bytes if the peer closes the connection."""
        self.send_bytes(request.encode_frame())
        return self.receive_response()

    def send_bytes(self, data: bytes) -> None:
        """Ignores a closed connection, which `receive_response` reports."""
        with suppress(ConnectionError):
            self._socket.sendall(data)

    def receive_response(self) -> bytes:
        try:
            return self._stream.read(int.from_bytes(self._stream.read(4)))
        except ConnectionError:
            return b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_) -> None:
        self._stream.close()
        self._socket.close()


def encode_endpoint(port: int) -> bytes:
    """Returns a loopback broker's host and port, as every response version encodes them."""
    return HOST.encode() + port.to_bytes(4)


def split_frames(stream: bytes) -> Iterator[bytes]:
    """Yields the complete frames at the start of `stream`, each with its length prefix."""
    start = 0
    while (end := start + 4 + int.from_bytes(stream[start : start + 4])) <= len(stream):
        yield bytes(stream[start:end])
        start = end


def find_requests(stream: bytes, api_key: int) -> list[bytes]:
    return [frame for frame in split_frames(stream) if frame[4:6] == api_key.to_bytes(2)]


def find_handshake_versions(stream: bytes) -> list[int]:
    """Returns the version of each SaslHandshake request in the bytes of one connection."""
    return [int.from_bytes(frame[6:8]) for frame in find_requests(stream, SASL_HANDSHAKE_API_KEY)]


def find_produced_batches(stream: bytes) -> Iterator[RecordBatch]:
    """Yields the batch of each Produce request in `stream`; each must have one partition."""
    for frame in split_frames(stream):
        if request := parse_produce_request(frame):
            assert len(request.batches) == 1
            yield request.batches[0].batch


def build_metadata_request(version: int) -> Request:
    """Requests the brokers and no topics. `version` is 1 to 3, or 11 or higher."""
    if version <= 3:
        return Request(3, version, bytes(4), flexible=False)
    return Request(3, version, _encode_compact_array() + bytes(2) + _NO_TAGS)


def build_find_coordinator_request(version: int, group: str) -> Request:
    """`version` is 1, 2, or 4 or higher; from version 4 the request holds a list of groups."""
    if version <= 2:
        return Request(10, version, _encode_string(group) + b"\0", flexible=False)
    return Request(
        10, version, b"\0" + _encode_compact_array(_encode_compact_bytes(group.encode())) + _NO_TAGS
    )


def build_describe_cluster_request() -> Request:
    return Request(60, 0, b"\0" + _NO_TAGS)


def build_produce_request(topic: str, batch: bytes) -> Request:
    return build_multi_topic_produce_request({topic: [batch]})


def build_multi_topic_produce_request(
    batches_by_topic: Mapping[str, Sequence[bytes]], acks: int = -1
) -> Request:
    """The batch at index n of a topic's list goes to its partition n."""

    def encode_partitions(topic_batches: Sequence[bytes]) -> bytes:
        return _encode_compact_array(
            *(
                index.to_bytes(4) + _encode_compact_bytes(batch) + _NO_TAGS
                for index, batch in enumerate(topic_batches)
            )
        )

    topics = (
        _encode_compact_bytes(name.encode()) + encode_partitions(topic_batches) + _NO_TAGS
        for name, topic_batches in batches_by_topic.items()
    )
    settings = _NULL + struct.pack(">hi", acks, 10_000)
    return Request(PRODUCE_API_KEY, 12, settings + _encode_compact_array(*topics) + _NO_TAGS)


def build_fetch_v4_request(topic: str, max_bytes: int) -> Request:
    limits = struct.pack(">iiiib", -1, 0, 0, max_bytes, 0)
    partitions = struct.pack(">iiqi", 1, 0, 0, max_bytes)
    return Request(
        1, 4, limits + (1).to_bytes(4) + _encode_string(topic) + partitions, flexible=False
    )


def build_fetch_v16_request(topic_id: bytes) -> Request:
    """Version 16 is the first whose response has the address of a partition's new leader."""
    limits = struct.pack(">iiibii", 0, 0, 1 << 20, 0, 0, -1)
    partition = struct.pack(">iiqiqi", 0, -1, 0, -1, -1, 1 << 20) + _NO_TAGS
    topics = _encode_compact_array(topic_id + _encode_compact_array(partition) + _NO_TAGS)
    return Request(
        1, 16, limits + topics + _encode_compact_array() + _encode_compact_bytes(b"") + _NO_TAGS
    )


def build_share_fetch_request(group: str, topic_id: bytes, partition_count: int = 1) -> Request:
    """Opens a share session."""
    session = (
        _encode_compact_bytes(group.encode())
        + _encode_compact_bytes(b"AAAAAAAAAAAAAAAAAAAAAg")
        + bytes(4)
    )
    limits = struct.pack(">iiiii", 0, 0, 1 << 20, 10, 10)
    partitions = (
        index.to_bytes(4) + _encode_compact_array() + _NO_TAGS for index in range(partition_count)
    )
    topics = _encode_compact_array(topic_id + _encode_compact_array(*partitions) + _NO_TAGS)
    return Request(78, 1, session + limits + topics + _encode_compact_array() + _NO_TAGS)


def build_produce_quota_request(client_ids: Sequence[str], bytes_per_s: int) -> Request:
    """An AlterClientQuotas request that gives each of `client_ids` its own quota."""
    entity_prefix = (1).to_bytes(4) + _encode_string("client-id")
    operations = (
        (1).to_bytes(4) + _encode_string("producer_byte_rate") + struct.pack(">d?", bytes_per_s, 0)
    )
    entries = b"".join(entity_prefix + _encode_string(name) + operations for name in client_ids)
    return Request(49, 0, len(client_ids).to_bytes(4) + entries + b"\0", flexible=False)


def _encode_string(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def _encode_compact_bytes(data: bytes) -> bytes:
    return encode_varint(len(data) + 1) + data


def _encode_compact_array(*items: bytes) -> bytes:
    return encode_varint(len(items) + 1) + b"".join(items)


def encode_varint(value: int) -> bytes:
    return (
        bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)
    )
