"""Flash images for debug probes, bootloaders and factory lines."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from blobtool.export.errors import ExportError
from blobtool.export.families import RASPBERRY_PI

_ERASED = b"\xff"
_LARGEST_BIN = 256 << 20
_UF2_PAGE = 256
_UF2_BLOCK = struct.Struct("<8I476sI")
_UF2_HAS_FAMILY = 0x2000
_RASPBERRY_PI_SECTOR = 4096


class Segment(NamedTuple):
    address: int
    data: bytes

    @property
    def end(self) -> int:
        return self.address + len(self.data)


def changed_sectors(old: bytes, new: bytes, address: int, sector: int) -> list[Segment]:
    """The sectors to program over `old` at `address`: whole ones, since that is what is erased."""
    if sector < 1:
        raise ExportError("a sector cannot be empty. Give the flash's erase size, like 4k.")
    if address % sector:
        raise ExportError(
            f"the address {address:#x} is inside a sector of {sector:,} bytes, so erasing it "
            "would destroy what lies before the blob. Give the address of a sector's start."
        )
    parts = ((at, new[at : at + sector]) for at in range(0, len(new), sector))
    return [Segment(address + at, part) for at, part in parts if not old.startswith(part, at)]


def to_hex(segments: Sequence[Segment]) -> bytes:
    """Intel HEX."""
    return _as_text(segments, "as_ihex")


def to_srec(segments: Sequence[Segment]) -> bytes:
    """Motorola S-records with 32-bit addresses."""
    return _as_text(segments, "as_srec")


def to_bin(segments: Sequence[Segment], erased: bytes = _ERASED) -> bytes:
    """The bytes from the first address to the last, with gaps as erased flash."""
    ordered = _joined(segments)
    if ordered[-1].end - ordered[0].address > _LARGEST_BIN:
        raise ExportError("the image's parts are over 256 MiB apart. Use hex, which skips gaps.")
    ends = [ordered[0].address, *(segment.end for segment in ordered)]
    return b"".join(
        erased * (s.address - end) + s.data for s, end in zip(ordered, ends, strict=False)
    )


def uf2_unit(family: int | None) -> int:
    """The bytes that the family's bootloader replaces at a time."""
    return _RASPBERRY_PI_SECTOR if family in RASPBERRY_PI else _UF2_PAGE


def to_uf2(segments: Sequence[Segment], family: int | None, erased: bytes = _ERASED) -> bytes:
    unit, runs = uf2_unit(family), _joined(segments)
    pages = []
    for address, data in runs:
        if address % unit:
            raise ExportError(
                f"the UF2 bootloader writes {unit:,} bytes at a time, and {address:#x} is inside "
                f"such a unit. Give an address that is a multiple of {unit:#x}."
            )
        data += erased * (-len(data) % (_UF2_PAGE if address == runs[-1].address else unit))
        pages += [
            (address + at, data[at : at + _UF2_PAGE]) for at in range(0, len(data), _UF2_PAGE)
        ]
    flags = _UF2_HAS_FAMILY if family else 0
    return b"".join(
        _UF2_BLOCK.pack(
            *(0x0A324655, 0x9E5D5157, flags, address, _UF2_PAGE, number, len(pages), family or 0),
            *(page, 0x0AB16F30),
        )
        for number, (address, page) in enumerate(pages)
    )


def _as_text(segments: Sequence[Segment], method: str) -> bytes:
    import bincopy

    image = bincopy.BinFile()
    if method == "as_srec":  # Without these there are no first and last records.
        image.header, image.execution_start_address = "blobtool", 0
    for address, data in _joined(segments):
        image.add_binary(data, address)
    text: str = getattr(image, method)(number_of_data_bytes=16, address_length_bits=32)
    return text.encode()


def _joined(segments: Iterable[Segment]) -> list[Segment]:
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
