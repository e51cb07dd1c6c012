"""Planning, starting and steering rollouts."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.api.common import Page
from blobtool.api.devices import Attempt
from blobtool.api.rollouts import DryRun, RollBack, Rollout, RolloutAction, RolloutPlan
from blobtool.client.connection import Connection, route

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0


@dataclass(frozen=True)
class Rollouts:
    _connection: Connection

    def dry_run(self, plan: RolloutPlan, *, wait: float = 60.0) -> DryRun:
        """Waits up to `wait` seconds for the patches, so that the byte counts are exact."""
        deadline, pause = time.monotonic() + wait, _FIRST_PAUSE
        while True:
            found = self._connection.ask(DryRun, "POST", route("rollouts", "dry-run"), plan)
            if not found.pending or time.monotonic() + pause > deadline:
                return found
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def start(self, plan: RolloutPlan) -> Rollout:
        return self._connection.ask(Rollout, "POST", route("rollouts"), plan)

    def list(self, state: str | None = None) -> Iterator[Rollout]:
        """Newest first."""
        return self._connection.each(Page[Rollout], route("rollouts"), state=state)

    def get(self, id: int) -> Rollout:
        return self._connection.ask(Rollout, "GET", route("rollouts", id))

    def attempts(self, id: int, state: str | None = None) -> Iterator[Attempt]:
        return self._connection.each(Page[Attempt], route("rollouts", id, "attempts"), state=state)

    def act(self, id: int, action: RolloutAction) -> Rollout:
        return self._connection.ask(Rollout, "POST", route("rollouts", id, action))

    def roll_back(self, id: int, to: str | None = None) -> Rollout:
        """By default each device goes back to what it ran before."""
        path = route("rollouts", id, "roll-back")
        return self._connection.ask(Rollout, "POST", path, RollBack(to=to))
