"""Flash images for debug probes, bootloaders and factory lines."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from blobtool.export.errors import ExportError

_ERASED = b"\xff"
_LARGEST_BIN = 256 << 20


class Segment(NamedTuple):
    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)


def sectors_of(data: bytes, address: int, sector: int | Callable[[int], int]) -> list[Segment]:
    """Cut the bytes at `address` into sectors. `sector` is their size, or gives it by address."""
    sectors, at = [], 0
    while at < len(data):
        size = sector if isinstance(sector, int) else sector(address + at)
        if size < 1:
            raise ExportError("a sector cannot be empty. Give the flash's erase size, like 4k.")
        if (address + at) % size:
            raise ExportError(
                f"the address {address:#x} is inside a sector of {size:,} bytes, so erasing it "
                "would destroy what lies before the blob. Give the address of a sector's start."
            )
        sectors.append(Segment(address + at, data[at : at + size]))
        at += size
    return sectors


def changed_sectors(
    old: bytes, new: bytes, address: int, sector: int | Callable[[int], int]
) -> list[Segment]:
    """The sectors to program over `old` at `address`: whole ones, since that is what is erased."""
    sectors = sectors_of(new, address, sector)
    return [part for part in sectors if not old.startswith(part.data, part.address - address)]


def to_hex(segments: Sequence[Segment]) -> bytes:
    """Intel HEX."""
    return _as_text(segments, "as_ihex")


def to_srec(segments: Sequence[Segment]) -> bytes:
    """Motorola S-records with 32-bit addresses."""
    return _as_text(segments, "as_srec")


def to_bin(segments: Sequence[Segment], erased: bytes = _ERASED) -> bytes:
    """The bytes from the first address to the last, with gaps as erased flash."""
    ordered = joined(segments)
    if ordered[-1].end - ordered[0].address > _LARGEST_BIN:
        raise ExportError("the image's parts are over 256 MiB apart. Use hex, which skips gaps.")
    ends = [ordered[0].address, *(segment.end for segment in ordered)]
    return b"".join(
        erased * (s.address - end) + s.data for s, end in zip(ordered, ends, strict=False)
    )


def _as_text(segments: Sequence[Segment], method: str) -> bytes:
    import bincopy

    image = bincopy.BinFile()
    if method == "as_srec":  # Without these there are no first and last records.
        image.header, image.execution_start_address = "blobtool", 0
    for address, data in joined(segments):
        image.add_binary(data, address)
    text: str = getattr(image, method)(number_of_data_bytes=16, address_length_bits=32)
    return text.encode()


def joined(segments: Iterable[Segment]) -> list[Segment]:
    """In order of address, with neighbours made one."""
    runs: list[list[Segment]] = []
    for segment in sorted(segments):
        if segment.end > 2**32:
            raise ExportError(
                f"the image would end at {segment.end:#x}, past the 32-bit address space. "
                "Check the address."
            )
        if runs and runs[-1][-1].end == segment.address:
            runs[-1].append(segment)
        else:
            runs.append([segment])
    return [Segment(run[0].address, b"".join(part.data for part in run)) for run in runs]
