"""Lists of devices as spreadsheets save them, and as we write them. No I/O.

What people type is tidied: spaces around a cell go, and a name that looks like a totals row or a
rounded number is refused. A real device may have just such a name, though, and our own export must
come back unchanged. So the export quotes every cell of a row that tidying would touch, and the
import takes a quoted row under the export's header literally. A spreadsheet that saves the file
again drops those quotes, and the checks apply once more.
"""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from blobtool.api.devices import NewDevice
from blobtool.text import decode_text, printable
from service.core.errors import ServiceError

FIXED_COLUMNS = "name", "tags", "product", "gateway", "active", "last_seen", "revoked"
"""Those after `tags` are written for people to read, and ignored on the way back."""

_NAME_HEADINGS = "name", "devicename", "device", "deviceid", "id", "serial", "serialnumber"
"""Where a header has several, the earliest of these is the name."""
_ATTRIBUTE = "attribute:"
_SEPARATORS = ",;\t|"
_END = "\0"
"""It follows the last line, and ends up inside a cell whose quote is never closed."""
_HEADER_WITHIN = 30
_MAX_COLUMNS = 16_384
_FENCE = "```"
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|#+)")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum:?|\(.*\)|\[.*\]", re.IGNORECASE)


class _Header(NamedTuple):
    line: int
    """From 0."""
    separator: str
    headings: list[str]
    rank: int
    """Where its name column's heading stands in `_NAME_HEADINGS`."""

    @property
    def width(self) -> int:
        return sum(map(bool, self.headings))


class Sheet:
    """An imported file."""

    def __init__(self, data: bytes) -> None:
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ServiceError("this is a workbook, not CSV. Save it as CSV and import that.")
        lines = decode_text(data).replace(_END, "").rstrip("\x1a").split("\n")
        self._lines = ["\n" if line.startswith(_FENCE) else f"{line}\n" for line in lines]
        self._header = _find_header(self._lines)
        self._is_export = tuple(self._header.headings[: len(FIXED_COLUMNS)]) == FIXED_COLUMNS
        rows = self._rows()
        _, headings, _ = next(rows)
        self._columns = _columns_of(headings, _NAME_HEADINGS[self._header.rank])
        self._keys = {c.removeprefix(_ATTRIBUTE) for c in self._columns if c.startswith(_ATTRIBUTE)}
        self._has_tags = "tags" in self._columns

    def devices(self) -> list[NewDevice]:
        """Each has the attributes whose cells are not empty."""
        found: dict[str, tuple[int, NewDevice]] = {}
        rows = self._rows()
        next(rows)
        for line, cells, is_literal in rows:
            device = self._device(line, cells, is_literal)
            first, same = found.setdefault(device.name, (line, device))
            if same != device:
                raise _wrong(line, f"{device.name} is also on line {first}. Keep one of them")
        return [device for _, device in found.values()]

    def applied(
        self, row: NewDevice, tags: list[str], attributes: dict[str, str]
    ) -> tuple[list[str], dict[str, str]]:
        """A known device's tags and attributes after its row. An empty cell removes a value."""
        kept = {k: v for k, v in attributes.items() if k not in self._keys or not v}
        has_other_tags = self._has_tags and set(row.tags) != set(tags)
        return row.tags if has_other_tags else tags, kept | row.attributes

    def _rows(self) -> Iterator[tuple[int, list[str], bool]]:
        """From the header on: each row's line number, its cells, and whether they are literal."""
        start = line = self._header.line
        lines = [*self._lines[start:], _END]
        reader = csv.reader(lines, delimiter=self._header.separator, skipinitialspace=True)
        try:
            for cells in reader:
                if cells and cells[-1].endswith("\n" + _END):
                    raise csv.Error
                if cells != [_END] and any(map(str.strip, cells)):
                    is_literal = self._is_export and self._lines[line].startswith('"')
                    read = _unguarded if is_literal else _tidied
                    yield line + 1, [cell and read(cell) for cell in cells], is_literal
                line = start + reader.line_num
        except csv.Error as error:
            raise _wrong(line + 1, "a quote is opened and never closed. Close it") from error

    def _device(self, line: int, cells: list[str], is_literal: bool) -> NewDevice:
        values = {}
        for position, cell in enumerate(cells):
            if cell:
                if position >= len(self._columns) or not self._columns[position]:
                    problem = f"`{cell[:40]}` is in a column without a heading. Give it one"
                    raise _wrong(line, problem)
                values[self._columns[position]] = cell
        if "name" not in values:
            raise _wrong(line, "the device has no name. Give it one, or delete the row")
        if not is_literal and (doubt := self._doubt_about(values)):
            raise _wrong(line, doubt)
        tags = re.split(r"[,;|\n]", values.get("tags", ""))
        attributes = {
            key.removeprefix(_ATTRIBUTE): value
            for key, value in values.items()
            if key.startswith(_ATTRIBUTE)
        }
        try:
            unique = sorted(set(tags if is_literal else map(str.strip, tags)) - {""})
            return NewDevice(name=values["name"], tags=unique, attributes=attributes)
        except ValidationError as error:
            raise _wrong(line, _in_words(error)) from error

    def _doubt_about(self, values: dict[str, str]) -> str | None:
        name = values["name"]
        if _ROUNDED.fullmatch(name):
            return f"the spreadsheet rounded a name to {name}. Format the column as text"
        was_exported = self._is_export and values.get("revoked") in ("yes", "no")
        is_heading = _squashed(name) in ("name", _NAME_HEADINGS[self._header.rank])
        if not was_exported and (is_heading or _SUMMARY.fullmatch(name)):
            return f"`{name[:40]}` does not look like a device. Delete the row"
        for value in filter(_CELL_ERROR.fullmatch, values.values()):
            return f"a cell holds the spreadsheet error {value}. Correct or empty it"
        return None


