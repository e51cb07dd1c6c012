"""UF2 family ids, by the short names of the format's own list."""

from blobtool.export.errors import ExportError

_FAMILIES = {
    "esp32": 0x1C5F21B0,
    "esp32c3": 0xD42BA06C,
    "esp32c6": 0x540DDF62,
    "esp32p4": 0x3D308E94,
    "esp32s2": 0xBFDD4EEE,
    "esp32s3": 0xC47E5767,
    "lpc55": 0x2ABC77EC,
    "max78002": 0x91D3FD18,
    "mimxrt10xx": 0x4FB2D5BD,
    "nrf52": 0x1B57745F,
    "nrf52833": 0x621E937A,
    "nrf52840": 0xADA52840,
    "ra4m1": 0x7BE8976D,
    "rp2040": 0xE48BFF56,
    "rp2350_arm_ns": 0xE48BFF5B,
    "rp2350_arm_s": 0xE48BFF59,
    "rp2350_riscv": 0xE48BFF5A,
    "rp2xxx_absolute": 0xE48BFF57,
    "rp2xxx_data": 0xE48BFF58,
    "samd21": 0x68ED2B88,
    "samd51": 0x55114460,
    "stm32f1": 0x5EE21072,
    "stm32f3": 0x6B846188,
    "stm32f4": 0x57755A57,
    "stm32f407": 0x6D0922FA,
    "stm32f7": 0x53B80F00,
    "stm32g4": 0x4C71240A,
    "stm32h5": 0x4E8F1C5D,
    "stm32h7": 0x6DB66082,
    "stm32l4": 0x00FF6919,
    "stm32l5": 0x04240BDF,
    "stm32wb": 0x70D16653,
}

RASPBERRY_PI = frozenset(number for name, number in _FAMILIES.items() if name.startswith("rp2"))
"""Their boot ROM erases 4 KiB at a time, and needs every sector but the last to be complete."""


def family_id(family: str) -> int:
    """A family's name, such as RP2040, or its id, such as 0xe48bff56."""
    name = family.strip().lower().replace("-", "_")
    try:
        number = _FAMILIES[name] if name in _FAMILIES else int(name, 0)
    except ValueError:
        number = 0
    if not 0 < number < 2**32:
        raise ExportError(
            f"there is no UF2 family {family}. Give its id, like 0xe48bff56, "
            f"or one of: {', '.join(_FAMILIES)}."
        )
    return number
