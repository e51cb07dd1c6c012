"""A rollout's states, and the rules that move it.

A rollout is counted again and again, and `judge` turns each count into its next position. A phase
has seats for its share of the devices that are the rollout's at present. Once enough of those have
answered and the guards have their readings, the phase soaks, and then the next one starts.

Each phase that has passed remembers how many devices proved it. If the target later grows to need
more than twice as many, as when a thousand devices enrol under a rollout that completed on ten, the
rollout goes back to that phase. So no order of events lets a version out on thin evidence.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from fractions import Fraction

from blobtool.api.rollouts import Progress, RolloutPlan
from blobtool.text import counted
from service.core.errors import Conflict
from service.fleet.rules.attempts import Moment
from service.fleet.rules.guards import missing_readings, worse_metrics
from service.fleet.rules.windows import next_opening

_STOPS = {"abort": "aborted", "roll-back": "rolled_back"}
_UNDER_WAY = {"reopen": "running", "halt": "halted", "pause": "paused", "retry": "running"}
TRANSITIONS: dict[str, dict[str, str]] = {
    "running": {
        "advance": "running",
        "ask": "awaiting_approval",
        "finish": "completed",
        "yield": "running",
        "wake": "running",
        "approve": "running",
        **_UNDER_WAY,
        **_STOPS,
    },
    "awaiting_approval": {"yield": "running", "approve": "running", **_UNDER_WAY, **_STOPS},
    "paused": {"resume": "running", "retry": "paused", **_STOPS},
    "halted": {"resume": "running", "retry": "running", **_STOPS},
    "completed": {**_UNDER_WAY, **_STOPS},
    "aborted": {"roll-back": "rolled_back"},
    "rolled_back": {"retry": "rolled_back", "roll-back": "rolled_back"},
}
"""State, then event, then the next state."""

OFFERING = "running", "awaiting_approval", "completed"
"""Devices may take the seats of the phases that have started."""
ENDED = "aborted", "rolled_back"
UNFINISHED = "running", "awaiting_approval", "paused", "halted"
EVERY_DEVICE = 2**60

_OWN_EVENTS = "advance", "ask", "finish", "halt", "reopen", "yield", "wake"
_TROUBLES = {"failed": "failed", "reverted": "reverted", "silent": "went silent"}
_GROWTH = 2
_WAIVED = "readings"


@dataclass(frozen=True)
class RolloutPosition:
    state: str = "running"
    phase: int = 0
    """How many phases have started."""
    reason: str = ""
    soak_until: float | None = None
    """In uptime."""
    forgiven: Mapping[str, int] = field(default_factory=dict)
    """What an operator has accepted: troubled devices, and the phase for each metric."""
    proven: list[int] = field(default_factory=list)
    """For each phase that has passed, the most devices that have had the version for its soak."""
    has_completed: bool = False
    is_overtaken: bool = False
    lacks_readings: bool = False


@dataclass(frozen=True)
class Evidence:
    """A count. `progress` has all that the rollout did; the rest is about its present devices."""

    progress: Progress
    present: int = 0
    """Those that no pin or newer rollout has taken, and that need the version or had it offered."""
    offered: int = 0
    answered: int = 0
    confirmed: Mapping[str | None, int] = field(default_factory=dict)
    """By variant."""
    soaked: tuple[int, ...] = ()
    """For each phase, how many answered at least its soak ago."""
    overtaken_by: tuple[int, ...] = ()


Move = tuple[RolloutPosition, list[str]]
"""A new position, and the events that led to it."""


def start(plan: RolloutPlan) -> Move:
    return _next_phase(plan, RolloutPosition())


def possible_commands(position: RolloutPosition, plan: RolloutPlan) -> list[str]:
    commands = [event for event in TRANSITIONS[position.state] if event not in _OWN_EVENTS]
    if position.state == "running" and not position.lacks_readings:
        commands.remove("approve")
    if plan.action == "retire-key":  # A retired key cannot be brought back.
        return [name for name in commands if name != "roll-back"]
    return commands


def command(
    position: RolloutPosition, action: str, plan: RolloutPlan, progress: Progress
) -> RolloutPosition:
    """Carry out an operator's action, or refuse it."""
    if action == "roll-back" and plan.action == "retire-key":
        raise Conflict(
            "a retired key cannot be brought back. `abort` spares devices that still have it."
        )
    if action == "approve" and position.state == "running" and not position.lacks_readings:
        raise Conflict(f"the rollout needs no approval now. It is running: {position.reason}.")
    if action not in (possible := possible_commands(position, plan)):
        raise Conflict(
            f"a rollout that is {position.state.replace('_', ' ')} cannot take `{action}`. "
            f"It can take: {', '.join(possible) or 'nothing more'}."
        )
    keeps_reason = TRANSITIONS[position.state][action] in ENDED and position.state in (
        "halted",
        *ENDED,
    )
    moved = _moved(position, action, position.reason if keeps_reason else "")
    if action == "approve" and position.state == "running":
        return replace(moved, forgiven={**position.forgiven, _WAIVED: position.phase})
    if action == "approve":
        return replace(moved, phase=position.phase + 1)
    if action == "retry":
        return replace(moved, forgiven={})
    if action == "resume" and position.state == "halted":
        forgiven = {trouble: getattr(progress, trouble) for trouble in _TROUBLES}
        for name in worse_metrics(plan.halt.metrics, progress.metrics):
            forgiven[f"metric:{name}"] = position.phase
        return replace(moved, forgiven={**position.forgiven, **forgiven})
    return moved


