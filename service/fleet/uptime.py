"""The fleet's own clock: seconds during which devices could reach the service.

Soaks and silence are measured on it. Each API process moves it forward by its monotonic time, so
it stands still while none runs or the database is away, and no change to the wall clock touches it.
Several processes do not add up: each only keeps it from falling behind its own reckoning.
"""

import time
from collections.abc import Callable

from sqlalchemy import case, select, update

from service.core.context import Context, Transaction
from service.fleet.rules.attempts import Moment
from service.fleet.tables import UptimeRow

UPTIME = select(UptimeRow.seconds)
_GRACE_SECONDS = 2


def moment(tx: Transaction) -> Moment:
    return Moment(tx.now, tx.session.scalars(UPTIME).one())


class Uptime:
    def __init__(self, context: Context, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._context, self._monotonic = context, monotonic
        self._seen: float | None = None
        self._seen_at = 0.0

    def tick(self) -> None:
        """A gap far longer than a tick was an outage, or a machine that was suspended."""
        now, longest = self._monotonic(), 3 * self._context.settings.tick_seconds + _GRACE_SECONDS
        elapsed = min(max(now - self._seen_at, 0), longest)
        reckoned = 0 if self._seen is None else self._seen + elapsed
        later = case((UptimeRow.seconds < reckoned, reckoned), else_=UptimeRow.seconds)
        with self._context.writing() as tx:
            advance = update(UptimeRow).values(seconds=later).returning(UptimeRow.seconds)
            seen = tx.session.connection().scalars(advance).one()
        self._seen, self._seen_at = seen, now
