"""A partition with its first model already confirmed. docs/formats/flash.md has the layout."""

import hashlib
import struct
import zlib
from dataclasses import dataclass

from blobtool.release import Release, release_size
from blobtool.update.stream import UpdateError

_PAGE = 4096
_BANKS = 3
_SMALLEST_SECTOR = 128
_LARGEST_WRITE_UNIT = 512
_RECORDS_AT = 3072
_CONFIRMED = 3
_SERIAL_LEAP = 256
# Magic, version, serial; the first slot's size, release CRC and state; the first floor; repeat.
_RECORD = struct.Struct("<3sBI I4x I4x B7x 8s8sIB3x 58x ?9x")


@dataclass(frozen=True)
class FactoryLayout:
    """Where the firmware has a partition's first slot and its state area, as CPU addresses."""

    slot_address: int
    slot_size: int
    state_address: int
    state_size: int
    erased: int = 0xFF


def factory_image(blob: bytes, release: bytes, layout: FactoryLayout) -> list[tuple[int, bytes]]:
    """The (address, bytes) to program, in order of address.

    They cover the whole state area, so that no record of an earlier life outranks the new one.
    A device with a key runs the model only if `release` is signed by that key.
    """
    parsed = Release.parse(release)
    release = release[: release_size(release)]
    if (parsed.sha256, parsed.size) != (hashlib.sha256(blob).hexdigest(), len(blob)):
        raise UpdateError("the release is for another blob. Sign this one with `blobtool sign`.")
    slot = blob + release
    _check(layout, len(slot))
    blank = bytes([layout.erased])
    slot += blank * min(-len(slot) % _LARGEST_WRITE_UNIT, layout.slot_size - len(slot))
    state = bytearray(blank * layout.state_size)
    for copy in range(2):
        record = _record(parsed, release, repeat=bool(copy))
        at = _RECORDS_AT + copy * _LARGEST_WRITE_UNIT
        state[at : at + len(record)] = record
    return sorted([(layout.slot_address, slot), (layout.state_address, bytes(state))])


def _check(layout: FactoryLayout, needed: int) -> None:
    areas = {
        "slot": (layout.slot_address, layout.slot_size),
        "state area": (layout.state_address, layout.state_size),
    }
    for name, (address, size) in areas.items():
        if (address | size) % _SMALLEST_SECTOR or not 0 <= address < address + size <= 1 << 32:
            raise UpdateError(
                f"the {name}, {size:,} bytes at {address:#x}, is not whole sectors of a 32-bit "
                "address space. Give the figures of the firmware's blob_partition."
            )
    if layout.state_size % _PAGE or layout.state_size < _BANKS * _PAGE:
        raise UpdateError(
            f"the state area has {layout.state_size:,} bytes. It must be a multiple of 4 KiB, "
            "and at least 12 KiB."
        )
    if -layout.state_size < layout.state_address - layout.slot_address < layout.slot_size:
        raise UpdateError("the slot and the state area overlap. Check their addresses and sizes.")
    if layout.erased not in (0x00, 0xFF):
        raise UpdateError("erased flash reads as 0xFF or 0x00. Give one of those.")
    if needed > layout.slot_size:
        raise UpdateError(
            f"the blob and its release take {needed:,} bytes, and the slot holds "
            f"{layout.slot_size:,}. Use a larger slot or a smaller model."
        )


def _record(parsed: Release, release: bytes, repeat: bool) -> bytes:
    floor = (b"", b"", 0, False)
    if parsed.key_id and parsed.sha256:
        floor = (bytes.fromhex(parsed.key_id), bytes.fromhex(parsed.sha256), parsed.sequence, True)
    slot = parsed.size, zlib.crc32(release), _CONFIRMED
    body = _RECORD.pack(b"BST", 1, 1 + repeat * _SERIAL_LEAP, *slot, *floor, repeat)
    return body + struct.pack("<I", zlib.crc32(body))