def judge(position: RolloutPosition, plan: RolloutPlan, evidence: Evidence, now: Moment) -> Move:
    """What a rollout does by itself, given a fresh count."""
    if position.state not in OFFERING:
        return position, []
    if evidence.overtaken_by and not evidence.present:
        return _stand_still(position, plan, evidence)
    events = []
    if position.is_overtaken:
        position, events = replace(_moved(position, "wake"), is_overtaken=False), ["wake"]
    position, more = _judge_present(_with_proof(position, evidence), plan, evidence, now)
    return position, events + more


def free_seats(position: RolloutPosition, plan: RolloutPlan, evidence: Evidence) -> int:
    """How many more devices may be offered the version before the next count."""
    if position.is_overtaken or _outgrown_phase(position, plan, evidence.present):
        return 0
    seats = room(plan, position.phase, evidence.present)
    if position.phase and plan.phases[position.phase - 1].percent == 100:
        # However many arrive, the phase that it would go back to has room for this many.
        spare = (_GROWTH * devices for devices in _proofs(position))
        seats = max(seats, min(spare, default=EVERY_DEVICE))
    if not any(evidence.confirmed.values()):  # Canaries that were given up on make room.
        seats += min(position.forgiven.get("silent", 0), evidence.progress.silent)
    return max(0, seats - evidence.offered)


def room(plan: RolloutPlan, phase: int, devices: int) -> int:
    """How many devices the first `phase` phases take. Any share of a fleet is at least one."""
    return _share(plan.phases[phase - 1].percent, devices) if phase else 0


def _share(percent: float, count: int) -> int:
    return math.ceil(Fraction(str(percent)) * count / 100)


def _needed(plan: RolloutPlan, phase: int, devices: int) -> int:
    return _share(plan.advance_percent, room(plan, phase, devices))


def _moved(position: RolloutPosition, event: str, reason: str = "") -> RolloutPosition:
    state = TRANSITIONS[position.state][event]
    return replace(position, state=state, reason=reason, soak_until=None, lacks_readings=False)


def _stand_still(position: RolloutPosition, plan: RolloutPlan, evidence: Evidence) -> Move:
    if position.state == "completed":
        return position, []
    if position.has_completed and position.phase == len(plan.phases):
        return replace(_moved(position, "finish"), is_overtaken=False), ["finish"]
    reason = f"overtaken by rollout {' and '.join(map(str, evidence.overtaken_by))}"
    still = replace(_moved(position, "yield", reason), is_overtaken=True)
    return still, [] if position.is_overtaken else ["yield"]


def _proofs(position: RolloutPosition) -> list[int]:
    passed = max(0, position.phase - 1)
    return [*position.proven, *[0] * passed][:passed]


def _with_proof(position: RolloutPosition, evidence: Evidence) -> RolloutPosition:
    proven = [max(pair) for pair in zip(_proofs(position), evidence.soaked, strict=False)]
    return replace(position, proven=proven)


def _outgrown_phase(position: RolloutPosition, plan: RolloutPlan, present: int) -> int | None:
    for phase, devices in enumerate(_proofs(position), 1):
        if _GROWTH * devices < _needed(plan, phase, present):
            return phase
    return None


