"""A rollout's states and the rules that move it. There is no I/O here, and time is passed in."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from fractions import Fraction
from typing import get_args
from zoneinfo import ZoneInfo

from blobtool.api.rollouts import Day, HaltRules, MetricGuard, Progress, RolloutPlan, Window
from service.core.errors import Conflict

_STOPS = {"abort": "aborted", "roll-back": "rolled_back"}
TRANSITIONS: dict[str, dict[str, str]] = {
    "running": {
        "advance": "running",
        "ask": "awaiting_approval",
        "finish": "completed",
        "halt": "halted",
        "pause": "paused",
        "retry": "running",
        **_STOPS,
    },
    "awaiting_approval": {
        "approve": "running",
        "halt": "halted",
        "pause": "paused",
        "retry": "running",
        **_STOPS,
    },
    "paused": {"resume": "running", "retry": "paused", **_STOPS},
    "halted": {"resume": "running", "retry": "running", **_STOPS},
    "completed": {"halt": "halted", "pause": "paused", "retry": "running", **_STOPS},
    "aborted": {"roll-back": "rolled_back"},
    "rolled_back": {"retry": "rolled_back", "roll-back": "rolled_back"},
}
"""State, then event, then the next state."""

OFFERING = "running", "awaiting_approval", "completed"
"""Devices may take the seats of the phases that have started."""
ENDED = "aborted", "rolled_back"
UNFINISHED = "running", "awaiting_approval", "paused", "halted"
_OWN_EVENTS = "advance", "ask", "finish", "halt"
_TROUBLES = {"failed": "failed", "reverted": "reverted", "silent": "went silent"}
_DAYS: tuple[Day, ...] = get_args(Day)


@dataclass(frozen=True)
class Position:
    state: str = "running"
    phase: int = 0
    """How many phases have started."""
    reason: str = ""
    soak_until: float | None = None
    forgiven: Mapping[str, int] = field(default_factory=dict)
    """What an operator accepted by resuming: troubled devices, and the phase for each metric."""


def start(plan: RolloutPlan) -> tuple[Position, list[str]]:
    return _next_phase(plan, Position())


def command(position: Position, action: str, plan: RolloutPlan, progress: Progress) -> Position:
    """Carry out an operator's action, or refuse it."""
    if action not in TRANSITIONS[position.state]:
        possible = [event for event in TRANSITIONS[position.state] if event not in _OWN_EVENTS]
        raise Conflict(
            f"a rollout that is {position.state.replace('_', ' ')} cannot take `{action}`. "
            f"It can take: {', '.join(possible)}."
        )
    keeps_reason = TRANSITIONS[position.state][action] in ENDED and position.state != "running"
    moved = _moved(position, action, position.reason if keeps_reason else "")
    if action == "approve":
        return replace(moved, phase=position.phase + 1)
    if action == "retry":
        return replace(moved, forgiven={})
    if action == "resume" and position.state == "halted":
        forgiven = {trouble: getattr(progress, trouble) for trouble in _TROUBLES}
        for guard, _ in _worse_metrics(plan.halt, progress):
            forgiven[f"metric:{guard.name}"] = position.phase
        return replace(moved, forgiven=forgiven)
    return moved


def judge(
    position: Position, plan: RolloutPlan, progress: Progress, now: float
) -> tuple[Position, list[str]]:
    """What a rollout does by itself, given a fresh count: its next position, and the events."""
    if "halt" not in TRANSITIONS[position.state]:
        return position, []
    if reason := next(_halt_reasons(position, plan.halt, progress), None):
        halted = _moved(position, "halt", reason)
        if plan.halt.roll_back:
            return _moved(halted, "roll-back", reason), ["halt", "roll-back"]
        return halted, ["halt"]
    if position.state != "running":
        return position, []
    if position.phase == 0:
        return _next_phase(plan, position)
    if reason := _waiting_for(position, plan, progress, now):
        return replace(position, reason=reason, soak_until=None), []
    soak_until = position.soak_until or now + plan.phases[position.phase - 1].soak_seconds
    if now < soak_until:
        until = datetime.fromtimestamp(soak_until, ZoneInfo("UTC"))
        reason = f"phase {position.phase} soaks until {until:%Y-%m-%d %H:%M:%S} UTC"
        return replace(position, reason=reason, soak_until=soak_until), []
    return _next_phase(plan, position)


