"""The frame that onert's and onert-micro's checkpoints share. It has no names or sizes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from blobtool.blob.wof import MAGIC
from blobtool.errors import BlobtoolError
from blobtool.model import Tensor
from blobtool.model.flatbuffer import Bytes

_HEADER = struct.Struct("<4s4I")
_FOOTER = struct.Struct("<2I")


class OtherModel(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"these weights are of another model: {cause}. Give the base that was trained."
        )


class DamagedCheckpoint(BlobtoolError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the checkpoint is cut off or damaged: {cause}. Save or copy it again.")


@dataclass(frozen=True)
class TrainedState:
    """What a file of trained weights holds, by the tensors of its base."""

    kind: str
    """One of "onert-micro", "onert", "wof" and "model"."""
    weights: dict[Tensor, Bytes]
    moments: dict[Tensor, tuple[Bytes, Bytes]] = field(default_factory=dict)
    """Adam's first and second moments."""
    steps: int | None = None
    epochs: int | None = None


@dataclass(frozen=True)
class Section:
    positions: tuple[int, ...]
    start: int
    """Where the data begins, behind the table of positions."""
    end: int

    def entries(self, data: bytes) -> list[bytes]:
        """As onert writes them: each ends where the next begins."""
        bounds = [*self.positions, self.end]
        if bounds[0] != self.start or bounds != sorted(bounds):
            raise DamagedCheckpoint("its table is out of order")
        return [data[first:last] for first, last in pairwise(bounds)]


@dataclass(frozen=True)
class Frame:
    data: bytes
    weights: Section
    moments: tuple[Section, ...]
    """None or two."""
    steps: int
    epochs: int


def read_frame(data: bytes) -> Frame:
    """The erased rest of a flash area may follow the checkpoint."""
    if len(data) < _HEADER.size + _FOOTER.size:
        raise DamagedCheckpoint(f"it has only {len(data)} bytes")
    _, first, second, footer, count = _HEADER.unpack_from(data)
    size = footer + _FOOTER.size
    if size > len(data) or data[size:].strip(b"\xff\0"):
        raise DamagedCheckpoint(f"it has {len(data):,} bytes, and its header says {size:,}")
    # Without moments, onert-micro writes 0 for the first's position and onert the footer's.
    if not count or (not second and first not in (0, footer)):
        raise DamagedCheckpoint("its header contradicts itself")
    sections = []
    for start, end in pairwise([_HEADER.size, *([first, second] if second else []), footer]):
        if not start + 4 * count <= end <= footer:
            raise DamagedCheckpoint("its sections overlap")
        positions = struct.unpack_from(f"<{count}I", data, start)
        sections.append(Section(positions, start + 4 * count, end))
    return Frame(data, sections[0], tuple(sections[1:]), *_FOOTER.unpack_from(data, footer))


def write_frame(
    count: int, sections: Sequence[Sequence[tuple[int, Bytes]]], steps: int, epochs: int
) -> bytes:
    """The weights and perhaps both moments, each as (index in the table, data) in file order."""
    parts: list[Bytes] = []
    starts, end = [], _HEADER.size
    for entries in sections:
        starts.append(end)
        positions = [0] * count
        end += 4 * count
        for index, data in entries:
            positions[index] = end
            end += len(data)
        parts += [struct.pack(f"<{count}I", *positions), *(data for _, data in entries)]
    header = _HEADER.pack(MAGIC, *(starts[1:] or (0, 0)), end, count)
    return b"".join([header, *parts, _FOOTER.pack(steps, epochs)])
