"""Text and numbers as people save, type and read them."""

import codecs
import io
import json
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from decimal import Decimal

_HEX = re.compile(r"0x([0-9a-f]{1,16})u?l{0,2}")
_DECIMAL = re.compile(r"(\d{1,18}(?:\.\d{1,9})?) ?(?:([kmg])i?b?|b|bytes?)?")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+( ?bytes)?")


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("as-windows-1252", _as_windows_1252)


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or the Windows-1252 that Excel saves, with line ends made newlines."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "as-windows-1252").read()


def printable(text: str) -> str:
    """Escape the characters that would break a line or steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def columns(rows: Iterable[Sequence[object]], right: Container[int] = ()) -> Iterator[str]:
    """Lines in which the rows' cells stand under each other. All rows have the same length.

    A column is set to the right if it holds whole numbers, or if its index is in `right`.
    """
    from rich.cells import cell_len

    padded = []
    for index, column in enumerate(zip(*rows, strict=True)):
        cells = [f"{cell:,}" if type(cell) is int else printable(str(cell)) for cell in column]
        width = max(map(cell_len, cells))
        gaps = [(cell, " " * (width - cell_len(cell))) for cell in cells]
        to_right = index in right or int in map(type, column)
        padded.append([gap + cell if to_right else cell + gap for cell, gap in gaps])
    return ("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def labelled(values: dict[str, object], indent: str = "") -> Iterator[str]:
    """A line for each name that has a value, with the values under each other."""
    return columns((indent + name, str(value)) for name, value in values.items() if value)


def parse_size(text: str) -> int:
    """A count of bytes or an address: 4096, 0x1000, 4k or 4 KiB. Raises ValueError."""
    plain = " ".join(text.lower().replace("_", "").split())
    if _GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    if found := _HEX.fullmatch(plain):
        return int(found[1], 16)
    # Without a unit, 4.096 may be four thousand and ninety-six.
    if (found := _DECIMAL.fullmatch(plain)) and (found[2] or "." not in found[1]):
        size = Decimal(found[1]) * 1024 ** " kmg".index(found[2] or " ")
        if size == int(size):
            return int(size)
    raise ValueError(f"'{text}' is not a number of bytes. Write it like 4096, 0x1000 or 4k.")
