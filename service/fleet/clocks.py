"""The two records of time that each API process writes at every tick: uptime, and last seen.

Uptime is the fleet's own clock: seconds during which devices could reach the service. Soaks and
silence are measured on it. Each API process moves it forward by its monotonic time, so it stands
still while none runs or the database is away, and no change to the wall clock touches it. Several
processes do not add up: each only keeps it from falling behind its own reckoning.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable

from sqlalchemy import case, or_, select, update

from service.core.context import Context, Transaction
from service.fleet.rules.attempts import Moment
from service.fleet.tables import DeviceRow, UptimeRow

UPTIME = select(UptimeRow.seconds)
_GRACE_SECONDS = 2
_BATCH = 1000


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


class Presence:
    """When devices were last seen. A write on every poll would be most of the database's load."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._seen: dict[int, float] = {}
        self._lock = threading.Lock()

    def saw(self, device_id: int, now: float) -> None:
        with self._lock:
            self._seen[device_id] = now

    def flush(self) -> None:
        """Write what has gathered. What an outage or a crash loses, the next poll brings again."""
        with self._lock:
            seen, self._seen = self._seen, {}
        by_second = defaultdict(list)
        for device_id, at in seen.items():
            by_second[int(at)].append(device_id)
        for second, ids in by_second.items():
            for start in range(0, len(ids), _BATCH):
                self._write(ids[start : start + _BATCH], second)

    def _write(self, ids: list[int], at: int) -> None:
        is_older = or_(DeviceRow.last_seen.is_(None), DeviceRow.last_seen < at)
        free = select(DeviceRow.id).where(DeviceRow.id.in_(ids), is_older)
        free = free.with_for_update(skip_locked=True, key_share=True)
        write = update(DeviceRow).where(DeviceRow.id.in_(free)).values(last_seen=at)
        with self._context.writing() as tx:
            tx.session.execute(write, execution_options={"synchronize_session": False})
