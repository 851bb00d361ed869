"""Parses a Produce request, versions 3 to 13, into its record batches."""

import io
from dataclasses import dataclass

from harness.batch import RecordBatch

PRODUCE_API_KEY = 0
FIRST_FLEXIBLE_VERSION = 9
FIRST_TOPIC_ID_VERSION = 13


@dataclass(frozen=True)
class PartitionBatch:
    partition: int
    batch: RecordBatch


@dataclass(frozen=True)
class ProduceRequest:
    version: int
    acks: int
    batches: list[PartitionBatch]


def parse_produce_request(frame: bytes) -> ProduceRequest | None:
    """Parses `frame`, which includes its length prefix. Returns None for any other API."""
    stream = io.BytesIO(frame[4:])

    def read_int(size: int) -> int:
        return int.from_bytes(stream.read(size), "big", signed=True)

    def read_varint() -> int:
        byte = stream.read(1)[0]
        return byte if byte < 0x80 else (byte & 0x7F) | (read_varint() << 7)

    def read_length(non_flexible_size: int) -> int:
        return max(0, read_varint() - 1 if is_flexible else read_int(non_flexible_size))

    def skip_tagged_fields() -> None:
        for _ in range(read_varint() if is_flexible else 0):
            read_varint()
            stream.read(read_varint())

    if read_int(2) != PRODUCE_API_KEY:
        return None
    version = read_int(2)
    is_flexible = version >= FIRST_FLEXIBLE_VERSION
    read_int(4)  # correlation id
    stream.read(max(0, read_int(2)))  # client id
    skip_tagged_fields()
    stream.read(read_length(2))  # transactional id
    acks = read_int(2)
    read_int(4)  # timeout
    batches = []
    for _ in range(read_length(4)):
        stream.read(16 if version >= FIRST_TOPIC_ID_VERSION else read_length(2))
        for _ in range(read_length(4)):
            partition = read_int(4)
            batch = RecordBatch(stream.read(read_length(4)))
            batches.append(PartitionBatch(partition, batch))
            skip_tagged_fields()
        skip_tagged_fields()
    return ProduceRequest(version, acks, batches)
