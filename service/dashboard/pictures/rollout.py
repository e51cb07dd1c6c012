"""The pictures of a rollout: its phases with their seats, and each guarded metric over time."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from blobtool.api.rollouts import MetricGuard, MetricSummary, Phase, Rollout, TrendPoint
from service.fleet.rules.phases import room

_MARGIN = 0.1


class Stage(NamedTuple):
    phase: Phase
    state: str
    seats: int
    taken: int
    end: int
    """How many devices are reached by its end."""


def stages_of(rollout: Rollout) -> list[Stage]:
    plan, progress, stages = rollout.plan, rollout.progress, []
    for number, phase in enumerate(plan.phases, 1):
        start, end = (room(plan, n, progress.eligible) for n in (number - 1, number))
        taken = min(max(progress.offered - start, 0), end - start)
        stages.append(Stage(phase, _state(rollout, number), end - start, taken, end))
    return stages


def _state(rollout: Rollout, number: int) -> str:
    """Nothing about a rollout that was taken back is shown as a success."""
    current = max(1, rollout.phase + (rollout.state == "awaiting_approval"))
    if number > current:
        return "not_started"
    if number == current or rollout.state == "rolled_back":
        return "overtaken" if rollout.is_overtaken and rollout.state == "running" else rollout.state
    return "completed"


class Chart(NamedTuple):
    """The new version, the rest, and the limit that follows the rest."""

    latest: MetricSummary
    lines: dict[str, list[tuple[float, float]]]
    """For `new`, `rest` and `limit`: points, in hundredths of the picture from its top left."""
    low: float
    high: float
    start: datetime
    end: datetime


def charts_of(guards: list[MetricGuard], trend: list[TrendPoint]) -> Iterator[Chart]:
    """One for each guard and build that has had a reading."""
    for guard in guards:
        by_build: dict[str | None, list[tuple[datetime, MetricSummary]]] = {}
        for point in trend:
            for seen in point.metrics:
                if seen.name == guard.name and (seen.new_mean, seen.rest_mean) != (None, None):
                    by_build.setdefault(seen.variant, []).append((point.at, seen))
        yield from (_chart(guard, history) for history in by_build.values())


def _chart(guard: MetricGuard, history: list[tuple[datetime, MetricSummary]]) -> Chart:
    readings = [(at, _heights(guard, seen)) for at, seen in history]
    heights = [height for _, some in readings for height in some.values()]
    margin = _MARGIN * (max(heights) - min(heights) or abs(heights[0]) or 1)
    low, high = min(heights) - margin, max(heights) + margin
    start, end = min(at for at, _ in history), max(at for at, _ in history)
    lines: dict[str, list[tuple[float, float]]] = {"limit": [], "rest": [], "new": []}
    for at, some in readings:
        across = (at - start) / (end - start) if end > start else 0.5
        for name, height in some.items():
            down = (high - height) / (high - low)
            lines[name].append((round(2 + 96 * across, 2), round(100 * down, 2)))
    return Chart(history[-1][1], lines, low, high, start, end)


def _heights(guard: MetricGuard, seen: MetricSummary) -> dict[str, float]:
    heights = {} if seen.new_mean is None else {"new": seen.new_mean}
    if (rest := seen.rest_mean) is not None:
        allowed = abs(rest) * guard.tolerance_percent / 100
        heights |= {
            "rest": rest,
            "limit": rest + (allowed if guard.better == "lower" else -allowed),
        }
    return heights
