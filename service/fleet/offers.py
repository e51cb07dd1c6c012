"""Answering a poll that may have to change something. The caller holds the device's lock."""

from sqlalchemy import func, select

from blobtool.api.updates import Offer, Poll
from blobtool.release import Release
from service.core.context import Transaction
from service.core.paging import view
from service.fleet import attempts, steps
from service.fleet.catalog import Catalog, catalog_of, place_of
from service.fleet.goals import Goal, Live, Place
from service.fleet.packages import package, patch_for, problem_with
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, RolloutRow, UpdateRow
from service.registry.deltas import kind_of
from service.registry.releases import stored_release
from service.registry.tables import DeltaRow

_SOON_SECONDS = 1
_FULL_SECONDS = 1.0


class _PatchPending(Exception):
    """The device is due an update whose patch is still being made."""


def answer_poll(tx: Transaction, device: DeviceRow) -> Poll:
    """One update at a time, for the first partition that is due one."""
    catalog, wait = catalog_of(tx), tx.context.settings.poll_seconds
    answer = Poll(poll_after=wait)
    for partition in device.partitions:
        try:
            if attempt := _attempt_for(tx, catalog, device, partition):
                return Poll(poll_after=wait, update=_offer_of(tx, partition, attempt))
        except _PatchPending:
            answer = Poll(poll_after=_SOON_SECONDS, preparing=True)
    return answer


def _attempt_for(
    tx: Transaction, catalog: Catalog, device: DeviceRow, partition: PartitionRow
) -> AttemptRow | None:
    place, last = place_of(device, partition), attempts.last_attempt(tx, partition)
    if last and last.state in steps.OPEN and not tx.session.get(UpdateRow, last.update_id):
        attempts.cancel(tx, partition)  # Its patch was lost from the store, and then collected.
    if last and last.state in steps.OPEN and _is_half_written(tx, catalog, place, partition):
        return last
    goal = catalog.goal(tx, place, device.labels)

    def decide() -> steps.Step:
        state = place.active, partition.trial, attempts.summary_of(last)
        return steps.next_step(goal, *state, tx.now, catalog.full_until)

    if decide() == "cancel":
        attempts.cancel(tx, partition)
    step = decide()
    if goal and step == "start":
        return _start(tx, catalog, place, partition, goal)
    return last if step == "repeat" else None


def _is_half_written(
    tx: Transaction, catalog: Catalog, place: Place, partition: PartitionRow
) -> bool:
    """A device with one slot has no model until it finishes, whatever became of the rollout."""
    if not partition.state.get("updating"):
        return False
    return catalog.build(tx, place).partition(place.name).slots == 1


def _start(
    tx: Transaction, catalog: Catalog, place: Place, partition: PartitionRow, goal: Goal
) -> AttemptRow | None:
    earlier = _earlier_try(tx, partition, goal)
    if earlier and earlier.state in steps.FAILED and not earlier.retry:
        return None
    release = catalog.release_for(tx, place, str(goal.sha256))
    assert isinstance(release, Release), "a goal that is not blocked has a release"
    abilities = catalog.build(tx, place)
    full = earlier is not None and earlier.retry == "full"
    patch = patch_for(tx, abilities, place, str(goal.sha256), full=full)
    if patch.state == "pending":
        raise _PatchPending
    attempt = AttemptRow(cause=goal.cause, rollout=goal.rollout_id, old=place.active)
    attempt.new, attempt.full_size = str(goal.sha256), release.size
    attempt.retries_left = _retries_left(goal, earlier)
    _fill(tx, attempt, release, patch, problem_with(abilities, place, patch))
    # The rollout's lock is held until the commit, so it is taken last.
    if goal.cause == "rollout" and not _admit(tx, catalog, goal.rollout, earlier is not None):
        return None
    if earlier:
        earlier.counts = False
    attempts.append(tx, partition, attempt)
    return attempt if attempt.update_id else None


def _fill(
    tx: Transaction, attempt: AttemptRow, release: Release, patch: DeltaRow, problem: str | None
) -> None:
    if problem:
        attempt.state, attempt.error = "failed", f"it was not offered: {problem}"
        return
    update = package(tx, stored_release(tx, release), patch)
    attempt.state, attempt.kind = "offered", kind_of(patch)
    attempt.update_id, attempt.size = update.id, update.size


def _earlier_try(tx: Transaction, partition: PartitionRow, goal: Goal) -> AttemptRow | None:
    same = {"cause": goal.cause, "rollout": goal.rollout_id, "new": goal.sha256, "counts": True}
    query = select(AttemptRow).filter_by(partition_id=partition.id, **same)
    return tx.session.scalar(query.order_by(AttemptRow.id.desc()).limit(1))


def _retries_left(goal: Goal, earlier: AttemptRow | None) -> int:
    if earlier is None:
        return goal.rollout.plan.retries if goal.rollout else 0
    return max(0, earlier.retries_left - (earlier.retry == "delta"))


def _admit(tx: Transaction, catalog: Catalog, rollout: Live | None, has_seat: bool) -> bool:
    """Take a seat in the present phase, within the cap. This is exact across processes."""
    assert rollout is not None
    row = tx.session.get_one(RolloutRow, rollout.id, with_for_update=True)
    cap = rollout.plan.max_concurrent
    has_room = row.state == rollout.state and (has_seat or row.seats_taken < row.seats)
    if not has_room or (cap is not None and _under_way(tx, rollout) >= cap):
        catalog.full_until[rollout.id, has_seat] = tx.now + _FULL_SECONDS
        return False
    row.seats_taken += not has_seat
    return True


def _under_way(tx: Transaction, rollout: Live) -> int:
    query = select(func.count()).where(
        AttemptRow.rollout == rollout.id,
        AttemptRow.state.in_(steps.OPEN),
        AttemptRow.due_at > tx.now,
    )
    return tx.session.scalars(query).one()


def _offer_of(tx: Transaction, partition: PartitionRow, attempt: AttemptRow) -> Offer:
    update = tx.session.get_one(UpdateRow, attempt.update_id)
    url = f"{(tx.context.settings.public_url or '').rstrip('/')}/v1/d/u/{update.id}"
    facts = {"sha256": attempt.new, "kind": attempt.kind, "partition": partition.name}
    return view(Offer, update, attempt=attempt.id, url=url, **facts)
