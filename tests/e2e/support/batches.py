"""Builds record batches, including ones whose counts and lengths are wrong."""

import gzip
import struct
from collections.abc import Sequence

from harness.batch import CODECS
from support.wire import encode_varint


def encode_zigzag(number: int) -> bytes:
    """Encodes the signed varint that both Kafka records and Avro use."""
    return encode_varint(number << 1 ^ number >> 63)


def add_length_prefix(data: bytes) -> bytes:
    return encode_zigzag(len(data)) + data


def encode_record(value: bytes, offset_delta: int = 0) -> bytes:
    return encode_raw_record(add_length_prefix(value) + encode_zigzag(0), offset_delta)


def encode_raw_record(value_and_headers: bytes, offset_delta: int = 0) -> bytes:
    return add_length_prefix(
        b"\0"
        + encode_zigzag(0)
        + encode_zigzag(offset_delta)
        + encode_zigzag(-1)
        + value_and_headers
    )


def build_batch(values: Sequence[bytes]) -> bytes:
    """Compresses a large batch, to shorten the slow CRC below and to fit the broker's limit."""
    records = b"".join(
        encode_record(value, offset_delta) for offset_delta, value in enumerate(values)
    )
    if len(records) < 4096:
        return build_raw_batch(records, len(values))
    return build_raw_batch(gzip.compress(records), len(values), "gzip")


def build_raw_batch(records: bytes, record_count: int = 1, codec: str = "none") -> bytes:
    no_timestamps, no_producer = (-1, -1), (-1, -1, -1)
    fields = (CODECS.index(codec), record_count - 1, *no_timestamps, *no_producer, record_count)
    checksummed_bytes = struct.pack(">hiqqqhii", *fields) + records
    crc = _compute_crc32c(checksummed_bytes)
    return struct.pack(">qiibI", 0, 9 + len(checksummed_bytes), -1, 2, crc) + checksummed_bytes


def build_padded_batch(size: int) -> bytes:
    """Returns a batch of `size` bytes in which only the length and the header fields are valid."""
    return (bytes(8) + (size - 12).to_bytes(4) + build_batch([b""])[12:]).ljust(size, b"\0")


def _compute_crc32c(data: bytes) -> int:
    crc = 0xFFFF_FFFF
    for byte in data:
        crc = _CRC_TABLE[crc & 0xFF ^ byte] ^ crc >> 8
    return crc ^ 0xFFFF_FFFF


def _compute_crc_table_entry(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ 0x82F6_3B78 * (crc & 1)
    return crc


_CRC_TABLE = [_compute_crc_table_entry(byte) for byte in range(256)]
