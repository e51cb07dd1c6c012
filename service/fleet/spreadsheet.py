"""Lists of devices as spreadsheets save them, and as we write them. No I/O."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from pydantic import ValidationError

from blobtool.api.devices import NewDevice
from blobtool.cli.output import printable
from blobtool.text import decode_text
from service.core.errors import ServiceError

if TYPE_CHECKING:
    from _csv import Reader

FIXED_COLUMNS = "name", "tags", "product", "gateway", "active", "last_seen", "revoked"
"""Those after `tags` are written for people to read, and ignored on the way back."""

_NAME_HEADINGS = "name", "devicename", "device", "deviceid", "id", "serial", "serialnumber"
_ATTRIBUTE = "attribute:"
_SEPARATORS = ",;\t|"
_END = "\ufffe"
"""Not a character. It follows the last line, and ends up inside a cell whose quote is open."""
_HEADER_WITHIN = 30
_MAX_COLUMNS = 200
_FORMULA = re.compile(r"'*[=+\-@]")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|\(.*\)|\[.*\]", re.IGNORECASE)


class Sheet:
    """An imported file. An attribute whose cell is empty has the value ""."""

    def __init__(self, data: bytes) -> None:
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ServiceError("this is a workbook, not CSV. Save it as CSV and import that.")
        text = unicodedata.normalize("NFC", decode_text(data)).replace("\0", "")
        self._lines = [("" if line.startswith("```") else line) + "\n" for line in text.split("\n")]
        self._start, self._separator, headings = _find_header(self._lines)
        self._columns = _columns_of(headings)
        self.has_tags = "tags" in self._columns

    def devices(self) -> list[NewDevice]:
        found: dict[str, tuple[int, NewDevice]] = {}
        for line, cells in self._rows():
            device = self._device(line, cells)
            first, same = found.setdefault(device.name, (line, device))
            if same != device:
                raise _wrong(line, f"{device.name} is also on line {first}. Keep one of them")
        return [device for _, device in found.values()]

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        reader = _reader([*self._lines[self._start :], _END], self._separator)
        line = self._start + 1
        try:
            for number, cells in enumerate(reader):
                if cells and cells[-1].endswith("\n" + _END):
                    raise csv.Error
                if number and cells != [_END] and any(map(str.strip, cells)):
                    yield line, [_plain(cell) for cell in cells]
                line = self._start + reader.line_num + 1
        except csv.Error as error:
            raise _wrong(line, "a quote is opened and never closed. Close it") from error

    def _device(self, line: int, cells: list[str]) -> NewDevice:
        values = dict.fromkeys(self._columns, "")
        for position, cell in enumerate(cells):
            if position < len(self._columns) and self._columns[position]:
                values[self._columns[position]] = cell
            elif cell:
                raise _wrong(line, f"`{cell[:40]}` is in a column without a heading. Give it one")
        _check_cells(line, values)
        tags = sorted({tag.strip() for tag in re.split(r"[,;|\n]", values.get("tags", ""))} - {""})
        attributes = {
            key.removeprefix(_ATTRIBUTE): value
            for key, value in values.items()
            if key.startswith(_ATTRIBUTE)
        }
        try:
            return NewDevice(name=values["name"], tags=tags, attributes=attributes)
        except ValidationError as error:
            problem = error.errors()[0]
            place = " ".join(map(str, problem["loc"]))
            why = (
                "has a character that is not allowed"
                if "pattern" in problem["type"]
                else "is too long"
            )
            raise _wrong(
                line, f"{place}: `{str(problem['input'])[:40]}` {why}. Change it"
            ) from error


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The widest early row that has a name column. Titles and export details are narrower."""
    found = []
    for start, line in enumerate(islice(lines, _HEADER_WITHIN)):
        for separator in _SEPARATORS:
            cells = [_plain(cell) for cell in next(_reader([line[:50_000]], separator), [])]
            if any(_squashed(cell) in _NAME_HEADINGS for cell in cells):
                found.append((start, separator, cells))
    if not found:
        raise ServiceError("the file has no column of devices. Give that one the heading `name`.")
    return max(found, key=lambda header: sum(map(bool, header[2])))


def _columns_of(headings: list[str]) -> list[str]:
    """For each column: one of the fixed ones, `attribute:KEY`, or "" if it has no heading."""
    if any(headings[_MAX_COLUMNS:]):
        raise ServiceError(f"the file has over {_MAX_COLUMNS} columns. Remove some.")
    squashed = [_squashed(heading) for heading in headings[:_MAX_COLUMNS]]
    name = next(heading for heading in _NAME_HEADINGS if heading in squashed)
    fixed = {_squashed(column): column for column in FIXED_COLUMNS} | {name: "name", "tag": "tags"}
    columns = [
        fixed.get(short) or (heading and _ATTRIBUTE + _key_of(heading))
        for heading, short in zip(headings, squashed, strict=False)
    ]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise ServiceError(f"two columns mean `{column}`. Rename or remove one.")
    return columns


def _key_of(heading: str) -> str:
    """Spreadsheet users capitalize headings freely, so only the explicit form keeps its case."""
    is_explicit = heading.lower().startswith(_ATTRIBUTE)
    return heading[len(_ATTRIBUTE) :] if is_explicit else heading.lower()


def _check_cells(line: int, values: dict[str, str]) -> None:
    name = values["name"]
    if not name:
        raise _wrong(line, "the device has no name. Give it one, or delete the row")
    if _ROUNDED.fullmatch(name):
        raise _wrong(line, f"the spreadsheet rounded a name to {name}. Format the column as text")
    if _SUMMARY.fullmatch(name):
        raise _wrong(line, f"`{name[:40]}` does not look like a device. Delete the row")
    for value in values.values():
        if _CELL_ERROR.fullmatch(value):
            raise _wrong(line, f"a cell holds the spreadsheet error {value}. Correct or empty it")


def _squashed(heading: str) -> str:
    return re.sub(r"[ _-]", "", heading.lower())


def _plain(cell: str) -> str:
    """Undo the ways of keeping a cell as text: ours, and the ="007" of other exports."""
    cell = cell.strip(" \t\n\xa0\u200b\ufeff")
    if cell.startswith('="') and cell.endswith('"'):
        return cell[2:-1]
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _wrong(line: int, problem: str) -> ServiceError:
    return ServiceError(f"line {line}: {printable(problem)}. Nothing was imported.")


def heading_of(key: str) -> str:
    """An attribute's heading, such that it is read back as that attribute."""
    taken = {*map(_squashed, FIXED_COLUMNS), "tag"}
    is_plain = _squashed(key) not in taken and _key_of(key) == key
    return key if is_plain else _ATTRIBUTE + key


def format_rows(rows: Iterable[Iterable[str]]) -> bytes:
    """A cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    guarded = ([f"'{c}" if _FORMULA.match(c.lstrip()) else c for c in row] for row in rows)
    csv.writer(text).writerows(guarded)
    return text.getvalue().encode()
