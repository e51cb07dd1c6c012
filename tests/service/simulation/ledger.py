"""What operators asked for and what devices really did, and the promises judged against that.

The promises are those of docs/rollouts.md, each with a number: exposure follows evidence (16), no
evidence means no advance (17), a rollout is judged by what it did (18), no device goes back unasked
(19), every attempt ends (20), what an operator set stays (21), and what is said is true (22).

The ledger knows nothing of how the service decides. Where a promise leaves the service a choice,
it takes the most generous bound, so every complaint is a real fault.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

from blobtool.api.rollouts import RolloutPlan
from tests.service.simulation.boards import NOT_A_NUMBER, confidence, number_of

OFFERING = "running", "awaiting_approval", "completed"
ENDED = "aborted", "rolled_back"


class Broken(AssertionError):
    def __init__(self, promise, words):
        super().__init__(f"promise {promise}: {words}")
        self.promise = promise


def require(promise, is_kept, words):
    if not is_kept:
        raise Broken(promise, words)


@dataclass
class Entry:
    """A name in the fleet."""

    id: int
    tags: set
    pin: str | None = None
    is_held: bool = False
    is_listed: bool = False
    """Whether the service has its present board's status, with the partition in it."""
    has_run: set = field(default_factory=set)
    got_from: int | None = None
    """The rollout that gave it the version that it runs."""
    givers: dict = field(default_factory=dict)
    """The rollout that last gave it each version."""
    pin_drops: int = 0


@dataclass
class Story:
    """A rollout."""

    id: int
    plan: RolloutPlan
    sha256: str
    baseline: set
    """Versions that the fleet has run other than through a newer rollout."""
    state: str = "running"
    phase: int = 0
    revision: int = -1
    back_to: str | None = None
    is_held: bool = False
    is_restored: bool = False
    is_excused: bool = False
    """An operator has resumed it after a halt."""
    waived_phase: int = 0
    retry_commands: int = 0
    allowance: int = 0
    holders: set = field(default_factory=set)
    progress_at: dict = field(default_factory=dict)
    """For each open offer, the uptime of its last progress."""
    answered_at: list = field(default_factory=list)
    troubles: set = field(default_factory=set)
    drops: Counter = field(default_factory=Counter)
    unforgiven: set = field(default_factory=set)
    readings: set = field(default_factory=set)
    nans: set = field(default_factory=set)

    def targets(self, entry):
        return set(self.plan.target.tags) <= entry.tags


def share(percent, count):
    return math.ceil(percent * count / 100 - 1e-9)


