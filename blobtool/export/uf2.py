"""UF2 images, by the rules of each family's bootloader.

A UF2 file is a list of 256-byte blocks, each with an address, but the bootloader decides what
writing one destroys. Some read a sector, change it and write it back, so that only the block is
replaced. Others erase the whole sector when its first block arrives. There an image must start at
a sector's start, and an image of changes must hold each changed sector in full.

The rules are those of TinyUF2 (ports/*/board_flash.c), uf2-samdx1, Adafruit's nRF52 bootloader and
the Raspberry Pi boot ROMs. For any other bootloader, the user has to state the erase size.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from blobtool.export.errors import ExportError
from blobtool.export.images import Segment, joined

_PAYLOAD = 256
_BLOCK = struct.Struct("<8I476sI")
_HAS_FAMILY = 0x2000
_KIB, _MIB = 1 << 10, 1 << 20


class Bootloader(NamedTuple):
    sector: int = _PAYLOAD
    """What is lost around a block that is written. With `uneven` sectors, the largest."""
    start: int = 0
    end: int = 1 << 32
    """It writes only from `start` up to `end`."""
    uneven: bool = False
    """Each MiB is four sectors of 16 KiB, one of 64 KiB, and seven of 128 KiB."""
    whole_sectors: bool = False
    """It misplaces its erases unless every sector but the last is in the file in full."""

    def sector_at(self, address: int) -> int:
        within = address % _MIB
        if self.uneven and within < 128 * _KIB:
            return 16 * _KIB if within < 64 * _KIB else 64 * _KIB
        return self.sector


_RASPBERRY_PI = Bootloader(4 * _KIB, 0x10000000, 0x12000000, whole_sectors=True)
_STM32F4 = Bootloader(128 * _KIB, 0x08008000, 0x08200000, uneven=True)
_KEEPS_THE_REST = Bootloader()

_FAMILIES: dict[str, tuple[int, Bootloader | None]] = {
    "esp32": (0x1C5F21B0, None),
    "esp32c3": (0xD42BA06C, None),
    "esp32c6": (0x540DDF62, None),
    "esp32p4": (0x3D308E94, None),
    "esp32s2": (0xBFDD4EEE, None),
    "esp32s3": (0xC47E5767, None),
    "lpc55": (0x2ABC77EC, _KEEPS_THE_REST._replace(start=0x10000)),
    "max78002": (0x91D3FD18, _KEEPS_THE_REST._replace(start=0x10000000)),
    "mimxrt10xx": (0x4FB2D5BD, _KEEPS_THE_REST._replace(start=0x3000C000)),
    "nrf52": (0x1B57745F, None),
    "nrf52833": (0x621E937A, _KEEPS_THE_REST._replace(start=0x1000, end=512 * _KIB)),
    "nrf52840": (0xADA52840, _KEEPS_THE_REST._replace(start=0x1000, end=_MIB)),
    "ra4m1": (0x7BE8976D, None),
    "rp2040": (0xE48BFF56, _RASPBERRY_PI._replace(end=0x11000000)),
    "rp2350_arm_ns": (0xE48BFF5B, _RASPBERRY_PI),
    "rp2350_arm_s": (0xE48BFF59, _RASPBERRY_PI),
    "rp2350_riscv": (0xE48BFF5A, _RASPBERRY_PI),
    "rp2xxx_absolute": (0xE48BFF57, _RASPBERRY_PI),
    "rp2xxx_data": (0xE48BFF58, _RASPBERRY_PI),
    "samd21": (0x68ED2B88, Bootloader(_PAYLOAD, 0x2000, 256 * _KIB)),
    "samd51": (0x55114460, Bootloader(8 * _KIB, 0x4000, _MIB)),
    "stm32f1": (0x5EE21072, None),
    "stm32f3": (0x6B846188, Bootloader(2 * _KIB, 0x08004000, 0x08080000)),
    "stm32f4": (0x57755A57, _STM32F4),
    "stm32f407": (0x6D0922FA, _STM32F4),
    "stm32f7": (0x53B80F00, None),
    "stm32g4": (0x4C71240A, None),
    "stm32h5": (0x4E8F1C5D, Bootloader(8 * _KIB, 0x08006000, 0x08200000)),
    "stm32h7": (0x6DB66082, None),
    "stm32l4": (0x00FF6919, Bootloader(4 * _KIB, 0x08010000, 0x08200000)),
    "stm32l5": (0x04240BDF, None),
    "stm32wb": (0x70D16653, None),
}
_BY_ID = dict(_FAMILIES.values())
_ESP32 = {number for name, (number, _) in _FAMILIES.items() if name.startswith("esp32")}


def family_id(family: str) -> int:
    """A family's name, such as RP2040, or its id, such as 0xe48bff56."""
    name = family.strip().lower().replace("-", "_")
    try:
        number = _FAMILIES[name][0] if name in _FAMILIES else int(name, 0)
    except ValueError:
        number = 0
    if not 0 < number < 2**32:
        raise ExportError(
            f"there is no UF2 family {family}. Give its id, like 0xe48bff56, "
            f"or one of: {', '.join(_FAMILIES)}."
        )
    return number


def bootloader_of(family: int | None, sector: int | None = None) -> Bootloader:
    """`sector` is the erase size that the user states. A family's known rules come before it."""
    if family in _ESP32:
        raise ExportError(
            "an ESP32's UF2 bootloader writes only into the application's partition, so the model "
            "would overwrite the firmware. Export a .bin, and write it with `esptool write-flash`."
        )
    if known := _BY_ID.get(family or 0):
        return known
    if sector is None and family is not None:
        raise ExportError(
            "what this family's bootloader erases is not known here. "
            "Give its largest erase size as --sector, like 128k."
        )
    if sector is not None and (sector == 0 or sector % _PAYLOAD):
        raise ExportError("UF2 has blocks of 256 bytes. Make --sector a multiple of that.")
    return Bootloader(sector or _PAYLOAD)


def to_uf2(
    segments: Sequence[Segment],
    family: int | None,
    erased: bytes = b"\xff",
    sector: int | None = None,
) -> bytes:
    bootloader, runs = bootloader_of(family, sector), joined(segments)
    blocks: list[Segment] = []
    for run in runs:
        _require_writable(run, bootloader)
        unit = bootloader.sector if bootloader.whole_sectors and run is not runs[-1] else _PAYLOAD
        data = run.data + erased * (-len(run.data) % unit)
        starts = range(0, len(data), _PAYLOAD)
        blocks += (Segment(run.address + at, data[at : at + _PAYLOAD]) for at in starts)
    flags = _HAS_FAMILY if family else 0
    return b"".join(
        _BLOCK.pack(
            *(0x0A324655, 0x9E5D5157, flags, address, _PAYLOAD, number, len(blocks), family or 0),
            *(payload, 0x0AB16F30),
        )
        for number, (address, payload) in enumerate(blocks)
    )


def _require_writable(run: Segment, bootloader: Bootloader) -> None:
    if run.address < bootloader.start or run.end > bootloader.end:
        raise ExportError(
            f"the image lies from {run.address:#x} to {run.end:#x}, and this family's bootloader "
            f"writes only from {bootloader.start:#x} to {bootloader.end:#x}. Check --address."
        )
    if within := run.address % (size := bootloader.sector_at(run.address)):
        raise ExportError(
            f"the UF2 bootloader replaces {size:,} bytes at a time, so writing at {run.address:#x} "
            f"would destroy what lies before it. Give a multiple of {size:#x}, such as "
            f"{run.address - within + size:#x}."
        )
