"""How an attempt moves, and what a poll leads to. No I/O."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from service.fleet.goals import Goal

OPEN = "offered", "downloading", "trial"
FAILED = "failed", "reverted"
_ORDER = "offered", "downloading", "cancelled", "trial", "failed", "reverted", "confirmed"

Step = Literal["rest", "start", "repeat", "cancel"]


class Last(NamedTuple):
    """A partition's latest attempt."""

    cause: str
    rollout: int | None
    new: str
    state: str
    retry: str | None
    counts: bool

    def serves(self, goal: Goal | None) -> bool:
        return goal is not None and self[:3] == (goal.cause, goal.rollout_id, goal.sha256)

    @property
    def is_final_failure(self) -> bool:
        return self.state in FAILED and bool(self.counts) and not self.retry


def is_restoring(cause: str, rollout: int | None) -> bool:
    """Giving a one-slot device its lost model back. That comes between a rollout's tries."""
    return cause == "rollback" and rollout is None


def supersedes(reported: str, state: str) -> bool:
    """States only move one way, so the same reports in any order and number end alike."""
    return _ORDER.index(reported) > _ORDER.index(state)


def next_step(
    goal: Goal | None,
    active: str | None,
    trial: str | None,
    last: Last | None,
    now: float,
    full_until: Mapping[tuple[int, bool], float],
) -> Step:
    if trial:
        return "rest"
    if last and last.state in OPEN:
        if goal is None or goal.blocked or not last.serves(goal):
            return "cancel"
        return "repeat" if _may_offer(goal, now) or _may_finish(goal, last) else "rest"
    interrupts = goal is not None and is_restoring(goal.cause, goal.rollout_id)
    if last and last.retry and last.counts and not (last.serves(goal) or interrupts):
        return "cancel"
    if goal is None or goal.blocked or goal.sha256 == active or not _may_offer(goal, now):
        return "rest"
    has_seat = last is not None and last.serves(goal) and bool(last.counts)
    if last and has_seat and last.is_final_failure:
        return "rest"
    has_seat = has_seat or (last is not None and is_restoring(last.cause, last.rollout))
    is_full = goal.cause == "rollout" and full_until.get((goal.rollout_id or 0, has_seat), 0) > now
    return "rest" if is_full else "start"


def _may_offer(goal: Goal, now: float) -> bool:
    """Pins and roll-backs wait for nothing."""
    return goal.cause != "rollout" or (goal.rollout is not None and goal.rollout.is_offering(now))


def _may_finish(goal: Goal, last: Last) -> bool:
    """A pause, or the end of a window, lets a download finish. A halt does not."""
    return last.state == "downloading" and not (goal.rollout and goal.rollout.state == "halted")
