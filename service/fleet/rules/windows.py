"""Maintenance windows. They follow the wall clock, in their own time zones."""

from datetime import datetime, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from blobtool.api.rollouts import Day, Window

_DAYS: tuple[Day, ...] = get_args(Day)


def window_is_open(windows: list[Window], wall: float) -> bool:
    return not windows or any(_covers(window, wall) for window in windows)


def next_opening(windows: list[Window], wall: float) -> float | None:
    """None while one is open."""
    if window_is_open(windows, wall):
        return None
    return min(_next_start(window, wall) for window in windows)


def _covers(window: Window, wall: float) -> bool:
    local = datetime.fromtimestamp(wall, ZoneInfo(window.timezone))
    if window.start < window.end:
        inside = window.start <= local.time() < window.end
    else:
        inside = not window.end <= local.time() < window.start
    opened = local if local.time() >= window.start else local - timedelta(days=1)
    return inside and _opens_on(window, opened)


def _next_start(window: Window, wall: float) -> float:
    today = datetime.fromtimestamp(wall, zone := ZoneInfo(window.timezone)).date()
    starts = (datetime.combine(today + timedelta(days), window.start, zone) for days in range(8))
    return next(s.timestamp() for s in starts if s.timestamp() > wall and _opens_on(window, s))


def _opens_on(window: Window, day: datetime) -> bool:
    return not window.days or _DAYS[day.weekday()] in window.days
