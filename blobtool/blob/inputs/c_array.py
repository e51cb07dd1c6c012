"""Reads the bytes of a model that is kept as a C or C++ array."""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

from blobtool.blob.header import MAGIC, START
from blobtool.blob.inputs.foreign import source_without_model
from blobtool.errors import BlobtoolError
from blobtool.formats import format_of

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_NOT_CODE = re.compile(
    rf"(?P<keep>{_STRING}|'(?:[^'\\\n]|\\.\w{{0,2}})')|//[^\n]*|/\*.*?(?:\*/|\Z)|#(?:\\\n|[^\n])*"
    r'|\\\n|"(?:[^"\\\n]|\\.)*+',
    re.DOTALL,
)
_LIST = re.compile(r"\{(?P<items>[^{}]*+)(?P<close>\}?)")
_STRINGS = re.compile(rf"=\s*+\{{?\s*+((?:{_STRING}\s*+)++)", re.DOTALL)
_DECLARATOR = re.compile(r"(\w+)\s*\[\s*(\w*)[^\]]*\]")
_WIDTHS = {"16_t": 2, "short": 2, "32_t": 4, "int": 4, "long": 4, "64_t": 8, "long long": 8}
_WIDE_TYPE = re.compile(r"\b(?:u?int)?(16_t|32_t|64_t|short|long long|long|int)\b")
_NUMBER = re.compile(
    r"(?:\([\w\s:]+\)|static_cast<[\w\s:]+>)?[\s(]*+([-+]?)\s*+"
    r"(?:0x([0-9a-f]{1,16})|0b([01]{1,64})|(0[0-7]{0,22})|([1-9][0-9]{0,19}))[ul]*[\s)]*",
    re.IGNORECASE,
)
_CHARACTER = re.compile(r"'([^'\\]|\\.\w{0,2})'")
_OTHER_NUMBER = re.compile(r"\s*+[-+]?[\d.][\w.+-]*+\s*+,")
_CHUNK = 1 << 20
_FEWEST_ELEMENTS = 32


class _Array(NamedTuple):
    name: str
    data: bytes
    """Up to its flaw, if it has one."""
    length: int
    flaw: str = ""
    has_other_numbers: bool = False
    """Whether it starts with a float, or with an integer too wide for a type that is not known."""


class _Unreadable(Exception):
    pass


class _BytesBySpelling(dict[str, bytes]):
    """The bytes of an element, by its spelling. A file has few spellings, so each is read once."""

    def __init__(self, width: int) -> None:
        self._width = width

    def __missing__(self, spelling: str) -> bytes:
        word = spelling.strip().strip("\ufeff\u200b")
        if character := _CHARACTER.fullmatch(word):
            value = _unescaped(character[1])[0]
        elif number := _NUMBER.fullmatch(word):
            sign, *digits = number.groups()
            value = next(int(sign + d, b) for d, b in zip(digits, (16, 2, 8, 10), strict=True) if d)
        else:
            raise _Unreadable(word)
        try:
            element = value.to_bytes(self._width, "little", signed=value < 0)
        except OverflowError:
            raise _Unreadable(word) from None
        if len(self) < 4096:
            self[spelling] = element
        return element


def array_in_source(source: str) -> bytes | None:
    """The one array that is a model or a blob, or else the longest. None if there is no array."""
    code = _NOT_CODE.sub(lambda found: found["keep"] or " ", source)
    arrays = list(_arrays(code))
    models = {array.data: array for array in arrays if starts_as_model(array.data)}
    if len(models) > 1:
        names = ", ".join(array.name for array in list(models.values())[:5])
        raise BlobtoolError(f"the source holds several models ({names}). Keep one in the file.")
    if not models and (what := source_without_model(source)):
        raise BlobtoolError(f"this is {what}.")
    chosen = max(models.values() or arrays, key=lambda array: array.length, default=None)
    if chosen is None or not (models or chosen.length >= _FEWEST_ELEMENTS):
        return None
    if chosen.has_other_numbers:
        raise BlobtoolError(
            f"{chosen.name} is not an array of a model's bytes. If it holds weights from a code "
            "generator, give the model that they were generated from."
        )
    if chosen.flaw:
        raise BlobtoolError(f"{chosen.name} {chosen.flaw}. Export the array again.")
    return chosen.data


def starts_as_model(data: bytes) -> bool:
    return format_of(data) is not None or data[START : START + 4] == MAGIC


def _arrays(code: str) -> Iterator[_Array]:
    for found in _STRINGS.finditer(code):
        parts = re.findall(_STRING, found[1], re.DOTALL)
        try:
            data = b"".join(_unescaped(part[1:-1]) for part in parts)
        except _Unreadable:
            continue
        if starts_as_model(data):
            yield _Array(_declaration(code, found.start())[0], data, len(data))
    for found in _LIST.finditer(code):
        if found.end("items") - found.start("items") > _FEWEST_ELEMENTS:
            yield _list(code, *found.span("items"), is_closed=bool(found["close"]))
    # `xxd -i < model` writes a bare list, to be included between braces.
    if "{" not in code and re.match(r"\s*(0x\w\w|\d+)\s*,", code):
        yield _list(code, 0, len(code), is_closed=True)


def _declaration(code: str, position: int) -> tuple[str, int, int]:
    """The name, the element size and the stated length of the array that starts here."""
    text = re.split(r"[;}]", code[max(position - 300, 0) : position])[-1]
    text = re.sub(r"\balignas\s*\([^)]*\)", " ", text)
    name, length = (_DECLARATOR.findall(text) or [("the array", "")])[-1]
    wide = None if re.search(r"char|int8|\bu8\b|byte\b", text) else _WIDE_TYPE.search(text)
    width = _WIDTHS[wide[1]] if wide else 1
    return name, width, int(length) if length.isdecimal() else 0


def _list(code: str, start: int, end: int, is_closed: bool) -> _Array:
    name, width, length = _declaration(code, start)
    data, flaw = bytearray(), ""
    try:
        _read_elements(code, start, end, _BytesBySpelling(width), data)
    except _Unreadable as error:
        word = str(error)[:40]
        flaw = f"has {word!r} as element {len(data) // width:,}, which is not a number that fits"
    if not is_closed or (not flaw and length * width > len(data)):
        flaw = f"is cut off after {len(data) // width:,} elements"
    other_numbers = not data and _OTHER_NUMBER.match(code, start) is not None
    return _Array(name, bytes(data), code.count(",", start, end) + 1, flaw, other_numbers)


def _read_elements(
    code: str, start: int, end: int, elements: _BytesBySpelling, data: bytearray
) -> None:
    while start < end:
        stop = code.find(",", start + _CHUNK, end)
        spellings = code[start : end if stop < 0 else stop].split(",")
        if stop < 0 and not spellings[-1].strip():
            spellings.pop()
        for spelling in spellings:
            data += elements[spelling]
        start = end if stop < 0 else stop + 1


def _unescaped(text: str) -> bytes:
    def byte(escape: re.Match[str]) -> str:
        if escape[1] or escape[2]:
            return chr(int(escape[1], 16) if escape[1] else int(escape[2], 8))
        if escape[3] in "abfnrtv":
            return codecs.decode(escape[0], "unicode_escape")
        return escape[3].strip("\n")

    try:
        plain = re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", byte, text, flags=re.DOTALL)
        return plain.encode("latin-1")
    except UnicodeError:
        raise _Unreadable(text) from None
