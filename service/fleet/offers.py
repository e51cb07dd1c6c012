"""Answering a poll that may have to change something."""

from sqlalchemy import bindparam, func, or_, select, update

from blobtool.api.rollouts import HaltRules
from blobtool.api.updates import Offer, Poll
from service.fleet.locked_device import LockedDevice
from service.fleet.packages import Package, package, package_with_id, request_patches
from service.fleet.rules import polls
from service.fleet.rules.attempts import FULL_IMAGE, OPEN, Attempt
from service.fleet.rules.goals import Goal, Rollout
from service.fleet.rules.partitions import Cancelled, NoFullImage, Offered, Withheld
from service.fleet.rules.routes import Route
from service.fleet.tables import AttemptRow, RolloutRow
from service.registry.releases import SignaturePending

_SOON_SECONDS = 1
_FULL_SECONDS = 1.0
_PATIENCE = HaltRules().silence_seconds
_THE_ROLLOUT = RolloutRow.id == bindparam("rollout")
_LOCK = select(RolloutRow.id).where(_THE_ROLLOUT).with_for_update()
_TAKE_SEAT = (
    update(RolloutRow)
    .where(_THE_ROLLOUT, RolloutRow.state == bindparam("expected"))
    .where(or_(bindparam("taken") == 0, RolloutRow.seats_taken < RolloutRow.seats))
    .values(seats_taken=RolloutRow.seats_taken + bindparam("taken"))
)
_GIVE_SEAT_BACK = (
    update(RolloutRow).where(_THE_ROLLOUT).values(seats_taken=RolloutRow.seats_taken - 1)
)
_ASK_FOR_COUNT = update(RolloutRow).where(_THE_ROLLOUT, ~RolloutRow.needs_count)
_UNDER_WAY = select(func.count()).where(
    AttemptRow.rollout == bindparam("rollout"),
    AttemptRow.state.in_(OPEN),
    AttemptRow.due_at > bindparam("uptime"),
)


class _Preparing(Exception):
    """The device is due an update, and its patch, signature or seat will be there shortly."""


class _SignerDown(Exception):
    """The device is due an update that cannot be signed at present."""


def answer_poll(device: LockedDevice) -> Poll:
    """One update at a time, for the first partition that is due one."""
    wait = device.tx.context.settings.poll_seconds
    answer = Poll(poll_after=wait)
    for name in device.present:
        try:
            if offer := _offer_for(device, name):
                return Poll(poll_after=wait, update=offer)
        except _Preparing:
            answer = Poll(poll_after=_SOON_SECONDS, preparing=True)
        except _SignerDown:
            continue
    return answer


def _offer_for(device: LockedDevice, name: str) -> Offer | None:
    state, lookups = device.partitions[name], device.lookups
    goals = lookups.goals(state.situation, device.row["labels"]).all()
    has_one_slot = lookups.firmware(state.situation).partition(name).slots == 1
    step = polls.next_step(state, goals, has_one_slot, device.now.wall)
    if step == "repeat" and state.attempt:
        if packed := package_with_id(device.tx, state.attempt.update_id):
            return _offer(device, name, state.attempt, packed)
        step = "cancel"  # Its patch was lost from the store, and then collected.
    if step == "withhold":
        device.apply(name, Withheld())
    if step == "cancel":
        state = device.apply(name, Cancelled())
    if step in ("look", "cancel"):
        for goal in polls.candidates(state, goals, device.now.wall):
            if offer := _try(device, name, goal):
                return offer
    return None


