"""Tells text from binary files."""

import re

from blobtool.text import decode_text

_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1b-\x1f]")
_UNDECODABLE = "\ufffd"


def is_text(data: bytes) -> bool:
    start = decode_text(data[:1024])
    return not _CONTROL.search(start.rstrip("\0")) and start.count(_UNDECODABLE) < 8
