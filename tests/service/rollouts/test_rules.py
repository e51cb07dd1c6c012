from datetime import datetime
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blobtool.api.rollouts import (
    MetricSummary,
    Progress,
    RolloutAction,
    RolloutPlan,
    RolloutState,
    Window,
)
from service.core.errors import Conflict
from service.fleet.rules import phases
from service.fleet.rules.attempts import Moment
from service.fleet.rules.phases import (
    TRANSITIONS,
    Evidence,
    RolloutPosition,
    command,
    possible_commands,
    room,
    start,
)
from service.fleet.rules.windows import next_opening, window_is_open
from tests.support import ROOT

FIRST = RolloutPosition(phase=1)


def plan(**more):
    return RolloutPlan(model="m", phases=[{"percent": 10}, {"percent": 100}], **more)


def counted(eligible=1000, reached=100, metrics=(), **states):
    offered = sum(states.values())
    return Progress(eligible=eligible, reached=reached, offered=offered, metrics=metrics, **states)


def judge(position, plan, progress, now):
    answered = progress.offered - progress.in_progress
    present = progress.eligible, progress.offered, answered, {None: progress.confirmed}
    evidence = Evidence(progress, *present, soaked=(answered,) * len(plan.phases))
    return phases.judge(position, plan, evidence, Moment(now, now))


@pytest.mark.parametrize(
    ("progress", "state", "phase"),
    [
        (counted(confirmed=89, in_progress=11), "running", 1),
        (counted(confirmed=90, in_progress=10), "running", 2),
        (counted(confirmed=90, failed=10), "running", 2),
        (counted(confirmed=89, failed=11), "halted", 1),
        (counted(confirmed=94, reverted=6), "halted", 1),
        (counted(confirmed=79, silent=21), "halted", 1),
        (counted(failed=2), "running", 1),
        (counted(failed=3), "halted", 1),
        (counted(eligible=10, reached=1, failed=1), "halted", 1),
        (counted(eligible=0, reached=0), "running", 1),
    ],
)
def test_thresholds(progress, state, phase):
    position, _ = judge(FIRST, plan(), progress, 0)
    assert (position.state, position.phase) == (state, phase)


def test_no_phase_passes_without_a_success_even_with_the_rules_off():
    rules_off = plan(halt={"failed_percent": 100})
    position, events = judge(FIRST, rules_off, counted(failed=100), 0)
    assert (position.phase, events) == (1, []) and "confirm" in position.reason


@pytest.mark.parametrize(
    ("better", "new", "rest", "devices", "halts"),
    [
        ("lower", 111, 100, 3, True),
        ("lower", 109, 100, 3, False),
        ("lower", 500, 100, 2, False),
        ("higher", 111, 100, 3, False),
        ("higher", -1.2, -1.0, 3, True),
        ("lower", 0.1, 0, 3, True),
    ],
)
def test_metric_guards(better, new, rest, devices, halts):
    guarded = plan(halt={"metrics": [{"name": "x", "better": better}]})
    seen = MetricSummary(
        name="x", new_mean=new, new_devices=devices, rest_mean=rest, rest_devices=50
    )
    progress = counted(confirmed=5, metrics=[seen])
    position, _ = judge(FIRST, guarded, progress, 0)
    assert (position.state == "halted") == halts
    if halts:
        resumed = command(position, "resume", guarded, progress)
        assert judge(resumed, guarded, progress, 0)[0].state == "running"


def test_resuming_forgives_only_what_had_happened():
    resumed = command(RolloutPosition("halted", 1), "resume", plan(), counted(failed=30))
    assert judge(resumed, plan(), counted(failed=30, confirmed=10), 0)[0].state == "running"
    assert judge(resumed, plan(), counted(failed=40, confirmed=10), 0)[0].state == "halted"


def test_shares_round_up_without_float_error():
    shares = RolloutPlan(model="m", phases=[{"percent": 0.07}, {"percent": 7}])
    assert [room(shares, phase, 10_000) for phase in (0, 1, 2)] == [0, 7, 700]
    assert room(shares, 1, 3) == 1


@pytest.mark.parametrize(
    ("utc", "is_open"),
    [
        ("2027-01-29T20:59", False),
        ("2027-01-29T21:00", True),
        ("2027-01-30T02:59", True),
        ("2027-01-30T03:00", False),
        ("2027-01-30T21:30", False),
        ("2027-01-29T02:00", False),
        ("2027-07-02T20:00", True),
    ],
)
def test_a_friday_night_window_in_berlin(utc, is_open):
    window = Window(start="22:00", end="04:00", days=["fri"], timezone="Europe/Berlin")
    wall = datetime.fromisoformat(f"{utc}Z").timestamp()
    assert window_is_open([window], wall) == is_open
    if (opens := next_opening([window], wall)) is not None:
        assert wall < opens <= wall + 7 * 86400
        assert window_is_open([window], opens) and not window_is_open([window], opens - 1)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*get_args(RolloutAction), 0, 5, 50]), max_size=30))
def test_no_sequence_skips_an_approval_or_leaves_the_table(steps):
    gated = RolloutPlan(model="m", phases=[{"percent": n, "approval": True} for n in (10, 100)])
    position, approvals = start(gated)[0], 0
    for step in steps:
        if isinstance(step, int):
            position, _ = judge(position, gated, counted(100, confirmed=100 - step, failed=step), 0)
        elif step in possible_commands(position, gated):
            position = command(position, step, gated, counted())
            approvals += step == "approve"
        else:
            with pytest.raises(Conflict):
                command(position, step, gated, counted())
        assert position.phase <= min(approvals, 2) and position.state in get_args(RolloutState)


def test_the_manual_shows_the_table():
    manual = (ROOT / "docs" / "rollouts.md").read_text(encoding="utf-8")
    for state, moves in TRANSITIONS.items():
        assert f"| `{state}` | {', '.join(f'{e} → `{s}`' for e, s in moves.items())} |" in manual
