"""What a device's status means.

Reports may be lost, so what a device says that it runs settles whatever they left open. When it no
longer runs a version that it had confirmed, either it dropped the model, which counts against the
rollout, or another board has taken its name, which does not. Its last failure, its board's id and
its sequence floor tell the two apart.
"""

import json

from blobtool.release import Partition
from blobtool.update import StatusCode as Code
from service.fleet.rules import attempts
from service.fleet.rules.attempts import Attempt
from service.fleet.rules.draft import PartitionDraft, arrive, cancel, with_active
from service.fleet.rules.situation import (
    BY_PIN,
    OTHER_KEYS,
    key_of_subject,
    write_history,
    write_mapping,
)

DETAILS = {"pending", "spare", "updating", "last_failure"}
_TRIAL_ENDINGS = Code.NOT_CONFIRMED, Code.SELF_TEST, Code.REJECTED
_MOST_RETURNS = 2
"""How often a device that gives no evidence either way is taken for a replaced board."""


def see_status(
    draft: PartitionDraft, seen: Partition, is_other_board: bool, is_other_firmware: bool
) -> None:
    known = draft.situation.floors
    has_lower_floor = _states_floors(seen) and any(
        seen.floor_for(key_id) < floor
        for key_id, floor in json.loads(known).items()
        if key_id in seen.floors or not seen.floors
    )
    is_replaced = is_other_board or has_lower_floor
    draft.details = seen.model_dump(mode="json", include=DETAILS, exclude_defaults=True)
    if is_replaced and draft.last and not _has_taken(draft, draft.last, seen):
        _forget_board(draft, draft.last)
    see_active(draft, seen, is_replaced)
    _see_attempt(draft, seen)
    if is_other_firmware and (last := draft.last) and not draft.trial:
        draft.put(attempts.dismissed(last) if last.is_unable else last)
        cancel(draft)
    last = draft.last
    if last and last.is_open and last.key_id and seen.floor_for(last.key_id) > last.sequence:
        cancel(draft)  # The device would refuse it, so it gets another under a higher number.
    if _states_floors(seen):
        draft.set(floors=write_mapping({OTHER_KEYS: seen.floor, **seen.floors}))


def _states_floors(seen: Partition) -> bool:
    return bool(seen.floors or seen.floor)


def _forget_board(draft: PartitionDraft, last: Attempt) -> None:
    """What the earlier board did with its offer says nothing about this one."""
    draft.put(attempts.dismissed(attempts.moved(last, "cancel", draft.now)))
    draft.trial, draft.returns = None, 0
    draft.set(lost_below=None)


def _has_taken(draft: PartitionDraft, attempt: Attempt, seen: Partition) -> bool:
    assert draft.firmware
    if attempt.action == "retire-key":
        return key_of_subject(attempt.new) not in draft.firmware.key_ids
    if attempt.action == "clear":
        return seen.active in (None, seen.builtin)
    return seen.active == attempt.new


def see_active(draft: PartitionDraft, seen: Partition, is_replaced: bool) -> None:
    last, before = draft.last, draft.situation.active
    is_news = seen.active != before or (last is not None and last.action == "retire-key")
    if last and is_news and last.state != "confirmed" and _has_taken(draft, last, seen):
        draft.move_last("confirmed")
    if seen.active == draft.situation.active:
        return
    if last and not is_replaced and _overwrote(last, before, seen):
        return _note_overwritten(draft, last, seen)
    cancel(draft)
    draft.trial, last = None, draft.last
    has_left = last and last.state == "confirmed" and last.counts and last.new == before
    if last and has_left and last.cause != "outside" and _has_fallen_back(draft, last, seen):
        _note_fallen_back(draft, last)
    else:
        if last and has_left:
            draft.put(attempts.dismissed(last))
        if seen.active and (before or last):
            change = Attempt(None, "outside", None, before, seen.active, "confirmed")
            draft.append(attempts.begun(change, None, draft.now))
    arrive(draft, seen.active)


def _see_attempt(draft: PartitionDraft, seen: Partition) -> None:
    last, trial = draft.last, seen.trial
    if last and last.has_stale_failure and not _has_dropped(last, seen):
        draft.put(last := last._replace(has_stale_failure=False))
    if last and last.new in (seen.trial, seen.pending):
        draft.move_last("trial")
        trial = trial or draft.trial
    elif last and last.is_open and not seen.updating and _has_ended_trial(last, seen):
        draft.move_last("reverted", _why_dropped(last, seen))
    draft.trial = trial


def _has_ended_trial(attempt: Attempt, seen: Partition) -> bool:
    is_news = _has_dropped(attempt, seen) and not attempt.has_stale_failure
    return attempt.state == "trial" or is_news


def blames(code: int, sha256: str | None, attempt: Attempt) -> bool:
    return sha256 == attempt.new or (sha256 is None and code in _TRIAL_ENDINGS)


def _has_dropped(attempt: Attempt, seen: Partition) -> bool:
    failure = seen.last_failure
    return failure is not None and blames(failure.code, failure.sha256, attempt)


def _why_dropped(attempt: Attempt, seen: Partition) -> str:
    failure = seen.last_failure
    words = failure.message if failure and failure.sha256 in (None, attempt.new) else ""
    return words or "it dropped the model on trial"


def _overwrote(attempt: Attempt, before: str | None, seen: Partition) -> bool:
    """Whether this attempt is why a device's one slot no longer holds its model."""
    is_empty = seen.slots == 1 and seen.active in (None, seen.builtin)
    if not is_empty or before is None or attempt.old != before or attempt.state == "confirmed":
        return False
    has_begun = attempt.kind == "full" or attempt.state in ("trial", *attempts.FAILED)
    return has_begun or _is_installing(attempt, seen) or _has_dropped(attempt, seen)


def _is_installing(attempt: Attempt, seen: Partition) -> bool:
    return seen.updating or attempt.new in (seen.trial, seen.pending)


def _note_overwritten(draft: PartitionDraft, attempt: Attempt, seen: Partition) -> None:
    if _is_installing(attempt, seen):
        return
    if attempt.state not in attempts.FAILED and (
        attempt.state == "trial" or _has_dropped(attempt, seen)
    ):
        draft.move_last("reverted", _why_dropped(attempt, seen))
    if draft.last and not draft.last.is_open:
        history, installed_by = write_history(with_active(draft)), attempt.rollout or BY_PIN
        draft.set(active=seen.active, installed_by=installed_by, history=history)
        draft.set(lost_below=attempt.sequence)


def _has_fallen_back(draft: PartitionDraft, confirmed: Attempt, seen: Partition) -> bool:
    if _has_dropped(confirmed, seen):
        return True
    if seen.active not in (confirmed.old, seen.builtin, None):
        return False
    # A board that is new to the update cannot have the floor that the update raised.
    has_its_floor = confirmed.key_id and seen.floor_for(confirmed.key_id) >= confirmed.sequence
    if has_its_floor and _states_floors(seen) and seen.active == confirmed.old:
        return True
    draft.returns += 1
    return draft.returns > _MOST_RETURNS


def _note_fallen_back(draft: PartitionDraft, confirmed: Attempt) -> None:
    """A new entry, so that a late copy of the confirmation cannot undo it."""
    fallen = Attempt(None, *confirmed[1:5], "reverted", retries_left=confirmed.retries_left)
    fallen = fallen._replace(
        error="it went back to an earlier model after confirming this one",
        retry=attempts.RETRY if confirmed.retries_left else None,
        patience=confirmed.patience,
    )
    draft.put(attempts.dismissed(confirmed))
    draft.append(attempts.begun(fallen, None, draft.now))
