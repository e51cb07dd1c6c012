"""A rollout's phases, each with the seats that it adds."""

from typing import NamedTuple

from blobtool.api.rollouts import Phase, Rollout
from service.fleet.rules.phases import room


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