def _judge_present(
    position: RolloutPosition, plan: RolloutPlan, evidence: Evidence, now: Moment
) -> Move:
    if reason := next(_halt_reasons(position, plan, evidence.progress), None):
        halted = _moved(position, "halt", reason)
        if plan.halt.roll_back and plan.action != "retire-key":
            return _moved(halted, "roll-back", reason), ["halt", "roll-back"]
        return halted, ["halt"]
    if phase := _outgrown_phase(position, plan, evidence.present):
        reason = f"its target has grown to {evidence.present} devices, so phase {phase} runs again"
        return replace(_moved(position, "reopen", reason), phase=phase), ["reopen"]
    if position.state != "running":
        return position, []
    if position.phase == 0:
        return _next_phase(plan, position)
    if not evidence.present and evidence.progress.current:
        return _next_phase(plan, replace(position, phase=len(plan.phases)))
    return _run_phase(position, plan, evidence, now)


def _run_phase(
    position: RolloutPosition, plan: RolloutPlan, evidence: Evidence, now: Moment
) -> Move:
    position = replace(position, lacks_readings=False)
    if reason := _waiting_for(position, plan, evidence, now):
        return replace(position, reason=reason, soak_until=None), []
    lacking = missing_readings(plan.halt.metrics, evidence.progress.metrics, evidence.confirmed)
    if position.forgiven.get(_WAIVED) != position.phase and (lack := next(lacking, None)):
        reason = f"{lack}. Approve to go on without them"
        return replace(position, reason=reason, soak_until=None, lacks_readings=True), []
    index = position.phase - 1
    until = position.soak_until or now.uptime + plan.phases[index].soak_seconds
    is_proven = _GROWTH * evidence.soaked[index] >= _needed(plan, position.phase, evidence.present)
    if now.uptime >= until and is_proven:
        proven = [*_proofs(position), evidence.soaked[index]]
        return _next_phase(plan, replace(position, proven=proven))
    if now.uptime >= until:  # Too many devices arrived during the soak.
        until = now.uptime + plan.phases[index].soak_seconds
    reason = f"phase {position.phase} soaks until {_utc(now.wall + until - now.uptime)}"
    return replace(position, reason=reason, soak_until=until), []


def _next_phase(plan: RolloutPlan, position: RolloutPosition) -> Move:
    if position.phase == len(plan.phases):
        return replace(_moved(position, "finish"), has_completed=True), ["finish"]
    if plan.phases[position.phase].approval:
        return _moved(position, "ask", f"phase {position.phase + 1} needs approval"), ["ask"]
    return replace(_moved(position, "advance"), phase=position.phase + 1), ["advance"]


def _waiting_for(
    position: RolloutPosition, plan: RolloutPlan, evidence: Evidence, now: Moment
) -> str:
    if not evidence.present:
        return "waiting for a device that needs this version and can run it"
    seats = room(plan, position.phase, evidence.present)
    if (missing := _needed(plan, position.phase, evidence.present) - evidence.answered) > 0:
        opens = next_opening(plan.windows, now.wall)
        closed = f", and for the maintenance window at {_utc(opens)}" if opens else ""
        return f"waiting for {missing} more of {counted(seats, 'device')} to answer{closed}"
    if any(evidence.confirmed.values()):
        return ""
    has_room = evidence.offered < evidence.present and free_seats(position, plan, evidence)
    if has_room or evidence.answered < evidence.offered:
        return "waiting for a device to confirm it"
    return f"no device of phase {position.phase} has confirmed it: retry them, or abort"


def _halt_reasons(
    position: RolloutPosition, plan: RolloutPlan, progress: Progress
) -> Iterator[str]:
    rules = plan.halt
    reached = room(plan, position.phase, progress.eligible + progress.overtaken)
    sample = max(progress.offered, min(rules.min_devices, reached))
    for trouble, verb in _TROUBLES.items():
        count, limit = getattr(progress, trouble), getattr(rules, f"{trouble}_percent")
        if (count - position.forgiven.get(trouble, 0)) * 100 > limit * sample:
            yield f"{count} of {progress.offered} devices {verb}, and the limit is {limit:g}%"
    for name, words in worse_metrics(rules.metrics, progress.metrics).items():
        if position.forgiven.get(f"metric:{name}") != position.phase:
            yield words


def _utc(wall: float) -> str:
    return f"{datetime.fromtimestamp(wall, UTC):%Y-%m-%d %H:%M} UTC"
