"""Compressed data that decompresses to 1 GiB of zeros, built without allocating that much."""

import struct
import zlib

from support.wire import encode_varint

from .resource_usage import MIB

_GIB = 1 << 30


def build_gzip_bomb() -> bytes:
    """The stream has no trailer, which a reader that respects the size limit never reaches."""
    compressor = zlib.compressobj(9, wbits=31)
    first_block, repeated_block = (
        compressor.compress(bytes(MIB)) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in "12"
    )
    return first_block + repeated_block * (_GIB // MIB - 1)


def build_zstd_bomb() -> bytes:
    block_size = 128 << 10
    repeated_block, last_block = (
        (block_size << 3 | 0b010 | is_last).to_bytes(3, "little") + b"\0" for is_last in (0, 1)
    )
    return b"\x28\xb5\x2f\xfd\x00\x58" + repeated_block * (_GIB // block_size - 1) + last_block


def build_lz4_bomb() -> bytes:
    """Each 4 MiB block is one zero, a long match, and the five literals that must end a block."""
    full_length_bytes, last_length_byte = divmod(4 * MIB - 1 - 5 - 19, 255)
    block = (
        b"\x1f\0\x01\0"
        + b"\xff" * full_length_bytes
        + bytes([last_length_byte])
        + b"\x50"
        + bytes(5)
    )
    blocks = (struct.pack("<I", len(block)) + block) * (_GIB // (4 * MIB))
    return b"\x04\x22\x4d\x18\x60\x70\x73" + blocks + bytes(4)


def build_snappy_bomb() -> bytes:
    """Snappy's compression ratio is at most 22, so this only declares the size."""
    return encode_varint(_GIB) + b"\0\0" + b"\xfe\x01\0" * 1000
