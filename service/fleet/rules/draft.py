"""How reports change a partition, and how it keeps track of what it ran before."""

from dataclasses import dataclass, field
from typing import Any

from blobtool.release import Abilities, Partition
from blobtool.update import StatusCode as Code
from service.fleet.rules import attempts
from service.fleet.rules.attempts import Attempt, Moment
from service.fleet.rules.situation import (
    BY_PIN,
    EarlierVersion,
    Situation,
    read_history,
    with_floor,
    write_history,
)


@dataclass
class PartitionDraft:
    """A working copy of a partition's state, for the length of one event."""

    now: Moment
    firmware: Abilities | None
    situation: Situation
    trial: str | None
    details: dict[str, Any]
    returns: int
    last: Attempt | None
    older: list[Attempt] = field(default_factory=list)

    @property
    def layout(self) -> Partition:
        assert self.firmware
        return self.firmware.partition(self.situation.name)

    def set(self, **facts: Any) -> None:
        self.situation = self.situation._replace(**facts)

    def put(self, attempt: Attempt) -> None:
        if self.last and attempt.id == self.last.id:
            self.last = attempt
        else:
            self.older.append(attempt)

    def append(self, attempt: Attempt) -> None:
        if self.last:
            self.older.append(self.last)
        self.last = attempt

    def move_last(self, state: str, error: str | None = None) -> None:
        assert self.last
        take_report(self, self.last, state, error)


def cancel(draft: PartitionDraft) -> None:
    if (last := draft.last) and last.is_open:
        draft.put(attempts.moved(last, "cancel", draft.now))
    elif last and last.is_owed_retry:
        draft.put(last._replace(counts=False))


def take_report(
    draft: PartitionDraft,
    before: Attempt,
    state: str,
    error: str | None = None,
    code: int | None = None,
    offset: int = 0,
) -> None:
    """One about an earlier attempt corrects the history, and nothing else."""
    after = attempts.moved(before, state, draft.now, error, code)
    after = attempts.progressed(after, offset, draft.now)
    has_moved, is_last = after.state != before.state, draft.last and draft.last.id == before.id
    if has_moved and (after.state == "confirmed" or code == Code.SEQUENCE):
        draft.set(floors=with_floor(draft.situation.floors, after.key_id, after.sequence))
    if has_moved and is_last:
        draft.trial = after.new if after.state == "trial" else None
        if after.state in ("trial", "reverted", "confirmed"):
            after = after._replace(counts=True)
        if after.is_restoring and after.has_given_up:
            after = attempts.dismissed(after)
            draft.set(lost_below=None)
        if after.state == "confirmed" and draft.situation.position >= 0:
            _install(draft, after)
    draft.put(after)


def _install(draft: PartitionDraft, attempt: Attempt) -> None:
    if attempt.action == "retire-key":
        return
    new = attempt.new if attempt.action == "install" else draft.layout.builtin
    if attempt.is_restoring:
        arrive(draft, new)
    elif attempt.cause == "rollback":
        # The history stays, since the operator may yet name another version to go back to.
        draft.set(active=new, installed_by=attempt.rollout, lost_below=None)
    else:
        history = write_history(entry for entry in with_active(draft) if entry.sha256 != new)
        installed_by = attempt.rollout or BY_PIN
        draft.set(active=new, installed_by=installed_by, history=history, lost_below=None)


def with_active(draft: PartitionDraft) -> list[EarlierVersion]:
    """The history with the running version at its head, less what a roll-back has undone."""
    active, history = draft.situation.active, list(read_history(draft.situation.history))
    for index, entry in enumerate(history):
        if entry.sha256 == active:
            return history[index:]
    if active is None or draft.situation.lost_below is not None:
        return history
    return [EarlierVersion(active, draft.situation.installed_by), *history]


def arrive(draft: PartitionDraft, active: str | None) -> None:
    """It runs this, and no rollout or pin has just put it there."""
    history, installed_by = with_active(draft), None
    for index, entry in enumerate(history):
        if entry.sha256 == active:
            history, installed_by = history[index + 1 :], entry.installed_by
            break
    text = write_history(history)
    draft.set(active=active, installed_by=installed_by, history=text, lost_below=None)
