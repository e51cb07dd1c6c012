"""The header. Hashes are handed on, and not checked."""

import io
from typing import NamedTuple

from tests.delta.reference.notation import Refused, require

MAGIC, CODECS, MEMORY = b"\xb7\x50", (1, 2), 12


class Header(NamedTuple):
    codec: int
    window: int
    result_size: int
    result_hash: bytes
    base_size: int
    base_hash: bytes | None
    options: bytes | None
    body: bytes


def _take(stream, size):
    data = stream.read(size)
    require(len(data) == size, "the patch is cut off")
    return data


def _varint(stream):
    value = 0
    for shift in range(0, 35, 7):
        (byte,) = _take(stream, 1)
        value |= (byte & 127) << shift
        if byte < 128:
            require(value < 2**32, "a varint is too large")
            return value
    raise Refused("a varint is too long")


def _size(value):
    require(1 <= value < 2**31, "a size is out of range")
    return value


def read_header(patch):
    stream = io.BytesIO(patch)
    require(_take(stream, 2) == MAGIC, "this is not a patch")
    codec, memory, flags = _take(stream, 3)
    require(codec in CODECS, f"the patch is in codec {codec}")
    require(memory <= MEMORY, f"the patch needs {256 * memory} bytes of memory")
    require(not flags & 4, "flag 2 is set")
    body_size, result_size = _size(_varint(stream)), _size(_varint(stream))
    result_hash = _take(stream, 32)
    base_size, base_hash, options = 0, None, None
    if flags & 1:
        folded = _varint(stream)
        growth = -(folded + 1) // 2 if folded % 2 else folded // 2
        base_size, base_hash = _size(result_size - growth), _take(stream, 32)
    if flags & 2:
        (size,) = _take(stream, 1)
        require(size <= 64, "the options are too long")
        options = _take(stream, size)
    body = _take(stream, body_size)
    require(not stream.read(1), "bytes follow the body")
    window = 2 ** (flags >> 3) if flags >> 3 else 0
    return Header(codec, window, result_size, result_hash, base_size, base_hash, options, body)
