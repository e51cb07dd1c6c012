"""Durations, shares, pairs, time windows and lists of operators, as people type them in options."""

import math
import re
from collections.abc import Iterable

import typer

from blobtool.errors import BlobtoolError

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_UNIT = r"s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?"
_SPAN = re.compile(rf"(\d{{1,9}}(?:\.\d{{1,9}})?)({_UNIT})(?![a-z])")
_DAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_TIMES = re.compile(r"(\d\d?):(\d\d) ?[-–] ?(\d\d?):(\d\d)")
_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_LAST = re.compile(r"last[ -]?(\d{0,9})")


def seconds(text: str) -> float:
    """A number without a unit is refused: 30 may mean seconds, minutes or days."""
    plain = "".join(text.lower().split())
    if plain != "0" and (not plain or _SPAN.sub("", plain)):
        raise typer.BadParameter(f"'{text}' is not a duration. Write it like 90s, 10m, 2h or 7d.")
    return sum(float(count) * _UNITS[unit[0]] for count, unit in _SPAN.findall(plain))


def number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise typer.BadParameter(f"'{text}' is not a number. Write it like 5 or 0.93.")


def percent(text: str) -> float:
    return number(text.strip().removesuffix("%"))


def split(texts: Iterable[str] | None) -> list[str]:
    """An option may be repeated, or hold a list with commas."""
    return [part.strip() for text in texts or () for part in text.split(",") if part.strip()]


def pairs(texts: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not key or not equals:
            raise typer.BadParameter(f"'{text}' is not a pair. Write it as KEY=VALUE.")
        if found.setdefault(key, value) != value:
            raise typer.BadParameter(f"{key} is given two values. Keep one.")
    return found


def metrics(texts: Iterable[str] | None) -> dict[str, float]:
    return {name: number(value) for name, value in pairs(texts).items()}


def guard(text: str) -> dict[str, object]:
    """`confidence:higher` or `latency_ms:lower:20%`."""
    found = re.fullmatch(r"(?i)(.+?):\s*(higher|lower)\s*(?::(.+))?", text.strip())
    if not found:
        raise typer.BadParameter(
            f"'{text}' is not a guard. Write it like confidence:higher or latency_ms:lower:20%."
        )
    tolerance = {"tolerance_percent": percent(found[3])} if found[3] else {}
    return {"name": found[1].strip(), "better": found[2].lower(), **tolerance}


def window(text: str) -> dict[str, object]:
    """`22:00-06:00`, with days before it and a time zone after it if wanted."""
    if (times := _TIMES.search(text)) is None:
        raise typer.BadParameter(
            f"'{text}' is not a window. Write it like 'mon-fri 22:00-06:00 Europe/Berlin'."
        )
    start, end = (f"{int(times[at]):02}:{times[at + 1]}".replace("24:00", "00:00") for at in (1, 3))
    days = re.sub(r"\s*[-–]\s*", "-", text[: times.start()].lower()).replace(",", " ").split()
    listed = list(dict.fromkeys(day for span in days for day in _days(span)))
    zone = text[times.end() :].strip() or "UTC"
    return {"start": start, "end": end, "days": listed, "timezone": zone}


def _days(span: str) -> list[str]:
    first, _, last = span.partition("-")
    start, end = _day(first), _day(last or first)
    return [_DAYS[(start + step) % 7][:3] for step in range((end - start) % 7 + 1)]


def _day(text: str) -> int:
    for index, day in enumerate(_DAYS):
        if len(text) >= 2 and day.startswith(text):
            return index
    raise typer.BadParameter(f"'{text}' is not a day. Write days like mon-fri or sat,sun.")


def parse_operators(text: str, count: int) -> list[int]:
    """The sorted indices that `all`, `none`, `last2` or `1-5,7` means among `count` operators."""
    plain = re.sub(r"\s*(?:[-–—]|\.\.)\s*", "-", " ".join(text.lower().split())).strip("[] ")
    if plain in ("all", "none"):
        return list(range(count if plain == "all" else 0))
    if last := _LAST.fullmatch(plain):
        wanted = int(last[1] or 1)
        if wanted > count:
            raise BlobtoolError(f"the model has only {count} operators. Choose fewer, or `all`.")
        return list(range(count - wanted, count))
    words = re.findall(r"[^,; ]+", plain) or [""]
    return sorted({index for word in set(words) for index in _indices(word, text, count)})


def _indices(word: str, text: str, count: int) -> range:
    found = _RANGE.fullmatch(word)
    if found is None or (first := int(found[1])) > (last := int(found[2] or first)):
        raise BlobtoolError(f"'{text}' is no list of operators. Write it like 1-5,7 or last2.")
    if last >= count:
        raise BlobtoolError(f"there is no operator {last}. Count from 0 to {count - 1}.")
    return range(first, last + 1)