@dataclass
class Ledger:
    entries: dict = field(default_factory=dict)
    stories: dict = field(default_factory=dict)
    has_run: set = field(default_factory=set)

    def forget(self, name):
        """Its board, its tags or its pin changed, so the rollouts may see it in a new light."""
        for story in self.stories.values():
            for names in story.holders, story.unforgiven, story.nans:
                names.discard(name)

    def note_running(self, name, sha256, rollout=None):
        self.entries[name].has_run.add(sha256)
        self.has_run.add(sha256)
        for story in self.stories.values():
            if rollout is None or rollout <= story.id:
                story.baseline.add(sha256)

    def is_taken(self, story, entry):
        newer = (other for other in self.stories.values() if other.id > story.id)
        return bool(entry.pin) or any(o.targets(entry) or entry.got_from == o.id for o in newer)

    def allowance(self, story, boards, uptime):
        """The most devices that the evidence lets it be offered to."""
        targeted = {name: entry for name, entry in self.entries.items() if story.targets(entry)}
        surely = sum(
            entry.is_listed
            and not self.is_taken(story, entry)
            and boards[name].can_hold(story.sha256)
            and (story.sha256 not in entry.has_run or name in story.holders)
            for name, entry in targeted.items()
        )
        answers = [*story.answered_at, *story.progress_at.values()]
        for phase in story.plan.phases:
            soaked = sum(at <= uptime - phase.soak_seconds for at in answers)
            if 2 * soaked < share(story.plan.advance_percent, share(phase.percent, surely)):
                break
        return share(phase.percent, len(targeted))

    def withdrawal(self, entry, sha256):
        own = [s for s in self.stories.values() if s.sha256 == sha256 and s.targets(entry)]
        return own[-1] if own and own[-1].state == "rolled_back" else None

    def check_offer(self, name, cause, rollout, sha256, boards, uptime):
        """For an offer that is new."""
        entry, story = self.entries[name], self.stories.get(rollout)
        what = f"{name} was offered version {number_of(sha256)} by {cause} {rollout}"
        require(19, not (story.is_held if story else entry.is_held), f"{what} after a restore")
        if cause == "pin":
            return require(21, sha256 == entry.pin, f"{what}, which is not its pin")
        if story is None:
            return require(19, sha256 in entry.has_run, f"{what}, which it never lost")
        require(21, entry.pin is None, f"{what} although it is pinned")
        if cause == "rollback":
            require(19, story.state == "rolled_back", f"{what}, which nobody rolled back")
            is_named = any(other.back_to == sha256 for other in self.stories.values())
            require(19, is_named or sha256 in entry.has_run, f"{what}, which it never ran")
            giver = self.stories.get(entry.givers.get(sha256))
            between = (s for s in self.stories.values() if giver and giver.id < s.id < story.id)
            is_cleared = any(s.sha256 == sha256 and s.state != "rolled_back" for s in between)
            is_undone = giver and giver.state == "rolled_back" and not is_cleared
            require(19, is_named or not is_undone, f"{what}, past the phases of its new rollout")
            return require(19, is_named or not self.withdrawal(entry, sha256), f"{what}: withdrawn")
        require(19, story.state in OFFERING and story.targets(entry), f"{what}: not offering")
        require(19, not self.withdrawal(entry, sha256), f"{what}, which was withdrawn")
        giver = self.stories.get(entry.got_from)
        is_behind = giver and giver.id > story.id and giver.state != "rolled_back"
        require(19, not is_behind, f"{what}, and so would go back")
        if name not in story.holders and not story.drops[name] and not story.is_restored:
            held = sum(not self.is_taken(story, self.entries[other]) for other in story.holders)
            most = max(story.allowance, self.allowance(story, boards, uptime))
            most += story.is_excused * len(story.progress_at)
            require(16, held < most, f"{what}, as device {held + 1} where {most} may have it")
        story.holders.add(name)

    def note_drop(self, name, cause, rollout):
        if cause == "pin":
            self.entries[name].pin_drops += 1
            require(20, self.entries[name].pin_drops == 1, f"{name} dropped its pin twice")
        elif cause == "rollout":
            story = self.stories[rollout]
            story.drops[name] += 1
            story.troubles.add("reverted")
            most = 1 + story.plan.retries + story.retry_commands
            require(20, story.drops[name] <= most, f"{name} dropped rollout {rollout} too often")

    def check_move(self, story, state, phase, progress, uptime):
        """For a move that the rollout made by itself."""
        what, guards = f"rollout {story.id}", story.plan.halt.metrics
        has_passed = phase > story.phase or (state == "completed" and story.state == "running")
        if has_passed and guards and story.answered_at and not story.waived_phase:
            has_evidence = len(story.readings) >= guards[0].min_devices
            is_moot = progress["current"] or progress["overtaken"]
            require(17, has_evidence or is_moot, f"{what} passed a phase without readings")
        if state in ("halted", "rolled_back") and story.state in OFFERING:
            silence = story.plan.halt.silence_seconds
            is_silent = any(at + silence <= uptime for at in story.progress_at.values())
            better = (confidence(other) > confidence(story.sha256) for other in story.baseline)
            is_worse = guards and (number_of(story.sha256) == NOT_A_NUMBER or any(better))
            is_due = story.troubles or is_silent or is_worse or story.is_restored
            require(18, is_due, f"{what} halted, and did nothing wrong")
            require(19, state == "halted" or story.plan.halt.roll_back, f"{what} rolled back")

    def check_count(self, story, row, uptime):
        """For a fresh count of a rollout that is offering."""
        what, progress = f"rollout {story.id}", row["progress"]
        own = [
            n for n, e in self.entries.items() if story.targets(e) and not self.is_taken(story, e)
        ]
        is_judged = not story.is_excused and any(self.entries[name].is_listed for name in own)
        limit = story.plan.halt.reverted_percent * max(20, 2 * len(self.entries))
        if is_judged and story.holders.intersection(own):
            require(18, 100 * len(story.unforgiven) <= limit, f"{what} did not halt on reverts")
            has_nans = story.plan.halt.metrics and story.nans.intersection(own)
            is_usual = any(
                number_of(other) == NOT_A_NUMBER for other in story.baseline - {story.sha256}
            )
            require(17, not has_nans or is_usual, f"{what} did not halt on NaN")
        if not story.is_restored:
            silence = story.plan.halt.silence_seconds
            alive = sum(uptime < at + silence for at in story.progress_at.values())
            require(20, progress["in_progress"] <= alive, f"{what} has an attempt without end")
        newer = {o.id for o in self.stories.values() if o.id > story.id}
        require(22, set(row["findings"]["overtaken_by"]) <= newer, f"{what} names no successor")
        require(22, not (row["is_overtaken"] and row["state"] != "running"), f"{what} is not still")
