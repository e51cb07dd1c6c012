"""The zip archive of labels that TensorFlow Lite's metadata writer appends to a model."""

import struct
from typing import NamedTuple

from blobtool.model.flatbuffer import Bytes

LOCAL_HEADER = b"PK\x03\x04"
END_RECORD = b"PK\x05\x06"
_END = struct.Struct("<4s6xHIIH")
_ENTRY = struct.Struct("<4s24xHHH8xI")
_LONGEST_END = _END.size + 0xFFFF


class Archive(NamedTuple):
    start: int
    is_absolute: bool
    """Whether its offsets count from the first byte of the file that it was found in."""
    offsets: tuple[int, ...]
    """Where its offsets are stored, counted like `start`."""


def find_archive(data: Bytes) -> Archive | None:
    """The archive that ends exactly where `data` does."""
    window = max(len(data) - _LONGEST_END, 0)
    found = bytes(data[window:]).rfind(END_RECORD)
    end = window + found
    if found < 0 or end + _END.size > len(data):
        return None
    _, count, directory_size, directory_offset, comment_size = _END.unpack_from(data, end)
    position = end - directory_size
    if end + _END.size + comment_size != len(data) or position < 0:
        return None
    base = position - directory_offset
    start, fields = position, [end + 16]
    for _ in range(count):
        if position + _ENTRY.size > end:
            return None
        magic, *sizes, offset = _ENTRY.unpack_from(data, position)
        if magic != b"PK\x01\x02" or base + offset < 0:
            return None
        start = min(start, base + offset)
        fields.append(position + _ENTRY.size - 4)
        position += _ENTRY.size + sum(sizes)
    return Archive(start, base == 0, tuple(fields))


def moved_archive(archive_bytes: Bytes, distance: int) -> bytes:
    """An archive with absolute offsets, as it must be after moving by `distance` bytes."""
    moved = bytearray(archive_bytes)
    archive = find_archive(moved)
    for field in archive.offsets if archive else ():
        offset = struct.unpack_from("<I", moved, field)[0]
        struct.pack_into("<I", moved, field, (offset + distance) % 2**32)
    return bytes(moved)
