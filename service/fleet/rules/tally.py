"""Where a rollout's devices stand. The dry run and every count use the same sorting."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from service.fleet.rules.goals import NOT_REPORTED, Goal, Goals, Rollout
from service.fleet.rules.routes import Obstacle, Route
from service.fleet.rules.scope import outside_scope
from service.fleet.rules.situation import Situation

ANSWERS = "confirmed", "failed", "reverted", "silent"


class PartitionGroup(NamedTuple):
    """Partitions that are alike in all that matters to one rollout."""

    situation: Situation
    targeted_by: frozenset[int]
    devices: int
    example: str
    first_id: int
    standing: str | None = None
    """The state of the rollout's attempt on them, as operators see it."""
    offered: str | None = None
    """The build that it was for."""
    refusal: str | None = None
    """If the devices refused it as beyond their firmware, in which words."""
    soaked: tuple[int, ...] = ()
    sent: int = 0
    full: int = 0

    def is_targeted(self, rollout: Rollout) -> bool:
        return rollout.id in self.targeted_by


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    """By the names of `Progress`."""
    present: list[PartitionGroup] = field(default_factory=list)
    """Offered the version, and still the rollout's."""
    waiting: list[tuple[PartitionGroup, Route]] = field(default_factory=list)
    incompatible: dict[Obstacle, list[PartitionGroup]] = field(
        default_factory=lambda: defaultdict(list)
    )
    stranded: dict[Obstacle, list[PartitionGroup]] = field(
        default_factory=lambda: defaultdict(list)
    )
    returning: list[tuple[PartitionGroup, Route]] = field(default_factory=list)
    overtaken_by: set[int] = field(default_factory=set)
    builds: dict[str, set[tuple[int | None, str]]] = field(default_factory=lambda: defaultdict(set))
    """For each build, the firmwares and partitions that get it."""

    def add(self, rollout: Rollout, group: PartitionGroup, goals: Goals) -> None:
        at = group.situation
        if at.firmware_id is None:
            return self.incompatible[NOT_REPORTED].append(group)
        wanted = goals.all()
        own = next((g for g in wanted if g.rollout is rollout and g.cause == "rollout"), None)
        self._add_result(rollout, group, goals, wanted)
        if self._stands(rollout, group, own):
            self._add_offered(rollout, group, own, _successors(rollout, goals, wanted))
        elif goals.is_for(rollout):
            self._add_unoffered(rollout, group, own, goals, wanted)
        elif not rollout.plan.named_products and goals.is_in_target(rollout):
            # The operator named no product, and may not have meant to leave this one out.
            product = goals.knowledge.firmware(at).product
            if obstacle := outside_scope(rollout.scope, product, at.name):
                self.incompatible[obstacle].append(group)

    def _stands(self, rollout: Rollout, group: PartitionGroup, own: Goal | None) -> bool:
        """An answer stays on the record. An open offer counts only while it would be repeated."""
        is_due = own is not None and isinstance(own.route, Route)
        if group.standing is None or group.refusal is not None:
            return False
        if group.standing == "confirmed":
            return not is_due or rollout.plan.action == "retire-key"
        return group.standing in ("failed", "reverted") or is_due or not rollout.is_live

    def _add_offered(
        self, rollout: Rollout, group: PartitionGroup, own: Goal | None, successors: list[int]
    ) -> None:
        standing = group.standing if group.standing in ANSWERS else "in_progress"
        self.counts.update({"offered": group.devices, str(standing): group.devices})
        if standing == "confirmed":
            self.counts.update(bytes_sent=group.sent, bytes_full=group.full)
        self.builds[str(group.offered)].add(group.situation[:2])
        if own:
            self.present.append(group)
        self.overtaken_by.update(successors)

    def _add_unoffered(
        self,
        rollout: Rollout,
        group: PartitionGroup,
        own: Goal | None,
        goals: Goals,
        wanted: list[Goal],
    ) -> None:
        at, successors = group.situation, _successors(rollout, goals, wanted)
        if goals.has_version_of(rollout):
            self.counts["current"] += group.devices
            self.builds[at.active or ""].add(at[:2])
        elif at.pinned and rollout.plan.action != "retire-key":
            self.counts["excluded"] += group.devices
        elif own is None and successors:
            self.counts.update(excluded=group.devices, overtaken=group.devices)
            self.overtaken_by.update(successors)
        elif group.refusal is not None:
            refusal = Obstacle("refused", f"it refused the update: {group.refusal}")
            self.incompatible[refusal].append(group)
        elif isinstance(route := (own or goals.goal_in(rollout)).route, Obstacle):
            self.incompatible[route].append(group)
        elif route and (own or not rollout.is_live):
            self.waiting.append((group, route))
            self.builds[route.sha256].add(group.situation[:2])
        else:
            self.counts["excluded"] += group.devices

    def _add_result(
        self, rollout: Rollout, group: PartitionGroup, goals: Goals, wanted: list[Goal]
    ) -> None:
        at = group.situation
        back = next((goal for goal in wanted if goal.cause == "rollback"), None)
        back = back if back and goals.leaving(back) is rollout else None
        if at.pinned in rollout.builds and at.active in rollout.builds:
            self.counts["pinned_to_version"] += group.devices
        elif (back or at.installed_by == rollout.id) and goals.has_version_of(rollout):
            self.counts["on_version"] += group.devices
        if not rollout.is_rolled_back:
            return
        if back and isinstance(back.route, Route):
            self.returning.append((group, back.route))
        elif back and back.obstacle:
            self.stranded[back.obstacle].append(group)
        elif (
            not wanted and at.installed_by and at.active in rollout.builds and goals.is_for(rollout)
        ):
            words = f"it got the version from rollout {at.installed_by}: roll that back too"
            self.stranded[Obstacle("other-rollout", words)].append(group)


def size_of(groups: list[PartitionGroup]) -> int:
    return sum(group.devices for group in groups)


def _successors(rollout: Rollout, goals: Goals, wanted: list[Goal]) -> list[int]:
    """The newer rollout that these partitions follow now, if there is one."""
    if rollout.plan.action == "retire-key":
        return []
    if withdrawer := goals.withdrawer_of(rollout):
        return [withdrawer.id]
    for goal in wanted:
        if goal.rollout and goal.rollout.plan.action != "retire-key" and not goal.obstacle:
            return [goal.rollout.id] if goal.rollout.id > rollout.id else []
    return []