def _try(device: LockedDevice, name: str, goal: Goal) -> Offer | None:
    if not isinstance(goal.route, Route):
        raise _wait_for_count(device, goal.rollout_id)
    standing = device.standing_attempts(name, goal.route.sha256)
    earlier = next((attempt for attempt in standing if polls.serves(attempt, goal)), None)
    if earlier and polls.is_settled(earlier):
        return None
    if (route := _route(device, name, goal, earlier)) is None:
        return None
    if not route.is_ready:
        request_patches(device.tx, [route])
        raise _Preparing
    # Nothing is signed for a device that gets no seat.
    has_seat = earlier is not None and earlier.is_owed_retry
    if goal.cause == "rollout" and goal.rollout and not _admit(device, goal.rollout, has_seat):
        return None
    try:
        packed = package(device.tx, route, keep_number=goal.wanted.purpose == "restore")
    except SignaturePending as pending:
        if goal.cause == "rollout" and not has_seat:
            device.tx.session.connection().execute(_GIVE_SEAT_BACK, {"rollout": goal.rollout_id})
        if device.tx.context.signing_queue.request(pending.release):
            raise _Preparing from None
        raise _SignerDown from None
    attempt = _attempt(device.partitions[name].situation.active, goal, route, packed)
    stored = device.apply(name, Offered(attempt, earlier)).attempt
    return stored and _offer(device, name, stored, packed)


def _route(device: LockedDevice, name: str, goal: Goal, earlier: Attempt | None) -> Route | None:
    situation, route = device.partitions[name].situation, goal.route
    assert isinstance(route, Route)
    needs_full_image = earlier is not None and earlier.retry == FULL_IMAGE
    wanted = goal.wanted._replace(builds=(route.sha256,), full_image=needs_full_image)
    found = device.lookups.route(situation, wanted)
    if isinstance(found, Route) and found.release.key_id and not found.release.signature:
        found = device.lookups.route(situation, wanted, afresh=True)  # It may be signed by now.
    if earlier and needs_full_image and not isinstance(found, Route):
        device.apply(name, NoFullImage(earlier))
    return found if isinstance(found, Route) else None


def _attempt(active: str | None, goal: Goal, route: Route, packed: Package) -> Attempt:
    plan = goal.rollout.plan if goal.rollout else None
    return Attempt(
        None,
        goal.cause,
        goal.rollout_id,
        active,
        route.sha256,
        action=route.release.action,
        update_id=packed.id,
        kind="delta" if route.patch and route.patch.base else "full",
        size=packed.size,
        full_size=route.release.size,
        key_id=route.release.key_id,
        sequence=packed.sequence,
        retries_left=plan.retries if plan else 0,
        patience=plan.halt.silence_seconds if plan else _PATIENCE,
    )


def _admit(device: LockedDevice, rollout: Rollout, has_seat: bool) -> bool:
    """Take a seat in the present phase, within the cap. This is exact across processes."""
    connection, uptime = device.tx.session.connection(), device.now.uptime
    values = {"rollout": rollout.id}
    if (cap := rollout.plan.max_concurrent) is not None:
        connection.execute(_LOCK, values)
    if cap is None or connection.scalars(_UNDER_WAY, values | {"uptime": uptime}).one() < cap:
        seat = values | {"expected": rollout.state, "taken": int(not has_seat)}
        if connection.execute(_TAKE_SEAT, seat).rowcount:
            return True
        if rollout.takes_everyone:
            raise _wait_for_count(device, rollout.id)
        connection.execute(_ASK_FOR_COUNT, values | {"needs_count": True})
    device.lookups.catalog.full_until[rollout.id, has_seat] = uptime + _FULL_SECONDS
    return False


def _wait_for_count(device: LockedDevice, rollout_id: int | None) -> _Preparing:
    values = {"rollout": rollout_id, "needs_count": True}
    device.tx.session.connection().execute(_ASK_FOR_COUNT, values)
    return _Preparing()


def _offer(device: LockedDevice, name: str, attempt: Attempt, packed: Package) -> Offer:
    server = (device.tx.context.settings.public_url or "").rstrip("/")
    facts = {"attempt": attempt.id, "kind": attempt.kind, "action": attempt.action}
    facts |= {"partition": name, "sha256": attempt.new, "url": f"{server}/v1/d/u/{packed.id}"}
    return Offer.model_validate(facts | {"size": packed.size, "digest": packed.digest})
