"""Answering a poll that may have to change something. The caller holds the device's lock."""

from sqlalchemy import func, select

from blobtool.api.updates import Offer, Poll
from blobtool.release import Release
from service.core.context import Work
from service.core.paging import view
from service.deltas.service import kind_of
from service.deltas.tables import DeltaRow
from service.devices.tables import DeviceRow, PartitionRow
from service.releases.service import stored_release
from service.rollouts.catalog import Catalog, catalog_of, place_of
from service.rollouts.goals import Goal, Live, Place
from service.rollouts.tables import RolloutRow
from service.updates import attempts, steps
from service.updates.packages import package, patch_for, problem_with
from service.updates.tables import AttemptRow, UpdateRow

_SOON_SECONDS = 1
_FULL_SECONDS = 1.0


class _PatchPending(Exception):
    """The device is due an update whose patch is still being made."""


def answer_poll(work: Work, device: DeviceRow) -> Poll:
    """One update at a time, for the first partition that is due one."""
    catalog, wait = catalog_of(work), work.context.settings.poll_seconds
    answer = Poll(poll_after=wait)
    for partition in device.partitions:
        try:
            if attempt := _attempt_for(work, catalog, device, partition):
                return Poll(poll_after=wait, update=_offer_of(work, partition, attempt))
        except _PatchPending:
            answer = Poll(poll_after=_SOON_SECONDS, preparing=True)
    return answer


def _attempt_for(
    work: Work, catalog: Catalog, device: DeviceRow, partition: PartitionRow
) -> AttemptRow | None:
    place, last = place_of(device, partition), attempts.last_attempt(work, partition)
    if last and last.state in steps.OPEN and not work.session.get(UpdateRow, last.update_id):
        attempts.cancel(work, partition)  # Its patch was lost from the store, and then collected.
    if last and last.state in steps.OPEN and _is_half_written(work, catalog, place, partition):
        return last
    goal = catalog.goal(work, place, device.labels)

    def decide() -> steps.Step:
        state = place.active, partition.trial, attempts.summary_of(last)
        return steps.next_step(goal, *state, work.now, catalog.full_until)

    if decide() == "cancel":
        attempts.cancel(work, partition)
    step = decide()
    if goal and step == "start":
        return _start(work, catalog, place, partition, goal)
    return last if step == "repeat" else None


def _is_half_written(work: Work, catalog: Catalog, place: Place, partition: PartitionRow) -> bool:
    """A device with one slot has no model until it finishes, whatever became of the rollout."""
    if not partition.state.get("updating"):
        return False
    return catalog.build(work, place).partition(place.name).slots == 1


def _start(
    work: Work, catalog: Catalog, place: Place, partition: PartitionRow, goal: Goal
) -> AttemptRow | None:
    earlier = _earlier_try(work, partition, goal)
    if earlier and earlier.state in steps.FAILED and not earlier.retry:
        return None
    release = catalog.release_for(work, place, str(goal.sha256))
    assert isinstance(release, Release), "a goal that is not blocked has a release"
    abilities = catalog.build(work, place)
    full = earlier is not None and earlier.retry == "full"
    patch = patch_for(work, abilities, place, str(goal.sha256), full=full)
    if patch.state == "pending":
        raise _PatchPending
    attempt = AttemptRow(cause=goal.cause, rollout=goal.rollout_id, old=place.active)
    attempt.new, attempt.full_size = str(goal.sha256), release.size
    attempt.retries_left = _retries_left(goal, earlier)
    _fill(work, attempt, release, patch, problem_with(abilities, place, patch))
    # The rollout's lock is held until the commit, so it is taken last.
    if goal.cause == "rollout" and not _admit(work, catalog, goal.rollout, earlier is not None):
        return None
    if earlier:
        earlier.counts = False
    attempts.append(work, partition, attempt)
    return attempt if attempt.update_id else None


def _fill(
    work: Work, attempt: AttemptRow, release: Release, patch: DeltaRow, problem: str | None
) -> None:
    if problem:
        attempt.state, attempt.error = "failed", f"it was not offered: {problem}"
        return
    update = package(work, stored_release(work, release), patch)
    attempt.state, attempt.kind = "offered", kind_of(patch)
    attempt.update_id, attempt.size = update.id, update.size


def _earlier_try(work: Work, partition: PartitionRow, goal: Goal) -> AttemptRow | None:
    same = {"cause": goal.cause, "rollout": goal.rollout_id, "new": goal.sha256, "counts": True}
    query = select(AttemptRow).filter_by(partition_id=partition.id, **same)
    return work.session.scalar(query.order_by(AttemptRow.id.desc()).limit(1))


def _retries_left(goal: Goal, earlier: AttemptRow | None) -> int:
    if earlier is None:
        return goal.rollout.plan.retries if goal.rollout else 0
    return max(0, earlier.retries_left - (earlier.retry == "delta"))


def _admit(work: Work, catalog: Catalog, rollout: Live | None, has_seat: bool) -> bool:
    """Take a seat in the present phase, within the cap. This is exact across processes."""
    assert rollout is not None
    row = work.session.get_one(RolloutRow, rollout.id, with_for_update=True)
    cap = rollout.plan.max_concurrent
    has_room = row.state == rollout.state and (has_seat or row.seats_taken < row.seats)
    if not has_room or (cap is not None and _under_way(work, rollout) >= cap):
        catalog.full_until[rollout.id, has_seat] = work.now + _FULL_SECONDS
        return False
    row.seats_taken += not has_seat
    return True


def _under_way(work: Work, rollout: Live) -> int:
    query = select(func.count()).where(
        AttemptRow.rollout == rollout.id,
        AttemptRow.state.in_(steps.OPEN),
        AttemptRow.due_at > work.now,
    )
    return work.session.scalars(query).one()


def _offer_of(work: Work, partition: PartitionRow, attempt: AttemptRow) -> Offer:
    update = work.session.get_one(UpdateRow, attempt.update_id)
    url = f"{(work.context.settings.public_url or '').rstrip('/')}/v1/d/u/{update.id}"
    facts = {"sha256": attempt.new, "kind": attempt.kind, "partition": partition.name}
    return view(Offer, update, attempt=attempt.id, url=url, **facts)
