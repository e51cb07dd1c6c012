"""An attempt is one offer of an update to one partition, and what came of it.

Reports can arrive twice, late or out of order, so no move in the table leads back: the same reports
in any order end alike. An attempt that does not move by its deadline is silent. Only a move, or a
download that has got further, renews the deadline, so every attempt ends.
"""

from typing import NamedTuple

from blobtool.update import StatusCode as Code

_ANSWERS = {"failed": "failed", "reverted": "reverted", "confirmed": "confirmed"}
TRANSITIONS: dict[str, dict[str, str]] = {
    "offered": {"downloading": "downloading", "cancel": "cancelled", "trial": "trial", **_ANSWERS},
    "downloading": {"cancel": "cancelled", "trial": "trial", **_ANSWERS},
    "trial": {"cancel": "cancelled", **_ANSWERS},
    # The device may have had the bytes before the offer was withdrawn.
    "cancelled": {"trial": "trial", **_ANSWERS},
    "failed": {"reverted": "reverted", "confirmed": "confirmed"},
    "reverted": {"confirmed": "confirmed"},
    "confirmed": {},
}
"""State, then event, then the next state. An event that is not listed changes nothing."""

OPEN = "offered", "downloading", "trial"
FAILED = "failed", "reverted"

# The next offer after a failure. Only a retry uses up one of the plan's `retries`.
RETRY, FULL_IMAGE, HIGHER_NUMBER = "delta", "full", "renumbered"
_UNSPENT = "unspent"
"""On a cancelled offer: should its goal come back, the retries go on from where they were."""

_CANNOT_TAKE = {*range(Code.UNKNOWN_NEED, Code.ARENA + 1), Code.TOO_LARGE, Code.STAGING}
"""Refusals that are about the firmware, and say nothing against the model."""
_FLOOR_MISSING = "Its status must give the partition's `floors`, as `blob_describe` reports them."


class Moment(NamedTuple):
    wall: float
    uptime: float


class Attempt(NamedTuple):
    """The fields are the columns of the table `attempts`, where they are explained."""

    id: int | None
    cause: str
    rollout: int | None
    old: str | None
    new: str
    state: str = "offered"
    action: str = "install"
    update_id: str | None = None
    kind: str | None = None
    size: int = 0
    full_size: int = 0
    key_id: str | None = None
    sequence: int = 0
    received: int = 0
    error: str | None = None
    retry: str | None = None
    retries_left: int = 0
    is_renumbered: bool = False
    is_unable: bool = False
    has_stale_failure: bool = False
    counts: bool = True
    patience: float = 0
    due_at: float = 0
    changed_at: float = 0
    started_at: float = 0
    updated_at: float = 0

    @property
    def is_open(self) -> bool:
        return self.state in OPEN

    @property
    def is_owed_retry(self) -> bool:
        return self.state in FAILED and bool(self.counts and self.retry)

    @property
    def has_given_up(self) -> bool:
        return self.state in FAILED and bool(self.counts) and not self.retry

    @property
    def is_restoring(self) -> bool:
        """Whether it gives a one-slot device the model back that a failed update overwrote."""
        return self.cause == "rollback" and self.rollout is None


def begun(attempt: Attempt, earlier: Attempt | None, now: Moment) -> Attempt:
    """`earlier` is the try at the same goal that this one follows."""
    if earlier and earlier.retry:
        attempt = attempt._replace(
            retries_left=max(0, earlier.retries_left - (earlier.retry == RETRY)),
            is_renumbered=earlier.retry == HIGHER_NUMBER
            or (earlier.retry == FULL_IMAGE and earlier.is_renumbered),
        )
    return _touched(attempt, now)._replace(started_at=now.wall)


def moved(
    attempt: Attempt, event: str, now: Moment, error: str | None = None, code: int | None = None
) -> Attempt:
    state = TRANSITIONS[attempt.state].get(event)
    if state is None:
        explains = event == attempt.state and event in FAILED and error and not attempt.error
        return attempt._replace(error=error) if explains else attempt
    after = _touched(attempt, now)._replace(state=state, error=None, retry=None, is_unable=False)
    if state == "cancelled":
        return after._replace(counts=False, retry=_UNSPENT)
    if state not in FAILED:
        return after
    if code == Code.SEQUENCE and attempt.is_renumbered:
        error = f"{error or ''} {_FLOOR_MISSING}".strip()
    if state == "failed" and code in _CANNOT_TAKE:
        return after._replace(error=error, is_unable=True)
    return after._replace(error=error, retry=_next_offer(attempt, state, code))


def progressed(attempt: Attempt, offset: int, now: Moment) -> Attempt:
    if attempt.state != "downloading" or not attempt.received < offset <= attempt.size:
        return attempt
    return _touched(attempt, now)._replace(received=offset)


def withheld(attempt: Attempt, now: Moment) -> Attempt:
    """The device asked, and a pause or a window kept the offer from it. That is not silence."""
    if attempt.due_at <= now.uptime:
        return attempt
    return attempt._replace(due_at=now.uptime + attempt.patience)


def without_full_image(attempt: Attempt) -> Attempt:
    """The full image was to follow a failed delta, and the device cannot take one."""
    return attempt._replace(retry=RETRY if attempt.retries_left else None)


def dismissed(attempt: Attempt) -> Attempt:
    """It stays in the history, and no longer stands for its device in the rollout."""
    return attempt._replace(counts=False, retry=None)


def _next_offer(before: Attempt, state: str, code: int | None) -> str | None:
    if state == "failed" and before.state != "trial":
        if code == Code.SEQUENCE and not before.is_renumbered:
            return HIGHER_NUMBER
        if code != Code.SEQUENCE and before.kind == "delta":
            return FULL_IMAGE
    return RETRY if before.retries_left else None


def _touched(attempt: Attempt, now: Moment) -> Attempt:
    due_at = now.uptime + attempt.patience
    return attempt._replace(changed_at=now.uptime, due_at=due_at, updated_at=now.wall)
