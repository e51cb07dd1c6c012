"""What a process remembers about rollouts, so that an idle poll needs only the device's row."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

from sqlalchemy import select

from blobtool.api.rollouts import RolloutPlan
from blobtool.check import check_device
from blobtool.delta.header import PatchError, check_profile
from blobtool.release import Abilities, Needs, Release
from service.core.context import Context, Transaction
from service.core.tables import InstanceRow
from service.fleet.abilities import load_build, with_floors
from service.fleet.goals import Goal, Live, Place, goal_of
from service.fleet.labels import Matcher
from service.fleet.tables import DeviceRow, PartitionRow, RolloutRow
from service.registry.lookup import is_retired, load_blob, version_with_hash
from service.registry.release_choice import Wish, choose_release, why_not_sign
from service.registry.releases import last_sequence, own_releases, published_releases
from service.registry.tables import VersionRow

NOT_REPORTED = "it has not reported its abilities yet"
_MAX_CHOICES = 100_000
_MAX_BUILDS = 1000
_MAX_CHECKS = 1000
PLACE_COLUMNS = DeviceRow.build_id, *(getattr(PartitionRow, name) for name in Place._fields[1:])


def place_of(device: DeviceRow, partition: PartitionRow) -> Place:
    return Place(device.build_id, *(getattr(partition, name) for name in Place._fields[1:]))


class Catalog:
    """True for as long as the database's generation is the same."""

    def __init__(self, generation: int, key_id: str | None, rollouts: list[Live]) -> None:
        self.generation = generation
        self.rollouts = {rollout.id: rollout for rollout in rollouts}
        self.full_until: dict[tuple[int, bool], float] = {}
        """By rollout, and by whether a seat is needed: until when it is not worth asking."""
        self._key_id = key_id
        self._named = {sha256 for live in rollouts for sha256 in (live.sha256, live.back_to)}
        self._builds: dict[int, Abilities] = {}
        self._choices: dict[tuple[object, ...], Release | str] = {}

    def goal(self, tx: Transaction | None, place: Place, labels: str) -> Goal | None:
        """Without `work`, raise KeyError where the answer needs the database."""
        obstacle = partial(self.obstacle, tx)
        return goal_of(place, self.rollouts, lambda live: live.matcher.matches(labels), obstacle)

    def obstacle(self, tx: Transaction | None, place: Place, sha256: str) -> str | None:
        choice = self.release_for(tx, place, sha256)
        return choice if isinstance(choice, str) else None

    def release_for(self, tx: Transaction | None, place: Place, sha256: str) -> Release | str:
        is_way_back = sha256 in (place.lost, place.previous)
        wish = Wish(not is_way_back or sha256 in self._named, sha256 == place.pinned)
        key = sha256, place.build_id, place.name, place.floors, wish
        if (choice := self._choices.get(key)) is None:
            if tx is None:
                raise KeyError(key)
            if len(self._choices) > _MAX_CHOICES:
                self._choices.clear()
            choice = self._choices[key] = self._choose(tx, place, sha256, wish)
        return choice

    def build(self, tx: Transaction, place: Place) -> Abilities:
        assert place.build_id is not None
        if (build := self._builds.get(place.build_id)) is None:
            if len(self._builds) > _MAX_BUILDS:
                self._builds.clear()
            build = self._builds[place.build_id] = load_build(tx, place.build_id)
        return build

    def _choose(self, tx: Transaction, place: Place, sha256: str, wish: Wish) -> Release | str:
        if place.build_id is None:
            return NOT_REPORTED
        if (version := version_with_hash(tx, sha256)) is None:
            return f"the service does not have version {sha256[:12]}: push it"
        abilities = with_floors(self.build(tx, place), place.name, place.floors)
        try:
            check_profile(abilities.profile())
        except PatchError as error:
            return str(error)
        choice = self._release(tx, abilities, version, wish)
        if isinstance(choice, str) or not (abilities.runtime and abilities.operators):
            return choice
        build = self.build(tx, place).model_dump_json()
        return tx.context.part(_kernel_check)(sha256, build, place.name) or choice

    def _release(
        self, tx: Transaction, abilities: Abilities, version: VersionRow, wish: Wish
    ) -> Release | str:
        sha256, needs = version.sha256, Needs.from_bytes(version.needs)
        place = abilities.product, abilities.partition().name
        unsigned = Release(*place, 0, sha256, version.size, needs)
        published = published_releases(tx, sha256)
        if self._key_id is None:
            return choose_release(unsigned, abilities, published, None, 0)
        ours = replace(unsigned, key_id=self._key_id)
        made = own_releases(tx, ours)
        if reason := why_not_sign(version.origin, is_retired(tx, sha256), bool(made), wish):
            choice = choose_release(unsigned, abilities, published + made, None, 0)
            return reason if isinstance(choice, str) else choice
        # One false floor must not use up the numbers that all of a product's devices share.
        highest = max(tx.context.settings.max_floor, last_sequence(tx, ours))
        return choose_release(unsigned, abilities, published, self._key_id, highest)


def _kernel_check(context: Context) -> Callable[[str, str, str], str]:
    """A receiver accepts an operator even if its kernel lacks the model's types. This does not."""

    @lru_cache(_MAX_CHECKS)
    def errors(sha256: str, build: str, partition: str) -> str:
        abilities = Abilities.model_validate_json(build)
        report = check_device(load_blob(context, sha256), abilities, partition)
        return "; ".join(finding.message for finding in report.errors)

    return errors


class Catalogs:
    """Holds the newest catalog that this process has seen."""

    def __init__(self, _context: Context) -> None:
        self.latest = Catalog(-1, None, [])
        self._loading = threading.Lock()

    def current(self, tx: Transaction) -> Catalog:
        query = select(InstanceRow.generation, InstanceRow.key_id)
        generation, key_id = tx.session.execute(query).one()
        with self._loading:
            if self.latest.generation != generation:
                self.latest = Catalog(generation, key_id, _load_rollouts(tx))
            return self.latest


def catalog_of(tx: Transaction) -> Catalog:
    """Call it before `work.invalidate()`, or a change that is then undone would be remembered."""
    return tx.context.part(Catalogs).current(tx)


def _load_rollouts(tx: Transaction) -> list[Live]:
    in_use = select(VersionRow.id).where(
        VersionRow.sha256 == RolloutRow.sha256, ~VersionRow.retired
    )
    columns = RolloutRow.id, RolloutRow.sha256, RolloutRow.state, RolloutRow.back_to
    query = select(*columns, RolloutRow.plan, in_use.exists()).order_by(RolloutRow.id.desc())
    rollouts = []
    for number, sha256, state, back_to, stored, is_in_use in tx.session.execute(query):
        plan = RolloutPlan.model_validate(stored)
        matcher = Matcher.of(plan.target)
        rollouts.append(Live(number, sha256, state, plan, matcher, back_to, not is_in_use))
    return rollouts
