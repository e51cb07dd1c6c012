"""Link speeds as people write them, and the time that bytes take on them."""

import re
from typing import NamedTuple, Self

_SPEED = re.compile(r"(\d{1,12}(?:\.\d{1,6})?) ?([kKmMgG]?) ?(\S*)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(?![\d,])")
_BAUD = ("", "baud", "bd")
_BITS = ("bps", "bit", "bit/s", "bits/s")
_BYTES = ("byte/s", "bytes/s")
_UART_BITS = 10


class Link(NamedTuple):
    name: str
    bytes_per_second: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """A baud rate, or bits or bytes per second. Raises ValueError."""
        plain = " ".join(text.replace("_", "").split())
        if grouped := _GROUPED.match(plain):
            plain = grouped[0].replace(",", "") + plain[grouped.end() :]
        found = _SPEED.fullmatch(plain)
        # Without a prefix, 115.200 may be a hundred and fifteen thousand.
        if found and float(found[1]) and (found[2] or not re.search(r"\.\d{3}$", found[1])):
            rate, unit = float(found[1]) * 1000 ** " kmg".index(found[2].lower() or " "), found[3]
            amount = f"{rate:,.6f}".rstrip("0").rstrip(".")
            if unit in ("B/s", "Bps") or unit.lower() in _BYTES:
                return cls(f"{amount} B/s", rate)
            if unit == "b/s" or unit.lower() in _BITS:
                return cls(f"{amount} bit/s", rate / 8)
            if unit.lower() in _BAUD:
                return cls(f"{amount} baud", rate / _UART_BITS)
        raise ValueError(f"'{text}' is not a link speed. Write it like 115200, 250kbit/s or 2kB/s.")

    def seconds(self, size: int) -> float:
        return size / self.bytes_per_second


UART = Link.parse("115200")


def duration(seconds: float) -> str:
    for unit, length in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.1f} {unit}"
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
