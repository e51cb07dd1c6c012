"""Which version a partition should run.

The answer is a short list, best first, and a poll takes the first goal that can be offered now:

1. Keys to retire, which come before any model.
2. The model that a failed update overwrote in its one slot.
3. Its pin. Nothing follows a pin.
4. The way back, if the rollout that brought its version has been rolled back.
5. The newest rollout that targets it and whose version it can take. Older rollouts that once
   completed follow, so that a device is not left behind while the newest has not reached it.

The search through the rollouts stops at the one whose version the partition runs, so an older
rollout never takes it back. A version that was rolled back is passed over everywhere.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from blobtool.api.rollouts import RolloutPlan
from blobtool.release import Abilities
from service.fleet.rules.phases import ENDED, OFFERING
from service.fleet.rules.routes import Obstacle, Route, WantedVersion
from service.fleet.rules.scope import UNSETTLED, Scope, outside_scope
from service.fleet.rules.situation import (
    ABSENT,
    EarlierVersion,
    Situation,
    key_of_subject,
    read_history,
)
from service.fleet.rules.windows import window_is_open

HELD = Obstacle("held", "it waits for an operator: pin it again, or run `blobtool fleet --resume`")
NO_WAY_BACK = Obstacle(
    "no-way-back", "it had no model before, as far as the service knows: roll back --to one"
)
NOT_REPORTED = Obstacle("unreported", "it has not reported its abilities yet")
_ABSENT = Obstacle("partition", "the device has no such partition: pin it again, naming one")


@dataclass(frozen=True, eq=False)
class Rollout:
    """A rollout as polls see it. The fields are explained in the table `rollouts`."""

    id: int
    plan: RolloutPlan
    builds: tuple[str, ...]
    state: str = "running"
    phase: int = 1
    scope: Scope = field(default_factory=dict)
    has_completed: bool = False
    is_held: bool = False
    back_to: tuple[str, ...] = ()
    rolled_back_at: int = 0
    is_retired: bool = False

    @property
    def is_live(self) -> bool:
        return self.state not in ENDED and not self.is_retired

    @property
    def is_rolled_back(self) -> bool:
        return self.state == "rolled_back"

    @property
    def takes_everyone(self) -> bool:
        return self.phase > 0 and self.plan.phases[self.phase - 1].percent == 100

    def is_offering(self, wall: float) -> bool:
        return self.state in OFFERING and window_is_open(self.plan.windows, wall)


class Goal(NamedTuple):
    cause: str
    rollout: Rollout | None
    wanted: WantedVersion
    route: Route | Obstacle | None
    """None if the partition is there already."""

    @property
    def rollout_id(self) -> int | None:
        return self.rollout.id if self.rollout else None

    @property
    def obstacle(self) -> Obstacle | None:
        return self.route if isinstance(self.route, Obstacle) else None


class RegistryFacts(Protocol):
    """What the rules need to know of the registry. The catalog answers from its memory."""

    def firmware(self, situation: Situation) -> Abilities: ...

    def partition_for(self, plan: RolloutPlan, situation: Situation) -> str | Obstacle:
        """Which of the device's partitions the plan is for."""

    def route(self, situation: Situation, wanted: WantedVersion) -> Route | Obstacle: ...