def _find_header(lines: list[str]) -> _Header:
    """The first row that has a name column, unless that is only a title above the table."""
    header = None
    for number in range(min(len(lines), _HEADER_WITHIN)):
        candidate = _as_header(lines, number)
        if candidate and (header is None or _is_title(header, candidate, lines)):
            header = candidate
    if header is None:
        raise ServiceError("the file has no column of devices. Give that one the heading `name`.")
    return header


def _as_header(lines: list[str], number: int) -> _Header | None:
    found = []
    for separator in _SEPARATORS:
        line = lines[number][: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        headings = [_tidied(cell) for cell in cells]
        squashed = set(map(_squashed, headings))
        ranks = [rank for rank, name in enumerate(_NAME_HEADINGS) if name in squashed]
        found += [_Header(number, separator, headings, rank) for rank in ranks[:1]]
    # A header of one cell shows no separator, so the rows below decide.
    below = "".join(lines[number : number + _HEADER_WITHIN])
    return max(found, key=lambda h: (h.width, below.count(h.separator)), default=None)


def _is_title(earlier: _Header, later: _Header, lines: list[str]) -> bool:
    """A device's row may hold a word such as `serial`, so a later row needs a strong claim."""
    between = lines[earlier.line + 1 : later.line]
    is_set_apart = any(not line.strip(f"{_SEPARATORS} \n") for line in between)
    could_be_title = earlier.width == 1 or (is_set_apart and later.separator == earlier.separator)
    return could_be_title and later.width > earlier.width and later.rank <= earlier.rank


def _columns_of(headings: list[str], name: str) -> list[str]:
    """For each column: one of the fixed ones, `attribute:KEY`, or "" if it has no heading."""
    if any(headings[_MAX_COLUMNS:]):
        raise ServiceError(f"the file has over {_MAX_COLUMNS:,} columns. Remove some.")
    fixed = {_squashed(column): column for column in FIXED_COLUMNS} | {name: "name", "tag": "tags"}
    columns = [
        fixed.get(_squashed(heading)) or (heading and _ATTRIBUTE + _key_of(heading))
        for heading in headings[:_MAX_COLUMNS]
    ]
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise ServiceError(f"two columns mean `{printable(column)}`. Rename or remove one.")
    return columns


def _key_of(heading: str) -> str:
    """Spreadsheet users capitalize headings freely, so only the explicit form keeps its case."""
    is_explicit = heading.lower().startswith(_ATTRIBUTE)
    return heading[len(_ATTRIBUTE) :] if is_explicit else heading.lower()


def _squashed(heading: str) -> str:
    return re.sub(r"[ _-]", "", heading.lower())


def _tidied(cell: str) -> str:
    """Without the spaces around it, or the ="007" by which some exports keep a cell as text."""
    cell = _trimmed(cell)
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else _unguarded(cell)


def _trimmed(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip(" \t\n\xa0\u200b\ufeff")


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _in_words(error: ValidationError) -> str:
    problem = error.errors()[0]
    why = "has a character that is not allowed" if "pattern" in problem["type"] else "is too long"
    return f"{' '.join(map(str, problem['loc']))}: `{str(problem['input'])[:40]}` {why}. Change it"


def _wrong(line: int, problem: str) -> ServiceError:
    return ServiceError(f"line {line}: {printable(problem)}. Nothing was imported.")


def heading_of(key: str) -> str:
    """An attribute's heading, such that it is read back as that attribute."""
    taken = {*map(_squashed, FIXED_COLUMNS), "tag"}
    is_plain = _squashed(key) not in taken and _key_of(key) == key
    return key if is_plain else _ATTRIBUTE + key


def format_rows(rows: Iterable[Sequence[str]]) -> bytes:
    """A cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    plain, quoted = csv.writer(text), csv.writer(text, quoting=csv.QUOTE_ALL)
    for row in rows:
        writer = quoted if _must_be_literal(row) else plain
        writer.writerow(f"'{cell}" if _FORMULA.match(cell) else cell for cell in row)
    return text.getvalue().encode()


def _must_be_literal(row: Sequence[str]) -> bool:
    name, tags = row[:2]
    return (
        bool(name.startswith(_FENCE) or _ROUNDED.fullmatch(name))
        or any(tag != tag.strip() for tag in tags.split(";"))
        or any(cell != _trimmed(cell) or _CELL_ERROR.fullmatch(cell) for cell in row if cell)
    )
