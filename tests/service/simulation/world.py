"""A fleet, its operator and its mishaps, played in a seeded order against the real service code."""

import copy
import json
import random
import shutil
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import select

from blobtool.api.devices import DeviceChange, NewDevice, Pin
from blobtool.api.rollouts import RolloutPlan
from blobtool.api.updates import Readings, Report, Status
from blobtool.delta import read_header
from blobtool.release import Release
from blobtool.update import split_update
from service.core.errors import Conflict, NotFound, ServiceError
from service.core.reach import Actor, Reach
from service.core.settings import Settings
from service.fleet import devices, holds, rollouts
from service.fleet.clocks import Uptime
from service.fleet.device_requests import DeviceRequest
from service.fleet.idle_polls import IdlePolls
from service.fleet.packages import download_for
from service.fleet.queries import get_device
from service.fleet.rules.attempts import FAILED
from service.fleet.tables import AttemptRow
from service.fleet.watch import watch_rollouts
from service.jobs.dispatch import JOB_TYPES
from service.registry.intake import Description, upload_version
from service.startup import connect, open_service
from service.tokens.principal import Principal
from service.upkeep.restoring import restore_backup
from service.upkeep.saving import save_backup
from tests.service.harness import MONDAY_NOON
from tests.service.simulation import boards
from tests.service.simulation.boards import VERSIONS, Board, number_of, version
from tests.service.simulation.ledger import ENDED, OFFERING, Entry, Ledger, Story, require

ACTOR = Actor("operator:simulation", Reach())
TICK = 200
MOST_DEVICES = 40
MOST_ROLLOUTS = 10
_ROLLOUTS = "SELECT id, state, phase, revision, progress, findings, is_overtaken FROM rollouts"
_PARTITION = "SELECT active, pinned FROM partitions WHERE device_id = ? AND name = 'model'"
_WEIGHTS = {
    "visit": 4000,
    "restart_board": 40,
    "pass_time": 45,
    "start_rollout": 6,
    "steer": 14,
    "withdraw_two": 1,
    "pin": 4,
    "retag": 2,
    "enrol": 2,
    "remove": 1,
    "replace_board": 4,
    "swap_boards": 2,
    "flash_at_bench": 1,
    "switch": 5,
    "omit_partition": 2,
    "outage": 3,
    "step_clock": 3,
    "back_up": 0.5,
    "restore": 0.5,
    "resume_fleet": 3,
}


def make_template(folder: Path) -> Path:
    """A service that has every version, for worlds to copy."""
    with closing(open_service(Settings(data=folder))) as context:
        for number in VERSIONS:
            upload_version(context, ACTOR, version(number).data, Description("digits"))
    return folder


