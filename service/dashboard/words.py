"""Numbers, times and states as the pages write them."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

_SPANS = ("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1)
# A message may also start with somebody's name for a thing, which must keep its case.
_OPENER = re.compile(
    r"(an?|another|choose|each|its?|no|none|only|overtaken|phase|rollout|tensors|th[a-z]+|unknown"
    r"|version|waiting|what|your) "
)

TONES = {
    "good": ("confirmed", "completed", "healthy", "added"),
    "busy": ("running", "offered", "downloading", "trial", "updating", "changed"),
    "warn": (
        "awaiting_approval",
        "held",
        "paused",
        "silent",
        "retrying",
        "blocked",
        "stalled",
        "cannot_run_it",
    ),
    "bad": ("halted", "failed", "reverted", "failing", "retrained", "removed"),
}
"""The colour of each state's badge. Any other state is grey."""


def tone(state: str) -> str:
    return next((name for name, states in TONES.items() if state in states), "plain")


def count(value: float) -> str:
    return f"{value:,.0f}"


def size(value: float) -> str:
    for unit in "B", "KiB", "MiB", "GiB":
        if value < 1024:
            return f"{value:,.0f} {unit}" if unit == "B" or value >= 100 else f"{value:.1f} {unit}"
        value /= 1024
    return f"{value:,.1f} TiB"


def percent(part: float, whole: float = 1) -> str:
    """It says 0% and 100% only when that is exact."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1:
        return "<0.1%"
    if 99.9 < share < 100:
        return ">99.9%"
    return f"{share:,.1f}".removesuffix(".0") + "%"


def length(part: float, whole: float) -> str:
    """An SVG length, within its picture."""
    return f"{min(100, max(0, 100 * part / whole)) if whole else 0:.3f}%"


def figure(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def span(seconds: float) -> str:
    """In the largest unit that states it exactly."""
    unit, step = next((pair for pair in _SPANS if seconds % pair[1] == 0), _SPANS[-1])
    return f"{seconds / step:g} {unit}{'' if seconds == step else 's'}"


def ago(moment: datetime, now: float) -> str:
    passed = now - moment.timestamp()
    if passed >= 30 * 86400:
        return f"{moment.astimezone(UTC):%Y-%m-%d}"
    step = next((step for _, step in _SPANS[:-1] if passed >= step), None)
    return f"{span(passed // step * step)} ago" if step else "just now"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def opening(moment: datetime | float, zone: str, now: float) -> str:
    """A time to come, on the clock of a window's zone."""
    wall = moment.timestamp() if isinstance(moment, datetime) else moment
    local, wait = datetime.fromtimestamp(wall, ZoneInfo(zone)), max(wall - now, 60)
    step = next(step for _, step in _SPANS if wait >= 2 * step or step == 60)
    return f"{local:%a %Y-%m-%d %H:%M} {zone}, in {span(round(wait / step) * step)}"


def is_hash(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9a-f]{64}", value))


def actor(text: str) -> str:
    """The audit log's `role:name`."""
    role, _, name = text.partition(":")
    return role if name in ("", role) else f"{name} ({role})"


def sentence(text: str) -> str:
    """The service's messages start in lower case, and some have no full stop."""
    text = text[0].upper() + text[1:] if _OPENER.match(text) else text
    return text if text.endswith((".", "?", "!")) else f"{text}."
