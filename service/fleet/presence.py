"""When devices were last seen. A write on every poll would be most of the database's load."""

import threading
from collections import defaultdict

from sqlalchemy import or_, select, update

from service.core.context import Context
from service.fleet.tables import DeviceRow

_BATCH = 1000


class Presence:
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
