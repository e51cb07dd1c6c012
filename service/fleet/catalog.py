"""What a process remembers about rollouts and versions, so that an idle poll reads one row.

A `Catalog` is true for as long as the database's generation stays the same. `Lookups` answers the
rules' questions from it, and fills it from the database where it has a transaction.
"""

import json
import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sqlalchemy import select

from blobtool.api.rollouts import RolloutPlan
from blobtool.check import Finding
from blobtool.gate import choose_partition
from blobtool.release import Abilities
from service.core.context import Context, Transaction
from service.core.tables import InstanceRow
from service.fleet.abilities import load_firmware
from service.fleet.labels import TargetMatcher
from service.fleet.route_planner import CachedRegistry, RoutePlanner
from service.fleet.rules.goals import Goals, Rollout
from service.fleet.rules.routes import Obstacle, Route, WantedVersion
from service.fleet.rules.situation import Situation
from service.fleet.tables import RolloutRow
from service.registry.tables import VersionRow

_MOST_REMEMBERED = 100_000
_MOST_FIRMWARES = 1000
_PROVISIONAL_SECONDS = 1


class CacheMiss(Exception):
    """The answer needs the database, and there is no transaction."""


@dataclass
class Catalog:
    generation: int
    registry_generation: int
    """Routes and answers hold for as long as this stays the same."""
    key_id: str | None
    rollouts: dict[int, Rollout]
    """Newest first."""
    matchers: dict[int, TargetMatcher]
    full_until: dict[tuple[int, bool], float] = field(default_factory=dict)
    """By rollout, and by whether the device has a seat: until when it is not worth asking."""
    routes: dict[Hashable, tuple[Route | Obstacle, float]] = field(default_factory=dict)
    """Each with the uptime until which it holds."""
    answers: dict[Hashable, Any] = field(default_factory=dict)

    @cached_property
    def shipped(self) -> set[tuple[str, str, str]]:
        """The model, partition and blob of everything that a rollout has been settled for."""
        return {
            (rollout.plan.model, partition, sha256)
            for rollout in self.rollouts.values()
            for partitions in rollout.scope.values()
            for partition in partitions
            for sha256 in rollout.builds
        }


class CatalogCache:
    """Holds the newest catalog that this process has seen, and what outlasts a generation."""

    def __init__(self, context: Context) -> None:
        self.latest = Catalog(-1, -1, None, {}, {})
        self.firmwares: dict[int, Abilities] = {}
        self.planner = RoutePlanner(context)
        self._loading = threading.Lock()

    def current(self, tx: Transaction, generation: int | None = None) -> Catalog:
        """Call it before `tx.invalidate()`, or a change that is then undone would be remembered."""
        if (latest := self.latest).generation == generation:
            return latest
        query = select(InstanceRow.generation, InstanceRow.registry_generation, InstanceRow.key_id)
        number, registry, key_id = tx.session.execute(query).one()
        with self._loading:
            if (old := self.latest).generation != number:
                rollouts = _load_rollouts(tx)
                matchers = {
                    n: TargetMatcher.of(rollout.plan.target) for n, rollout in rollouts.items()
                }
                catalog = Catalog(number, registry, key_id, rollouts, matchers)
                if old.registry_generation == registry:
                    catalog.routes, catalog.answers = old.routes, old.answers
                self.latest = catalog
            return self.latest

    def lookups(self, tx: Transaction, uptime: float, generation: int | None = None) -> "Lookups":
        return Lookups(self, self.current(tx, generation), tx, uptime)


