"""Lists, hashes and times as the service's commands show them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import TypeVar

from blobtool.cli.output import note
from blobtool.cli.remote import Answer
from blobtool.text import columns

Item = TypeVar("Item")


def listing(
    items: Iterable[Item],
    headings: str,
    row: Callable[[Item], Sequence[object]],
    if_empty: str,
    limit: int = 0,
) -> Answer:
    """`headings` is one text, with commas between them."""
    found = list(islice(items, limit + 1 if limit else None))
    if limit and len(found) > limit:
        note(f"Only the first {limit:,} are shown. Give --limit 0 for all.")
        found.pop()
    return Answer(found, table(headings, map(row, found)) if found else [if_empty])


def table(headings: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Columns of whole numbers are set to the right."""
    cells = ([value if type(value) is int else _text(value) for value in row] for row in rows)
    return columns([headings.split(", "), *cells])


def facts(pairs: dict[str, object]) -> Iterator[str]:
    """One line for each that has a value."""
    shown = {name: value for name, value in pairs.items() if value not in (None, "", [], {})}
    return columns((f"{name}:", _text(value)) for name, value in shown.items())


def short(sha256: str | None) -> str | None:
    return sha256 and sha256[:12]


def labelled(sha256: str | None, label: str | None) -> str | None:
    """A hash, whole or short, with its version's label if it has one."""
    return f"{sha256} ({label})" if sha256 and label else sha256


def share_of_full(sent: int, full: int) -> str:
    return f"{sent:,} bytes" + (f", {sent / full:.1%} of {full:,} for whole blobs" if full else "")


def _text(value: object) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M}"
        case list():
            return ", ".join(map(_text, value))
        case dict():
            return ", ".join(f"{key}={_nested(item)}" for key, item in value.items())
    return str(value)


def _nested(value: object) -> str:
    """Brackets show where an inner list or mapping ends."""
    return f"({_text(value)})" if isinstance(value, list | dict) else _text(value)
