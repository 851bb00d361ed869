"""Parses record batch headers. A batch has the same format on the wire and in a segment file."""

from dataclasses import dataclass

CODECS = ("none", "gzip", "snappy", "lz4", "zstd")


@dataclass(frozen=True)
class RecordBatch:
    raw: bytes

    @property
    def codec(self) -> str:
        return CODECS[self._read_int(21, 2) & 0b111]

    @property
    def is_control(self) -> bool:
        return bool(self._read_int(21, 2) & 0b10_0000)

    @property
    def producer_id(self) -> int:
        return self._read_int(43, 8)

    @property
    def base_sequence(self) -> int:
        """The first record's sequence number, or -1 unless the producer is idempotent."""
        return self._read_int(53, 4)

    @property
    def record_count(self) -> int:
        return self._read_int(57, 4)

    @property
    def client_written_bytes(self) -> bytes:
        """The batch without its base offset and leader epoch, which the broker assigns."""
        return self.raw[8:12] + self.raw[16:]

    def _read_int(self, offset: int, size: int) -> int:
        return int.from_bytes(self.raw[offset : offset + size], signed=True)


def split_batches(data: bytes) -> list[RecordBatch]:
    batches = []
    start = 0
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start + 8 : start + 12])
        batches.append(RecordBatch(data[start:end]))
        start = end
    return batches
