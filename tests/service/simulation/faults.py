"""Faults of the first release, put back to show that the simulation finds them."""

from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

from service.fleet.clocks import Uptime
from service.fleet.device_requests import DeviceRequest
from service.fleet.rules import attempts, goals, phases, statuses
from service.jobs import patches
from service.upkeep import restoring

_arrange, _tick = DeviceRequest._arrange, Uptime.tick


def _tick_by_the_wall_clock(self):
    self._seen, self._seen_at = self._context.clock(), self._monotonic()
    _tick(self)


def _drop_omitted_partitions(self, names):
    for name in set(self.device.partitions) - set(names):
        self.device.remove_partition(name)
    _arrange(self, names)


def _renew_deadline(attempt, offset, now):
    return attempt._replace(due_at=now.uptime + attempt.patience)


FAULTS = {
    "downtime is silence": [(Uptime, "tick", _tick_by_the_wall_clock)],
    "a repeated report renews the deadline": [(attempts, "progressed", _renew_deadline)],
    "a withdrawn version is a way back": [(goals.Goals, "_withdrawal", lambda *a, **k: None)],
    "a restored backup goes on": [(restoring, "hold_fleet", lambda tx: None)],
    "a replaced board has reverted": [
        (statuses, "_forget_board", lambda *_: None),
        (statuses, "_has_fallen_back", lambda draft, last, seen: seen.active == last.old),
    ],
    "an omitted partition loses its pin": [(DeviceRequest, "_arrange", _drop_omitted_partitions)],
    "a guard passes without readings": [(phases, "missing_readings", lambda *_: iter(()))],
    "a phase passes on one canary for ever": [(phases, "_outgrown_phase", lambda *_: None)],
    "a last failure is ignored": [
        (statuses, "_has_ended_trial", lambda attempt, seen: attempt.state == "trial")
    ],
}


@contextmanager
def put_back(fault):
    with ExitStack() as stack:
        for change in FAULTS[fault]:
            stack.enter_context(patch.object(*change))
        yield


def remembering_patches():
    """Every world asks for the same few patches, so each is made once."""
    return patch.object(patches, "diff", cache(patches.diff))
