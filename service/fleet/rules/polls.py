"""What a poll leads to, for one partition."""

from typing import Literal

from service.fleet.rules.attempts import Attempt
from service.fleet.rules.goals import Goal
from service.fleet.rules.partitions import PartitionState
from service.fleet.rules.routes import Route
from service.fleet.rules.scope import UNSETTLED

Step = Literal["rest", "repeat", "withhold", "cancel", "look"]
"""`look` means that nothing is under way, so the goals are tried in turn."""


def next_step(state: PartitionState, goals: list[Goal], has_one_slot: bool, wall: float) -> Step:
    last = state.attempt
    is_half_written = has_one_slot and state.details.get("updating")
    if last and last.is_open and is_half_written and not state.situation.is_held:
        return "repeat"  # It has no model until it finishes, whatever became of the rollout.
    if state.trial:
        return "rest"
    if last is None or not (last.is_open or last.is_owed_retry):
        return "look"
    goal = next((goal for goal in goals if serves(last, goal)), None)
    if goal is None or goal.route is None or goal.obstacle:
        return "cancel"
    if not last.is_open:
        return "look"
    may_finish = _may_finish(goal, last) and not state.situation.is_held
    return "repeat" if _may_offer(goal, wall) or may_finish else "withhold"


def candidates(state: PartitionState, goals: list[Goal], wall: float) -> list[Goal]:
    """The goals that are worth an offer now, best first."""
    last = state.attempt
    return [
        goal
        for goal in goals
        if goal.route is not None
        and goal.obstacle in (None, UNSETTLED)
        and _may_offer(goal, wall)
        and not (last and serves(last, goal) and is_settled(last))
    ]


def is_settled(earlier: Attempt) -> bool:
    """Whether an attempt rules out another at the same goal."""
    awaits_status = earlier.action == "retire-key" and earlier.state == "confirmed"
    return earlier.has_given_up or (awaits_status and bool(earlier.counts))


def due_goals(goals: list[Goal], failures: list[Attempt]) -> list[Goal]:
    """The changes of model that have a route and have not been given up, best first."""
    return [
        goal
        for goal in goals
        if isinstance(goal.route, Route)
        and goal.wanted.action != "retire-key"
        and not any(serves(failure, goal) for failure in failures)
    ]


def why_given_up(goals: list[Goal], failures: list[Attempt]) -> str | None:
    for goal in goals:
        for failure in failures if goal.route else ():
            if serves(failure, goal):
                way_on = (
                    "pin it again" if goal.cause == "pin" else f"retry rollout {goal.rollout_id}"
                )
                return f"its update to {failure.new[:12]} {failure.state}: {way_on}"
    return None


def serves(attempt: Attempt, goal: Goal) -> bool:
    is_same = attempt.cause == goal.cause and attempt.rollout == goal.rollout_id
    return is_same and attempt.new in goal.wanted.builds


def _may_offer(goal: Goal, wall: float) -> bool:
    """Pins and roll-backs wait for nothing."""
    return goal.cause != "rollout" or (goal.rollout is not None and goal.rollout.is_offering(wall))


def _may_finish(goal: Goal, last: Attempt) -> bool:
    """A pause, or the end of a window, lets a download finish. A halt or a restore does not."""
    return last.state == "downloading" and not (goal.rollout and goal.rollout.state == "halted")
