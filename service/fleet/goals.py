"""Which version a device's partition should run. No I/O.

A model that a failed update overwrote comes first, then a pin, then a roll-back of what it runs,
then the newest rollout that targets it and whose version it can run.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from blobtool.api.rollouts import RolloutPlan
from service.fleet.labels import Matcher
from service.fleet.rules import ENDED, OFFERING, window_is_open


class Place(NamedTuple):
    """What decides a partition's goal. Partitions that are equal in this are counted together."""

    build_id: int | None
    name: str
    position: int
    active: str | None
    floors: str
    pinned: str | None
    installed_by: int | None
    previous: str | None
    lost: str | None


@dataclass(frozen=True)
class Live:
    """A rollout as polls see it."""

    id: int
    sha256: str
    state: str
    plan: RolloutPlan
    matcher: Matcher
    back_to: str | None = None
    retired: bool = False

    def covers(self, place: Place) -> bool:
        return place.name == self.plan.partition if self.plan.partition else place.position == 0

    def is_offering(self, now: float) -> bool:
        return self.state in OFFERING and window_is_open(self.plan.windows, now)


class Goal(NamedTuple):
    cause: str
    sha256: str | None
    rollout: Live | None = None
    blocked: str | None = None
    """Why it cannot be offered."""

    @property
    def rollout_id(self) -> int | None:
        return self.rollout.id if self.rollout else None


def goal_of(
    place: Place,
    rollouts: Mapping[int, Live],
    targets: Callable[[Live], bool],
    obstacle: Callable[[Place, str], str | None],
) -> Goal | None:
    """`rollouts` is newest first. `obstacle` says why the place cannot take a version."""

    def towards(cause: str, sha256: str, rollout: Live | None = None) -> Goal:
        blocked = None if sha256 == place.active else obstacle(place, sha256)
        return Goal(cause, sha256, rollout, blocked)

    if place.lost and not (restoring := towards("rollback", place.lost)).blocked:
        return restoring
    if place.pinned:
        return towards("pin", place.pinned)
    goal = _by_rollout(place, rollouts, targets, towards)
    installer = rollouts.get(place.installed_by or 0)
    if installer is None or installer.state != "rolled_back":
        return goal
    if goal and goal.sha256 == place.active and (goal.rollout_id or 0) > installer.id:
        return goal
    if back := installer.back_to or place.previous:
        way_back = towards("rollback", back, installer)
    else:
        way_back = Goal("rollback", None, installer, "it had no model before: roll back `to` one")
    is_newer = goal and not goal.blocked and (goal.rollout_id or 0) > installer.id
    return goal if way_back.blocked and is_newer else way_back


def _by_rollout(
    place: Place,
    rollouts: Mapping[int, Live],
    targets: Callable[[Live], bool],
    towards: Callable[[str, str, Live], Goal],
) -> Goal | None:
    first_blocked = None
    withdrawn = set()
    for rollout in rollouts.values():
        if not (rollout.covers(place) and targets(rollout)):
            continue
        if rollout.state in ENDED or rollout.retired:
            if place.active and place.active in (rollout.sha256, rollout.back_to):
                break  # It stays where this rollout left it, whatever older ones want.
            if rollout.state == "rolled_back":
                withdrawn.add(rollout.sha256)
        elif rollout.sha256 not in withdrawn:
            goal = towards("rollout", rollout.sha256, rollout)
            if not goal.blocked:
                return goal
            first_blocked = first_blocked or goal
    return first_blocked
