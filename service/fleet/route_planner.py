"""Gathers what the gate and rules/routes.py need in order to say how a partition gets a version."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

from blobtool.delta import Profile, read_header
from blobtool.gate import Decision, Outline, decide
from blobtool.release import Abilities, Needs, Partition, Release
from service.core.context import Context, Transaction
from service.core.store import patch_key
from service.fleet.abilities import abilities_in, firmware_text
from service.fleet.rules import routes
from service.fleet.rules.routes import Obstacle, Patch, Route, Signer, VersionFacts, WantedVersion
from service.fleet.rules.situation import Situation, key_of_subject
from service.registry.deltas import find_delta, profile_for
from service.registry.encryption import key_ids_of
from service.registry.lookup import is_retired, load_blob, version_with_hash
from service.registry.releases import (
    last_sequence,
    numbers_taken,
    products_given,
    release_numbered,
    stored_releases,
)
from service.registry.tables import NO_BASE

Answer = TypeVar("Answer")
_MOST_DECISIONS = 1000
_HEADER_SIZE = 160


class CachedRegistry:
    """Asks the database, and remembers answers that hold until the registry's next generation."""

    def __init__(self, tx: Transaction, key_id: str | None, memory: dict[Hashable, Any]) -> None:
        self.tx, self.key_id, self._memory = tx, key_id, memory

    def ask(self, lookup: Callable[..., Answer], *about: Hashable) -> Answer:
        if (answer := self._memory.get(key := (lookup, *about), ...)) is ...:
            answer = self._memory[key] = lookup(self.tx, *about)
        return cast(Answer, answer)

    def patch(self, result: str, profile: Profile, base: str | None) -> Patch:
        patch = self.ask(_find_patch, result, profile, base)
        if patch.state != "ready":
            self._memory.pop((_find_patch, result, profile, base), None)
        return patch


class RoutePlanner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._decide = lru_cache(_MOST_DECISIONS)(self._ask_gate)

    def plan(
        self,
        registry: CachedRegistry,
        firmware: Abilities,
        situation: Situation,
        wanted: WantedVersion,
    ) -> Route | Obstacle:
        """The route to the first build that has one. Otherwise, what stops the plainest."""
        abilities = abilities_in(firmware, situation)
        if wanted.action != "install":
            return _order(registry, abilities, wanted)
        if obstacle := routes.encryption_obstacle(
            abilities, registry.ask(key_ids_of, abilities.product)
        ):
            return obstacle
        for sha256 in wanted.builds:
            route = self._install(registry, abilities, wanted, sha256)
            if isinstance(route, Route):
                break
        return route

    def _install(
        self, registry: CachedRegistry, abilities: Abilities, wanted: WantedVersion, sha256: str
    ) -> Route | Obstacle:
        if registry.ask(_facts, sha256) is None:
            return Obstacle("missing", f"the service does not have version {sha256[:12]}: push it")
        successor = wanted.claimed_before
        if successor is not None and (
            doubt := registry.ask(_doubt, sha256, successor, wanted.model)
        ):
            return doubt
        partition = abilities.partition()
        running = partition.active if registry.ask(_facts, partition.active) else None
        decision = self._decide(sha256, running, firmware_text(abilities), wanted.force)
        if obstacle := routes.obstacle_in(decision):
            return obstacle
        assert decision.plan
        retired = wanted.purpose != "named" and registry.ask(is_retired, sha256)
        release = _release(registry, decision.plan.release, abilities, wanted, retired)
        if isinstance(release, Obstacle):
            return release
        find = partial(registry.patch, sha256, profile_for(decision.plan.profile, release.needs))
        is_secret = running and registry.ask(
            _is_anothers, running, sha256, abilities.product, wanted.model
        )
        base = None if wanted.full_image or is_secret else running
        patch = routes.choose_patch(partition, base, find)
        if isinstance(patch, Obstacle):
            return patch
        overridden = tuple(error.message for error in decision.overridden)
        return Route(sha256, release, patch, overridden, abilities.encryption_key_id)

    def _ask_gate(self, sha256: str, running: str | None, firmware: str, force: bool) -> Decision:
        blob = load_blob(self._context, sha256)
        abilities = Abilities.model_validate_json(firmware)
        before = load_blob(self._context, running) if running else _outline(abilities.partition())
        return decide(blob, abilities, running=before, force=force)


def _outline(partition: Partition) -> Outline | None:
    """What the device says of a running model that was never pushed."""
    needs = Needs(io=partition.running_io, accelerator=partition.running_accelerator)
    return Outline(needs) if needs.io else None


def _find_patch(tx: Transaction, result: str, profile: Profile, base: str | None) -> Patch:
    row = find_delta(tx, base or NO_BASE, result, profile)
    if row is None:
        return Patch(base, profile)
    size = body_size = row.size or 0
    if profile.window and row.digest:
        head = tx.context.store.get_range(patch_key(row.digest), 0, min(size, _HEADER_SIZE))
        body_size = read_header(head).body_size
    return Patch(base, profile, row.state, row.id, size, body_size, row.error)


def _order(
    registry: CachedRegistry, abilities: Abilities, wanted: WantedVersion
) -> Route | Obstacle:
    (subject,) = wanted.builds
    order = Release(abilities.product, abilities.partition().name, 0, action="clear")
    if wanted.action == "retire-key":
        order = replace(order, action="retire-key", retired_key=key_of_subject(subject))
    release = _release(registry, order, abilities, wanted, False)
    return release if isinstance(release, Obstacle) else Route(subject, release, None)


def _release(
    registry: CachedRegistry,
    unsigned: Release,
    abilities: Abilities,
    wanted: WantedVersion,
    retired: bool,
) -> Release | Obstacle:
    tx, key_id = registry.tx, registry.key_id
    signer, ours = None, replace(unsigned, key_id=key_id)
    if key_id:
        floor = replace(ours, sequence=abilities.partition().floor_for(key_id))
        highest = tx.context.settings.max_floor
        signer = Signer(key_id, last_sequence(tx, ours) if floor.sequence > highest else highest)
        if wanted.purpose == "restore" and release_numbered(tx, floor):
            signer = None  # That number is given, to this version or another.
    stored = stored_releases(tx, unsigned)
    if key_id:  # A key that anyone can make must not stand in for ours where a device lists none.
        stored = [release for release in stored if release.key_id in (key_id, *abilities.key_ids)]
    may_sign = abilities.key_ids[-1:] if unsigned.retired_key else abilities.key_ids
    taken = registry.ask(numbers_taken, unsigned.product, unsigned.partition, may_sign)
    return routes.choose_release(unsigned, abilities, wanted, stored, signer, retired, taken)


def _is_anothers(tx: Transaction, base: str, result: str, product: str, model: str | None) -> bool:
    """A delta gives much of its base away, and a release shows a base's hash to any onlooker."""
    products = products_given(tx, base)
    if not products or product in products:
        return False
    return _doubt(tx, base, result, model) is not None


def _doubt(tx: Transaction, sha256: str, came_before: str, model: str | None) -> Obstacle | None:
    successor = _facts(tx, came_before, model)
    claimed = _facts(tx, sha256, successor.model if successor else None)
    assert claimed
    return routes.doubt_about(claimed, successor)


def _facts(tx: Transaction, sha256: str | None, model: str | None = None) -> VersionFacts | None:
    row = version_with_hash(tx, sha256, prefer_model=model)
    return VersionFacts(row.model, row.number, row.origin, row.id) if row else None