def room(plan: RolloutPlan, phase: int, eligible: int) -> int:
    """How many devices the first `phase` phases take. Any share of a fleet is at least one."""
    return _share(plan.phases[phase - 1].percent, eligible) if phase else 0


def window_is_open(windows: list[Window], now: float) -> bool:
    return not windows or any(_covers(window, now) for window in windows)


def _covers(window: Window, now: float) -> bool:
    local = datetime.fromtimestamp(now, ZoneInfo(window.timezone))
    if window.start < window.end:
        inside = window.start <= local.time() < window.end
    else:
        inside = not window.end <= local.time() < window.start
    opened = local if local.time() >= window.start else local - timedelta(days=1)
    return inside and (not window.days or _DAYS[opened.weekday()] in window.days)


def _share(percent: float, count: int) -> int:
    return math.ceil(Fraction(str(percent)) * count / 100)


def _moved(position: Position, event: str, reason: str = "") -> Position:
    state = TRANSITIONS[position.state][event]
    return replace(position, state=state, reason=reason, soak_until=None)


def _next_phase(plan: RolloutPlan, position: Position) -> tuple[Position, list[str]]:
    if position.phase == len(plan.phases):
        return _moved(position, "finish"), ["finish"]
    if plan.phases[position.phase].approval:
        return _moved(position, "ask", f"phase {position.phase + 1} needs approval"), ["ask"]
    return replace(_moved(position, "advance"), phase=position.phase + 1), ["advance"]


def _waiting_for(position: Position, plan: RolloutPlan, progress: Progress, now: float) -> str:
    is_last = position.phase == len(plan.phases)
    if not progress.eligible:
        done = progress.current and len(plan.phases) == 1
        return "" if done else "waiting for a device that needs this version and can run it"
    seats = room(plan, position.phase, progress.eligible)
    needed = seats if is_last else _share(plan.advance_percent, seats)
    answered = progress.offered - progress.in_progress
    if answered < needed:
        closed = "" if window_is_open(plan.windows, now) else ", and for a maintenance window"
        return f"waiting for {needed - answered} more of {seats} devices to answer{closed}"
    return "" if progress.confirmed else "waiting for a device to confirm it"


def _halt_reasons(position: Position, rules: HaltRules, progress: Progress) -> Iterator[str]:
    sample = max(progress.offered, min(rules.min_devices, progress.reached))
    for trouble, verb in _TROUBLES.items():
        count, limit = getattr(progress, trouble), getattr(rules, f"{trouble}_percent")
        if (count - position.forgiven.get(trouble, 0)) * 100 > limit * sample:
            yield f"{count} of {progress.offered} devices {verb}, and the limit is {limit:g}%"
    for guard, words in _worse_metrics(rules, progress):
        if position.forgiven.get(f"metric:{guard.name}") != position.phase:
            yield words


def _worse_metrics(rules: HaltRules, progress: Progress) -> Iterator[tuple[MetricGuard, str]]:
    summaries = {summary.name: summary for summary in progress.metrics}
    for guard in rules.metrics:
        seen = summaries.get(guard.name)
        if seen is None or min(seen.new_devices, seen.rest_devices) < guard.min_devices:
            continue
        new, rest = seen.new_mean or 0, seen.rest_mean or 0
        loss = rest - new if guard.better == "higher" else new - rest
        if loss * 100 > guard.tolerance_percent * abs(rest):
            yield (
                guard,
                f"{guard.name} is {new:.4g} on the new version and {rest:.4g} on the rest, "
                f"which is more than {guard.tolerance_percent:g}% worse",
            )
