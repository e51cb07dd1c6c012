"""What the service believes about one partition. `apply` is the only way to change it."""

from typing import Any, NamedTuple

from blobtool.release import Abilities, Partition
from service.fleet.rules import attempts
from service.fleet.rules.attempts import Attempt, Moment
from service.fleet.rules.draft import PartitionDraft, cancel, take_report
from service.fleet.rules.situation import (
    Situation,
)
from service.fleet.rules.statuses import blames, see_active, see_status


class PartitionState(NamedTuple):
    id: int
    situation: Situation
    trial: str | None
    details: dict[str, Any]
    returns: int
    attempt: Attempt | None
    """The latest."""


class Seen(NamedTuple):
    """A status lists the partition."""

    partition: Partition
    is_other_board: bool = False
    is_other_firmware: bool = False


class Runs(NamedTuple):
    """A poll names the version that runs."""

    active: str | None


class Reported(NamedTuple):
    attempt: Attempt
    state: str
    error: str | None = None
    code: int | None = None
    offset: int = 0


class Offered(NamedTuple):
    attempt: Attempt
    earlier: Attempt | None


class Cancelled(NamedTuple):
    """The offer that is open or owed is no longer wanted."""


class Withheld(NamedTuple):
    """The device asked for its open offer while the rollout was not offering."""


class NoFullImage(NamedTuple):
    attempt: Attempt


class Fetched(NamedTuple):
    """The device itself has downloaded the last byte of its offer."""


Event = Seen | Runs | Reported | Offered | Cancelled | Withheld | NoFullImage | Fetched


class Outcome(NamedTuple):
    state: PartitionState
    older_attempts: list[Attempt]
    """Attempts other than the latest that must be stored too."""


def apply(state: PartitionState, event: Event, now: Moment, firmware: Abilities | None) -> Outcome:
    """`firmware` is None only for a device that has never sent its status."""
    draft = PartitionDraft(now, firmware, *state[1:])
    match event:
        case Seen():
            see_status(draft, *event)
        case Runs(active):
            facts = state.details | {"active": active, "last_failure": None}
            see_active(draft, draft.layout.model_copy(update=facts), is_replaced=False)
        case Reported():
            take_report(draft, *event)
        case Offered(attempt, earlier):
            draft.set(is_held=draft.situation.is_held and draft.situation.pinned is not None)
            if earlier:
                draft.put(attempts.dismissed(earlier))
            if draft.last and draft.last.cause != "outside" and draft.last.new != attempt.new:
                draft.returns = 0
            failure = draft.details.get("last_failure")
            stale = bool(failure and blames(failure["code"], failure.get("sha256"), attempt))
            draft.append(attempts.begun(attempt._replace(has_stale_failure=stale), earlier, now))
        case Cancelled():
            cancel(draft)
        case Withheld() if draft.last:
            draft.put(attempts.withheld(draft.last, now))
        case NoFullImage(attempt):
            draft.put(attempts.without_full_image(attempt))
        case Fetched() if draft.last:
            draft.put(draft.last._replace(has_stale_failure=False))
    after = draft.situation, draft.trial, draft.details, draft.returns, draft.last
    return Outcome(PartitionState(state.id, *after), draft.older)