class Lookups:
    """For the length of one request or one count."""

    def __init__(
        self, catalogs: CatalogCache, catalog: Catalog, tx: Transaction | None, uptime: float
    ) -> None:
        self.catalog, self._tx, self._uptime = catalog, tx, uptime
        self._catalogs = catalogs
        self._planned: set[Hashable] = set()

    def goals(self, situation: Situation, labels: str) -> Goals:
        matchers = self.catalog.matchers
        return Goals(
            situation, self.catalog.rollouts, lambda r: matchers[r.id].matches(labels), self
        )

    def firmware(self, situation: Situation) -> Abilities:
        assert situation.firmware_id is not None
        return self.firmware_with_id(situation.firmware_id)

    def firmware_with_id(self, number: int) -> Abilities:
        known = self._catalogs.firmwares
        if (firmware := known.get(number)) is None:
            if len(known) > _MOST_FIRMWARES:
                known.clear()
            firmware = known[number] = load_firmware(self._transaction, number)
        return firmware

    def partition_for(self, plan: RolloutPlan, situation: Situation) -> str | Obstacle:
        if not situation.peers and plan.partition in (None, situation.name):
            return situation.name
        if plan.action == "retire-key" and not plan.partition:
            return self.firmware(situation).partitions[0].name
        return self.partition_of_model(plan.model, plan.partition, situation)

    def partition_of_model(self, model: str, asked: str | None, at: Situation) -> str | Obstacle:
        actives = json.loads(at.peers) if at.peers else {at.name: None}
        running = [name for name, sha256 in actives.items() if self._is_of(model, name, sha256)]
        chosen = choose_partition(list(actives), model, running, asked)
        if isinstance(chosen, Finding):
            return Obstacle(chosen.code, f"{chosen.message}: name the partition")
        return chosen

    def route(
        self, situation: Situation, wanted: WantedVersion, afresh: bool = False
    ) -> Route | Obstacle:
        """One that waits for a patch is worked out again by each transaction."""
        key = *situation[:2], situation.active, situation.floors, wanted
        routes = self.catalog.routes
        route, until = routes.get(key, (None, 0))
        is_recent = until > self._uptime and (self._tx is None or key in self._planned)
        if route and not afresh and (until == float("inf") or is_recent):
            return route
        route = self._catalogs.planner.plan(
            self._registry, self.firmware(situation), situation, wanted
        )
        is_final = route.is_ready if isinstance(route, Route) else route.code != "patch"
        if len(routes) > _MOST_REMEMBERED:
            routes.clear()
            self.catalog.answers.clear()
        routes[key] = route, float("inf") if is_final else self._uptime + _PROVISIONAL_SECONDS
        self._planned.add(key)
        return route

    @property
    def _transaction(self) -> Transaction:
        if self._tx is None:
            raise CacheMiss
        return self._tx

    @property
    def _registry(self) -> CachedRegistry:
        return CachedRegistry(self._transaction, self.catalog.key_id, self.catalog.answers)

    def _is_of(self, model: str, partition: str, sha256: str | None) -> bool:
        """Any publisher can push a copy of another model's blob, so a copy alone proves nothing."""
        if (model, partition, sha256) in self.catalog.shipped:
            return True
        first = self.catalog.answers.get((_first_model_having, sha256), ...)
        return model == (self._registry.ask(_first_model_having, sha256) if first is ... else first)


def _first_model_having(tx: Transaction, sha256: str | None) -> str | None:
    query = select(VersionRow.model).filter_by(sha256=sha256)
    return tx.session.scalar(query.order_by(VersionRow.id).limit(1))


def _load_rollouts(tx: Transaction) -> dict[int, Rollout]:
    in_use = select(VersionRow.id).where(
        VersionRow.sha256 == RolloutRow.sha256, ~VersionRow.retired
    )
    facts = "state", "phase", "scope", "has_completed", "is_held", "rolled_back_at"
    names = "id", "plan", "builds", "back_to", *facts
    query = select(*(getattr(RolloutRow, name) for name in names), in_use.exists().label("in_use"))
    rollouts = {}
    for row in tx.session.execute(query.order_by(RolloutRow.id.desc())):
        plan = RolloutPlan.model_validate(row.plan)
        rollouts[row.id] = Rollout(
            row.id,
            plan,
            tuple(row.builds),
            back_to=tuple((row.back_to or "").split()),
            is_retired=plan.action == "install" and not row.in_use,
            **{name: getattr(row, name) for name in facts},
        )
    return rollouts