@dataclass
class Goals:
    """The goals of one partition. `rollouts` is by id, newest first."""

    situation: Situation
    rollouts: Mapping[int, Rollout]
    is_targeted: Callable[[Rollout], bool]
    knowledge: RegistryFacts

    def all(self) -> list[Goal]:
        at = self.situation
        pin = WantedVersion((at.pinned,), force=at.is_pin_forced) if at.pinned else None
        if at.firmware_id is None or at.position == ABSENT:
            obstacle = _ABSENT if at.firmware_id else NOT_REPORTED
            return [Goal("pin", None, pin, obstacle)] if pin else []
        first = [*self._retirements(), *self._restoration()]
        if pin:
            goal = self._towards("pin", None, pin)
            return [*first, goal._replace(route=HELD) if at.is_held and goal.route else goal]
        return [*first, *self._by_rollouts()]

    def is_for(self, rollout: Rollout) -> bool:
        return self.is_in_target(rollout) and not self.is_other_product(rollout)

    def is_other_product(self, rollout: Rollout) -> bool:
        products = rollout.scope or rollout.plan.products
        return bool(products) and self.knowledge.firmware(self.situation).product not in products

    def is_in_target(self, rollout: Rollout) -> bool:
        """A device whose partition is in doubt is counted by its first."""
        if not self.is_targeted(rollout):
            return False
        chosen = self.knowledge.partition_for(rollout.plan, self.situation)
        if isinstance(chosen, Obstacle):
            return self.situation.position == 0
        return chosen == self.situation.name

    def has_version_of(self, rollout: Rollout) -> bool:
        at = self.situation
        if rollout.plan.action == "install":
            return at.active in rollout.builds
        firmware = self.knowledge.firmware(at)
        if rollout.plan.action == "clear":
            return at.active in (None, firmware.partition(at.name).builtin)
        return key_of_subject(rollout.builds[0]) not in firmware.key_ids

    def goal_in(self, rollout: Rollout, is_superseded: bool = False) -> Goal:
        """What this rollout would have the partition do, whatever the others want."""
        plan, at = rollout.plan, self.situation
        purpose = "superseded" if is_superseded else "named"
        wanted = WantedVersion(rollout.builds, purpose, plan.action, plan.force, model=plan.model)
        chosen = self.knowledge.partition_for(plan, at)
        if isinstance(chosen, Obstacle):
            return Goal("rollout", rollout, wanted, chosen)
        if self.has_version_of(rollout):
            return Goal("rollout", rollout, wanted, None)
        obstacle = outside_scope(rollout.scope, self.knowledge.firmware(at).product, at.name)
        return Goal("rollout", rollout, wanted, obstacle or self.knowledge.route(at, wanted))

    def way_back(self, undone: Rollout) -> tuple[Goal, int | None]:
        """Also the newest rollout that has no say once the partition is back."""
        if named := self._named_way_back(undone):
            return self._towards("rollback", undone, named), undone.id
        for entry in read_history(self.situation.history):
            withdrawn = self._withdrawal(entry, undone.id)
            if withdrawn is None:
                wanted = _returning_to(entry, undone.builds[0], "way-back", undone.plan.model)
                return self._towards("rollback", undone, wanted), entry.installed_by
            is_its_own = entry.installed_by in (withdrawn.id, None)
            if is_its_own and (named := self._named_way_back(withdrawn)):
                return self._towards("rollback", undone, named), withdrawn.id
        return Goal("rollback", undone, WantedVersion(()), NO_WAY_BACK), None

    def _towards(self, cause: str, rollout: Rollout | None, wanted: WantedVersion) -> Goal:
        if self.situation.active in wanted.builds:
            return Goal(cause, rollout, wanted, None)
        return Goal(cause, rollout, wanted, self.knowledge.route(self.situation, wanted))

    def _retirements(self) -> Iterator[Goal]:
        for rollout in self.rollouts.values():
            if rollout.plan.action == "retire-key" and rollout.is_live and self.is_for(rollout):
                yield self.goal_in(rollout)

    def _restoration(self) -> Iterator[Goal]:
        at = self.situation
        if at.lost_below is None or not at.history:
            return
        overwriter = self.rollouts.get(at.installed_by or 0)
        lost = read_history(at.history)[0]
        if (overwriter and overwriter.is_rolled_back) or self._withdrawal(lost, at.installed_by):
            return
        instead_of = overwriter.builds[0] if overwriter else at.pinned
        model = overwriter.plan.model if overwriter else None
        wanted = _returning_to(lost, instead_of, "restore", model)._replace(below=at.lost_below)
        goal = self._towards("rollback", None, wanted)
        yield goal._replace(route=HELD) if at.is_held else goal

    def _by_rollouts(self) -> list[Goal]:
        undone = self._undone()
        if undone is None:
            return self._forward(self.situation.installed_by)
        back, installed_by = self.way_back(undone)
        if back.route is None:
            named = self.rollouts.get(installed_by or 0)
            is_named = named is not None and named.is_rolled_back
            return self._forward(installed_by, above=named.id if named and is_named else 0)
        if undone.is_held:
            back = back._replace(route=HELD)
        # A newer rollout is also a way off the version, should the way back be shut.
        return [back, *self._forward(None, above=undone.id)]

    def _undone(self) -> Rollout | None:
        """The rolled-back rollout whose version this partition was given, if it was given one."""
        installer = self.rollouts.get(self.situation.installed_by or 0)
        if installer and not installer.is_rolled_back:
            return None
        # Boards get swapped, so one may run the version without having been offered it.
        for rollout in self.rollouts.values():
            if rollout is installer:
                break
            if self.situation.active in rollout.builds and self.is_for(rollout):
                return (installer or rollout) if rollout.is_rolled_back else None
        return installer

    def _forward(self, installed_by: int | None, above: int = 0) -> list[Goal]:
        goals: list[Goal] = []
        blocked: list[Goal] = []
        withdrawn: set[str] = set()
        for rollout in self.rollouts.values():
            if rollout.id <= above:
                break
            if rollout.plan.action == "retire-key":
                continue
            is_for = self.is_for(rollout)
            if rollout.is_rolled_back:
                if is_for and self._is_where_it_was_sent(rollout):
                    break
                withdrawn.update(rollout.builds if is_for else ())
                continue
            has_it = (is_for or rollout.id == installed_by) and self.has_version_of(rollout)
            may_offer = is_for and rollout.is_live and withdrawn.isdisjoint(rollout.builds)
            if may_offer and (rollout.has_completed or not goals):
                goal = self.goal_in(rollout, is_superseded=bool(goals or blocked))
                is_blocked = goal.obstacle not in (None, UNSETTLED)
                if not (is_blocked and goals):
                    (blocked if is_blocked else goals).append(goal)
                if rollout.state == "completed" and not is_blocked:
                    break
            if has_it:
                break
        return goals + blocked

    def withdrawer_of(self, rollout: Rollout) -> Rollout | None:
        """A newer rollout of the same version, whose roll-back has stopped this one too."""
        newer = (other for other in self.rollouts.values() if other.id > rollout.id)
        same = (o for o in newer if o.is_rolled_back and {*o.builds} & {*rollout.builds})
        return next(filter(self.is_for, same), None)

    def leaving(self, back: Goal) -> Rollout | None:
        """The rolled-back rollout whose version this way back takes the partition off.

        That is the goal's own, unless its roll-back has already returned the partition to an
        earlier version, which was rolled back in turn.
        """
        undone, active = back.rollout, self.situation.active
        if undone is None or active is None or active in undone.builds:
            return undone
        return self._withdrawal(EarlierVersion(active, None), undone.id) or undone

    def _is_where_it_was_sent(self, undone: Rollout) -> bool:
        return self.situation.active in undone.back_to and bool(self._named_way_back(undone))

    def _withdrawal(
        self, entry: EarlierVersion, undone: int | None, after: int = 0
    ) -> Rollout | None:
        """The version's newest rollout to this partition, if that was rolled back.

        One newer than `undone` does not clear the version, which must go through its phases.
        """
        for rollout in self.rollouts.values():
            is_relevant = rollout.is_rolled_back or not undone or rollout.id < undone
            if (
                is_relevant
                and entry.sha256 in rollout.builds
                and (rollout.id == entry.installed_by or self.is_for(rollout))
            ):
                is_withdrawn = rollout.is_rolled_back and rollout.rolled_back_at >= after
                return rollout if is_withdrawn else None
        return None

    def _named_way_back(self, undone: Rollout) -> WantedVersion | None:
        """What the operator rolled back `to`, unless that has been rolled back since."""
        if not undone.back_to:
            return None
        if self._withdrawal(
            EarlierVersion(undone.back_to[0], None), undone.id, undone.rolled_back_at
        ):
            return None
        has_run = {entry.sha256 for entry in read_history(self.situation.history)}
        return WantedVersion(
            undone.back_to, force=undone.plan.force or bool(has_run & {*undone.back_to})
        )


def _returning_to(
    entry: EarlierVersion, instead_of: str | None, purpose: str, model: str | None
) -> WantedVersion:
    """The application has worked with this version, so its interface needs no comparing."""
    claimed = (instead_of or "") if entry.installed_by is None else None
    return WantedVersion((entry.sha256,), purpose, force=True, claimed_before=claimed, model=model)


def why_blocked(goals: list[Goal]) -> str | None:
    """What keeps a partition from the newest version that is meant for it, if anything does."""
    obstacles = (goal.obstacle for goal in goals if goal.obstacle not in (None, UNSETTLED))
    return next((obstacle.message for obstacle in obstacles if obstacle), None)
