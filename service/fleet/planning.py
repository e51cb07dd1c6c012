"""Gathers what the gate and rules/routes.py need in order to say how a partition gets a version."""

from dataclasses import replace
from functools import lru_cache, partial

from blobtool.delta import Profile, read_header
from blobtool.gate import Decision, decide
from blobtool.release import Abilities, Release
from service.core.context import Context, Transaction
from service.core.store import patch_key
from service.fleet.abilities import abilities_in, firmware_text
from service.fleet.rules import routes
from service.fleet.rules.routes import Obstacle, Patch, Route, Signer, VersionFacts, Wanted
from service.fleet.rules.situation import Situation, key_of_subject
from service.registry.deltas import find_delta, profile_for
from service.registry.encryption import key_ids_of
from service.registry.lookup import is_retired, load_blob, version_with_hash
from service.registry.releases import (
    last_sequence,
    products_given,
    release_numbered,
    stored_releases,
)
from service.registry.tables import NO_BASE

_MOST_DECISIONS = 1000
_HEADER_SIZE = 160


class RoutePlanner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._decide = lru_cache(_MOST_DECISIONS)(self._ask_gate)

    def plan(
        self,
        tx: Transaction,
        key_id: str | None,
        firmware: Abilities,
        situation: Situation,
        wanted: Wanted,
    ) -> Route | Obstacle:
        """The route to the first build that has one. Otherwise, what stops the plainest."""
        abilities = abilities_in(firmware, situation)
        if wanted.action != "install":
            return _order(tx, key_id, abilities, wanted)
        if obstacle := routes.encryption_obstacle(abilities, key_ids_of(tx, abilities.product)):
            return obstacle
        for sha256 in wanted.builds:
            route = self._install(tx, key_id, abilities, wanted, sha256)
            if isinstance(route, Route):
                break
        return route

    def _install(
        self, tx: Transaction, key_id: str | None, abilities: Abilities, wanted: Wanted, sha256: str
    ) -> Route | Obstacle:
        if version_with_hash(tx, sha256) is None:
            return Obstacle("missing", f"the service does not have version {sha256[:12]}: push it")
        successor = wanted.claimed_before
        if successor is not None and (doubt := _doubt(tx, sha256, successor)):
            return doubt
        partition = abilities.partition()
        running = partition.active if version_with_hash(tx, partition.active) else None
        decision = self._decide(sha256, running, firmware_text(abilities), wanted.force)
        if obstacle := routes.obstacle_in(decision):
            return obstacle
        assert decision.plan
        retired = wanted.purpose != "named" and is_retired(tx, sha256)
        release = _release(tx, key_id, decision.plan.release, abilities, wanted, retired)
        if isinstance(release, Obstacle):
            return release
        find = partial(self._patch, tx, sha256, profile_for(decision.plan.profile, release.needs))
        is_secret = running and _is_anothers(tx, running, sha256, abilities.product)
        base = None if wanted.full_image or is_secret else running
        patch = routes.choose_patch(partition, base, find)
        if isinstance(patch, Obstacle):
            return patch
        overridden = tuple(error.message for error in decision.overridden)
        return Route(sha256, release, patch, overridden, abilities.encryption_key_id)

    def _ask_gate(self, sha256: str, running: str | None, firmware: str, force: bool) -> Decision:
        blob = load_blob(self._context, sha256)
        before = load_blob(self._context, running) if running else None
        return decide(blob, Abilities.model_validate_json(firmware), running=before, force=force)

    def _patch(self, tx: Transaction, result: str, profile: Profile, base: str | None) -> Patch:
        row = find_delta(tx, base or NO_BASE, result, profile)
        if row is None:
            return Patch(base, profile)
        size = body_size = row.size or 0
        if profile.window and row.digest:
            head = self._context.store.get_range(patch_key(row.digest), 0, min(size, _HEADER_SIZE))
            body_size = read_header(head).body_size
        return Patch(base, profile, row.state, row.id, size, body_size, row.error)


def _order(
    tx: Transaction, key_id: str | None, abilities: Abilities, wanted: Wanted
) -> Route | Obstacle:
    (subject,) = wanted.builds
    order = Release(abilities.product, abilities.partition().name, 0, action="clear")
    if wanted.action == "retire-key":
        order = replace(order, action="retire-key", retired_key=key_of_subject(subject))
    release = _release(tx, key_id, order, abilities, wanted, False)
    return release if isinstance(release, Obstacle) else Route(subject, release, None)


def _release(
    tx: Transaction,
    key_id: str | None,
    unsigned: Release,
    abilities: Abilities,
    wanted: Wanted,
    retired: bool,
) -> Release | Obstacle:
    signer, ours = None, replace(unsigned, key_id=key_id)
    if key_id:
        signer = Signer(key_id, max(tx.context.settings.max_floor, last_sequence(tx, ours)))
        floor = replace(ours, sequence=abilities.partition().floor_for(key_id))
        if wanted.purpose == "restore" and release_numbered(tx, floor):
            signer = None  # That number is given, to this version or another.
    stored = stored_releases(tx, unsigned)
    if key_id:  # A key that anyone can make must not stand in for ours where a device lists none.
        stored = [release for release in stored if release.key_id in (key_id, *abilities.key_ids)]
    return routes.choose_release(unsigned, abilities, wanted, stored, signer, retired)


def _is_anothers(tx: Transaction, base: str, result: str, product: str) -> bool:
    """A delta gives much of its base away, and a release shows a base's hash to any onlooker."""
    products = products_given(tx, base)
    if not products or product in products:
        return False
    return _doubt(tx, base, result) is not None


def _doubt(tx: Transaction, sha256: str, came_before: str) -> Obstacle | None:
    successor = _facts(tx, came_before)
    claimed = _facts(tx, sha256, successor.model if successor else None)
    assert claimed
    return routes.doubt_about(claimed, successor)


def _facts(tx: Transaction, sha256: str | None, model: str | None = None) -> VersionFacts | None:
    row = version_with_hash(tx, sha256, prefer_model=model)
    return VersionFacts(row.model, row.number, row.origin, row.id) if row else None
