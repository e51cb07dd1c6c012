"""Text and numbers as people save and type them."""

import codecs
import re
from decimal import Decimal

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_HEX = re.compile(r"0x([0-9a-f]{1,16})u?l{0,2}")
_DECIMAL = re.compile(r"(\d{1,18}(?:\.\d{1,9})?) ?(?:([kmg])i?b?|b|bytes?)?")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+( ?bytes)?")


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252, with every kind of line end made a newline."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None and len(data) > 1 and (data[0] == 0) != (data[1] == 0):
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode(encoding or "cp1252", "replace")
    return re.sub(r"\r{1,2}\n|\r", "\n", text).rstrip("\x1a")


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
