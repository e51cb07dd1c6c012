"""Reads text as editors and shells save it."""

import codecs
import re

_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
]
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1b-\x1f]")


def text_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    start = data[:512]
    if start[1::2].count(0) > len(start) // 4:
        return "utf-16-le"
    return "utf-16-be" if start[::2].count(0) > len(start) // 4 else "utf-8-sig"


def decode_text(data: bytes) -> str | None:
    """The text, with newlines for line ends, or None for a binary file. Bad bytes are replaced."""
    encoding = text_encoding(data)
    if _CONTROL.search(data[:1024].decode(encoding, "replace").rstrip("\0")):
        return None
    text = data.decode(encoding, "replace").rstrip("\0\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")