class World:
    def __init__(self, template: Path, folder: Path, seed: int, watcher=lambda world: None):
        self.chance, self.folder, self.watcher = random.Random(seed), folder, watcher
        self.wall, self.monotonic, self.uptime = MONDAY_NOON, 0.0, 0.0
        self.ledger, self.events, self.log = Ledger(), Counter(), []
        self.boards, self.tokens, self.offers, self.late_reports = {}, {}, {}, []
        self.switched_off, self.stuck, self.replacements = set(), set(), Counter()
        self.saved = None
        self.data = Path(shutil.copytree(template, folder / "data"))
        self._open()
        self.enrol(self.chance.choice([1, 2, 4, 8, 16]))

    def run(self, events: int) -> None:
        # Each world has a few kinds of event in plenty, which brings rare orders about sooner.
        names, rare = list(_WEIGHTS), list(_WEIGHTS)[4:]
        boosted = self.chance.sample(rare, 5)
        weights = [weight * (5 if name in boosted else 1) for name, weight in _WEIGHTS.items()]
        try:
            for name in self.chance.choices(names, weights, k=events):
                self.events[name] += 1
                getattr(self, name)()
                if name in ("start_rollout", "steer", "restore"):
                    self.watcher(self)
            self.heal()
        except AssertionError as error:
            error.add_note("\n".join(self.log[-60:]))
            raise
        finally:
            self._close()

    # The service

    def _open(self) -> None:
        self.context = open_service(Settings(data=self.data, tick_seconds=TICK))
        self.context.clock = lambda: self.wall
        self.idle_polls, self.key_id = IdlePolls(self.context), self.context.key.public.id
        self.clock = Uptime(self.context, lambda: self.monotonic)
        self.clock.tick()

    def _close(self) -> None:
        self.idle_polls.close()
        self.context.close()

    def _sql(self, query, *values):
        with closing(self.context.database.engine.raw_connection()) as connection:
            return connection.cursor().execute(query, values).fetchall()

    def _make_patches(self) -> None:
        for number, job in self._sql("SELECT id, job FROM deltas WHERE state = 'pending'"):
            JOB_TYPES["deltas"].run(self.context, number, job)

    def _observe(self, commanded=None) -> None:
        for number, state, phase, revision, progress, findings, still in self._sql(_ROLLOUTS):
            story = self.ledger.stories[number]
            if revision == story.revision:
                continue
            row = {"state": state, "is_overtaken": still, "findings": json.loads(findings)}
            row["progress"] = json.loads(progress)
            if (state, phase) != (story.state, story.phase):
                self.log.append(f"  rollout {number} is {state} in phase {phase}")
            if number != commanded:
                self.ledger.check_move(story, state, phase, row["progress"], self.uptime)
            story.state, story.phase, story.revision = state, phase, revision
            if state in OFFERING:
                story.allowance = self.ledger.allowance(story, self.boards, self.uptime)
                self.ledger.check_count(story, row, self.uptime)

    def pass_time(self, seconds=None) -> None:
        seconds = seconds or self.chance.choice([1, 30, TICK])
        self.wall, self.monotonic = self.wall + seconds, self.monotonic + seconds
        self.uptime += seconds
        self.clock.tick()
        before = {s.id: s.revision for s in self.ledger.stories.values() if s.state == "running"}
        watch_rollouts(self.context)
        self._make_patches()
        self.log.append(f"uptime {self.uptime:.0f}")
        self._observe()
        for number, revision in before.items():
            is_counted = self.ledger.stories[number].revision != revision
            require(18, is_counted, f"rollout {number} runs unwatched")

    def outage(self) -> None:
        self.log.append("the service is down for a day")
        self.wall, self.monotonic = self.wall + 86400, self.monotonic + 86400
        self.clock = Uptime(self.context, lambda: self.monotonic)
        self.clock.tick()

    def step_clock(self) -> None:
        self.wall += self.chance.choice([-3600, -86400, 86400])

    def back_up(self) -> None:
        self.log.append("backup")
        save_backup(self.context, self.folder / "backup.zip")
        self.saved = copy.deepcopy((self.ledger, self.tokens, self.uptime))

    def restore(self) -> None:
        if self.saved is None:
            return
        self.log.append("restore")
        self._close()
        shutil.rmtree(self.data)
        with closing(connect(Settings(data=self.data))) as context:
            restore_backup(context, self.folder / "backup.zip")
        self._open()
        later, (self.ledger, self.tokens, self.uptime) = self.ledger, copy.deepcopy(self.saved)
        self.offers.clear()
        for name, entry in self.ledger.entries.items():
            entry.is_held, entry.is_listed, entry.got_from = bool(entry.pin), False, None
            entry.has_run |= later.has_run
            entry.pin_drops, entry.givers = 0, {}
            self.ledger.forget(name)
        for story in self.ledger.stories.values():
            story.is_restored = story.is_excused = True
            story.is_held = story.state in (*OFFERING, "rolled_back")
            story.state = "paused" if story.state in OFFERING else story.state
            story.retry_commands += 1
        self.ledger.has_run |= later.has_run

    # The operator

    def _name(self):
        return self.chance.choice(list(self.ledger.entries))

    def start_rollout(self, plan=None):
        chance, stories = self.chance, self.ledger.stories
        if plan is None and len(stories) >= MOST_ROLLOUTS:
            return None
        upcoming = min(len(stories) + 2, VERSIONS[-1] - 1)
        number = upcoming if chance.random() < 0.7 else chance.choice(VERSIONS[:-1])
        percents = chance.choice([[100], [25, 100], [5, 25, 100], [50], [30, 60, 100]])
        soak, approval = chance.choice([0, 300, 900]), chance.random() < 0.2
        metric = chance.choice([None, None, "confidence", "confidence", "confidnce"])
        guards = [{"name": metric, "better": "higher", "min_devices": 2}] if metric else []
        plan = plan or RolloutPlan(
            model="digits",
            version=str(number),
            target={"tags": chance.choice([[], [], ["north"], ["lab"]])},
            phases=[
                {"percent": p, "soak_seconds": soak * (p < 100), "approval": approval and p == 100}
                for p in percents
            ],
            retries=chance.choice([0, 0, 1]),
            max_concurrent=chance.choice([None, None, 2]),
            halt={"silence_seconds": 1500, "roll_back": chance.random() < 0.5, "metrics": guards},
        )
        found = rollouts.start_rollout(self.context, ACTOR, plan)
        self.log.append(f"start {found.id}: {plan.model_dump(exclude_defaults=True)}")
        stories[found.id] = Story(found.id, plan, found.sha256, set(self.ledger.has_run))
        self._observe(commanded=found.id)
        return stories[found.id]

    def withdraw_two(self) -> None:
        for story in self.chance.sample(
            newest := [*self.ledger.stories.values()][-2:], len(newest)
        ):
            self.steer(story, "roll-back")

    def steer(self, story=None, action=None) -> None:
        if not self.ledger.stories:
            return
        story = story or self.chance.choice(list(self.ledger.stories.values())[-4:])
        actions = ["resume", "approve"] * 4 + ["retry", "pause", "roll-back", "roll-back", "abort"]
        action = action or self.chance.choice(actions)
        to = self.chance.choice([None, None, "1", "2"]) if action == "roll-back" else None
        events = self._sql("SELECT count(*) FROM events WHERE actor = ?", ACTOR.name)
        try:
            rollouts.act_on_rollout(self.context, ACTOR, story.id, action, to)
        except ServiceError:
            return self._observe()
        self.log.append(f"{action} {story.id} {to or ''}")
        audited = self._sql("SELECT count(*) FROM events WHERE actor = ?", ACTOR.name) > events
        require(21, audited, f"{action} is not in the audit log")
        if action == "roll-back":
            story.back_to = to and version(int(to)).sha256
        story.waived_phase |= action == "approve" and story.state == "running"
        story.is_excused |= action == "resume" and story.state == "halted"
        story.is_held &= action in ("retry", "pause") and story.state == "paused"
        if action == "retry":
            story.retry_commands += 1
            story.unforgiven.clear()
            story.progress_at |= dict.fromkeys([*story.drops, *story.holders], self.uptime)
        if action in ("retry", "resume"):
            self._excuse_silence(story)
        self._observe(commanded=story.id)

    def _excuse_silence(self, story) -> None:
        silence = story.plan.halt.silence_seconds
        if any(at + silence <= self.uptime for at in story.progress_at.values()):
            story.troubles.add("silent")
        story.answered_at += story.progress_at.values()
        story.progress_at = dict.fromkeys(story.progress_at, self.uptime)

    def resume_fleet(self) -> None:
        with self.context.writing(ACTOR) as tx:
            holds.resume_fleet(tx)
        for held in *self.ledger.stories.values(), *self.ledger.entries.values():
            held.is_held = False
        for number, state, *_ in self._sql(_ROLLOUTS):
            self.ledger.stories[number].state = state

    def pin(self) -> None:
        entry = self.ledger.entries[name := self._name()]
        number = self.chance.choice(VERSIONS[:-1])
        with suppress(Conflict, NotFound), self.context.writing(ACTOR) as tx:
            if entry.pin:
                devices.unpin_device(tx, name)
            else:
                devices.pin_device(tx, name, Pin(model="digits", version=str(number)))
            entry.pin = None if entry.pin else version(number).sha256
            entry.is_held, entry.pin_drops = False, 0
            self._start_afresh(name)
            self.log.append(f"pin {name} to {entry.pin and number}")

    def _start_afresh(self, name) -> None:
        self.ledger.forget(name)
        for story in self.ledger.stories.values():
            story.drops[name] = min(story.drops[name], 0)

    def retag(self) -> None:
        entry = self.ledger.entries[name := self._name()]
        entry.tags ^= {self.chance.choice(["north", "lab"])}
        with self.context.writing(ACTOR) as tx:
            devices.change_device(tx, name, DeviceChange(tags=sorted(entry.tags)))
        self._start_afresh(name)
        self.log.append(f"tag {name} {sorted(entry.tags)}")

    def enrol(self, count=None) -> None:
        for _ in range(count or self.chance.choice([1, 1, 3, 20])):
            if len(self.ledger.entries) >= MOST_DEVICES:
                return
            name = f"d{len(self.boards)}"
            tags = {tag for tag in ("north", "lab") if self.chance.random() < 0.5}
            with self.context.writing(ACTOR) as tx:
                devices.add_device(tx, NewDevice(name=name, tags=sorted(tags)))
                self.tokens[name] = devices.issue_device_token(tx, name).token
            ((number,),) = self._sql("SELECT id FROM devices WHERE name = ?", name)
            self.ledger.entries[name], self.boards[name] = Entry(number, tags), self._new_board()
            self.log.append(f"enrol {name} {sorted(tags)} {self.boards[name]}")
            self._send_status(name)

    def remove(self) -> None:
        if len(self.ledger.entries) > 3:
            name = self._name()
            with self.context.writing(ACTOR) as tx:
                self.chance.choice([devices.delete_device, devices.revoke_device])(tx, name)
            self.ledger.forget(name)
            del self.ledger.entries[name]
            self.log.append(f"remove {name}")

    # The boards

    def _new_board(self, like=None) -> Board:
        chance = self.chance
        active = version(1).sha256 if chance.random() < 0.9 else None
        serial = f"s{chance.getrandbits(40)}"
        if like:
            facts = like.slot_size, like.slots, like.states_floor, like.sends_reports
            return Board(like.serial and serial, active, *facts)
        states_floor = chance.random() < 0.85
        return Board(
            serial if chance.random() < 0.6 or not states_floor else None,
            active,
            slot_size=chance.choice([boards.ROOMY] * 4 + [boards.CRAMPED]),
            slots=chance.choice([2, 2, 2, 1]),
            states_floor=states_floor,
            sends_reports=chance.random() < 0.8,
        )

    def _change_board(self, name, board) -> None:
        self.boards[name], entry = board, self.ledger.entries[name]
        entry.got_from, entry.pin_drops, entry.givers = None, 0, {}
        self.offers.pop(name, None)
        self.stuck.discard(name)
        self.late_reports = [late for late in self.late_reports if late[0] != name]
        self._start_afresh(name)
        self._send_status(name)

    def replace_board(self) -> None:
        name = self._name()
        self._send_status(name)
        self.log.append(f"replace {name}")
        self._change_board(name, self._new_board(like=self.boards[name]))

    def swap_boards(self) -> None:
        one, other = self._name(), self._name()
        first, second = self.boards[one], self.boards[other]
        if first.serial and second.serial and first.states_floor and second.states_floor:
            self.log.append(f"swap {one} and {other}")
            self._change_board(one, second)
            self._change_board(other, first)

    def flash_at_bench(self) -> None:
        board = self.boards[name := self._name()]
        if board.states_floor:
            self.log.append(f"bench {name}")
            self._send_status(name)
            board.active = board.floor_subject = boards.UNKNOWN
            board.floor, board.dropped = board.floor + 1, None
            self._change_board(name, board)

    def switch(self) -> None:
        """Off or on, or behind a gateway whose disk is full."""
        name, group = self._name(), self.chance.choice([self.switched_off, self.stuck])
        if len(group) > 2:
            name = min(group)
        group ^= {name}

    def omit_partition(self) -> None:
        name = self._name()
        self.log.append(f"{name} omits its partition")
        self._send_status(name)
        self._send_status(name, {"name": "spare", "slot_size": 16})
        self.offers.pop(name, None)
        self._start_afresh(name)
        self._send_status(name)

    def restart_board(self) -> None:
        self._send_status(self._name())

    def _principal(self, name) -> Principal:
        return Principal(self.ledger.entries[name].id, name, "device")

    def _say(self, name, speak):
        with self.context.writing() as tx:
            return speak(DeviceRequest.by(tx, self._principal(name)))

    def _send_status(self, name, partition=None) -> None:
        board, entry = self.boards[name], self.ledger.entries[name]
        partitions = [partition or board.partition(self.key_id)]
        abilities = {"product": "meter", "key_ids": [self.key_id], "partitions": partitions}
        self._say(name, lambda v: v.take_status(Status(abilities=abilities, board=board.serial)))
        entry.is_listed = partition is None
        self.ledger.note_running(name, board.active, entry.got_from)
        ((active, pinned),) = self._sql(_PARTITION, entry.id) or [(None, None)]
        require(21, pinned == entry.pin, f"{name} is pinned to {pinned}, not {entry.pin}")
        is_true = active == board.active or (board.slots == 1 and board.active is None)
        require(22, is_true or partition, f"{name} is said to run {active}")

    def _report(self, name, report) -> None:
        with suppress(NotFound):  # From before a restore.
            self._say(name, lambda request: request.take_report(report))

    def visit(self, name=None) -> None:
        """One step of a board's life: a poll, or the next step of its update."""
        name = name or self._name()
        if name in self.switched_off:
            return
        if not self.ledger.entries[name].is_listed:
            self._send_status(name)
        if self.late_reports and self.chance.random() < 0.05:
            late = self.late_reports.pop(self.chance.randrange(len(self.late_reports)))
            if late[0] in self.ledger.entries:
                self._report(*late)
        if self.chance.random() < 0.04:
            self._send_readings(name)
        if offer := self._poll(name):
            self._follow(name, offer)

    def _poll(self, name):
        try:
            self.idle_polls.answer(self.tokens[name], {}).send(None)
        except StopIteration as answered:
            if answered.value:
                return None
        return self._say(name, lambda request: request.poll()).update

    def _follow(self, name, offer) -> None:
        with self.context.reading() as tx:
            query = select(AttemptRow.cause, AttemptRow.rollout).filter_by(id=offer.attempt)
            cause, rollout = tx.session.execute(query).one()
        story = self.ledger.stories.get(rollout) if cause == "rollout" else None
        if self.offers.get(name) != offer.attempt:
            self.offers[name] = offer.attempt
            self.log.append(f"offer {name} {number_of(offer.sha256)} by {cause} {rollout}")
            self.ledger.check_offer(name, cause, rollout, offer.sha256, self.boards, self.uptime)
            if story:
                story.unforgiven.discard(name)
                self._note_progress(story, name)
        elif name not in self.stuck:
            return self._install(name, offer, cause, rollout, story)
        if self.boards[name].sends_reports:
            is_first = self._sql("SELECT state FROM attempts WHERE id = ?", offer.attempt)
            self._report(name, Report(attempt=offer.attempt, state="downloading"))
            if story and is_first == [("offered",)]:
                self._note_progress(story, name)

    def _note_progress(self, story, name) -> None:
        if name in story.progress_at:
            story.answered_at.append(story.progress_at[name])
        story.progress_at[name] = self.uptime

    def _install(self, name, offer, cause, rollout, story) -> None:
        board, update = self.boards[name], offer.url.rpartition("/")[2]
        with self.context.reading() as tx:
            download, is_watched = download_for(tx, self._principal(name), update)
        data = b"".join(download.chunks(self.context.store, range(download.size)))
        if is_watched:
            self._say(name, lambda request: request.note_fetched(update))
        release = Release.parse(data)
        if code := board.refusal(release, read_header(split_update(data)[1]).base):
            self.log.append(f"{name} refuses with {code}")
            require(18, code != boards.TOO_LARGE, f"{name} was sent what it cannot hold")
            is_excused = not board.states_floor or code != boards.SEQUENCE
            require(22, is_excused, f"{name} was sent a number below its floor")
            if story:
                story.troubles.add("failed")
                self._note_progress(story, name)
            return self._report(name, Report(attempt=offer.attempt, state="failed", code=code))
        survives = board.try_out(release)
        self.log.append(f"{name} {'confirms' if survives else 'drops'} {number_of(offer.sha256)}")
        if survives:
            self.ledger.entries[name].got_from = rollout if story else None
            if cause != "rollback":
                self.ledger.entries[name].givers[board.active] = story and story.id
            self.ledger.note_running(name, board.active, story and story.id)
        else:
            self.ledger.note_drop(name, cause, rollout)
        self._tell(name, offer, "confirmed" if survives else "reverted")
        if story:
            self._note_progress(story, name)
            if survives or story.drops[name] > story.plan.retries + story.retry_commands:
                story.answered_at.append(story.progress_at.pop(name))
                story.unforgiven |= set() if survives else {name}

    def _tell(self, name, offer, outcome) -> None:
        """Each report may be lost, late or repeated. If the last is not heard, a status follows."""
        is_heard = False
        for state in ("trial", outcome) if self.boards[name].sends_reports else ():
            report = Report(attempt=offer.attempt, state=state)
            if is_heard := self.chance.random() < 0.7:
                self._report(name, report)
            if self.chance.random() < 0.3:
                self.late_reports.append((name, report))
        if not is_heard or outcome == "reverted":
            self._send_status(name)

    def _send_readings(self, name) -> None:
        if (sha256 := self.boards[name].active) is None:
            return
        readings = Readings(sha256=sha256, metrics={"confidence": boards.confidence(sha256)})
        self._say(name, lambda request: request.take_readings(readings))
        for story in self.ledger.stories.values():
            if story.sha256 == sha256 and "confidence" in str(story.plan.halt.metrics):
                story.readings.add(name)
                if number_of(sha256) == boards.NOT_A_NUMBER and name in story.holders:
                    story.nans.add(name)

    # The end

    def heal(self) -> None:
        """Whatever has happened, a fleet that is left in peace settles, and takes a new version."""
        self.switched_off.clear()
        self.stuck.clear()
        self.resume_fleet()
        self._settle()
        self.watcher(self)
        for name, entry in self.ledger.entries.items():
            with self.context.reading() as tx:
                (shown,) = get_device(tx, name).partitions
            is_flagged = shown.blocked or (
                shown.last_attempt and shown.last_attempt.state in FAILED
            )
            giver = self.ledger.stories.get(entry.got_from)
            is_withdrawn = giver and self.ledger.withdrawal(entry, giver.sha256) is giver
            is_astray = self.boards[name].active != entry.pin if entry.pin else is_withdrawn
            require(22, not is_astray or is_flagged, f"{name} is astray, and nothing says so")
        plan = RolloutPlan(model="digits", version=str(VERSIONS[-1]), halt={"failed_percent": 100})
        last = self.start_rollout(plan)
        self._settle(lambda: last.state != "running")
        free = [name for name, entry in self.ledger.entries.items() if not entry.pin]
        behind = [n for n in free if self.boards[n].active != last.sha256]
        behind = [name for name in behind if self.boards[name].states_floor]
        require(22, not behind and last.state not in ENDED, f"{behind} never got the last version")

    def _settle(self, is_over=lambda: True) -> None:
        quiet = 0
        for _ in range(60):
            before = len(self.log)
            for name in [*self.ledger.entries] * 2:
                self.visit(name)
            quiet = quiet + 1 if len(self.log) == before and is_over() else 0
            if quiet == 2:
                return
            self.pass_time(TICK)
        require(20, not is_over(), "the fleet never comes to rest")
