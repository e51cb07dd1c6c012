"""onert-micro's weight-only format: a table of positions by tensor index, then the data."""

import struct
from collections.abc import Sequence

from blobtool.errors import BlobtoolError

MAGIC = b"\xad\x01\x01\x00"
MAX_TENSORS = 1 << 16
"""onert-micro passes tensor indices through 16 bits."""


def table_size(count: int) -> int:
    return 8 + 4 * count


def write_wof_table(positions: Sequence[int]) -> bytes:
    return MAGIC + struct.pack(f"<{len(positions) + 1}I", len(positions), *positions)


def read_wof_table(wof: bytes, count: int) -> tuple[int, ...]:
    """The position of each of a graph's `count` tensors, or 0 for one that is not in the file."""
    if not wof.startswith(MAGIC) or len(wof) < table_size(0):
        raise BlobtoolError("this is not a .wof file of version 1. Give the weights of the graph.")
    (own,) = struct.unpack_from("<I", wof, 4)
    if own != count:
        raise BlobtoolError(
            f"the .wof is for {own:,} tensors, but the graph has {count:,}. Give its own graph; "
            "for a training checkpoint, use `blobtool import-checkpoint`."
        )
    if len(wof) < table_size(count):
        raise BlobtoolError("the .wof is cut off inside its table. Copy it again.")
    return struct.unpack_from(f"<{count}I", wof, 8)
