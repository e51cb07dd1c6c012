"""Answers the poll of a device that has nothing to do, from one indexed read and no write.

Nearly all requests are such polls. Anything else, refusals included, falls through to the
ordinary route, so this file decides nothing that the route would not decide alike.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, or_, select
from sqlalchemy.exc import SQLAlchemyError

from blobtool.api.updates import Poll
from service.core.context import Context
from service.core.tables import InstanceRow
from service.fleet import steps
from service.fleet.catalog import PLACE_COLUMNS, Catalog, Catalogs
from service.fleet.goals import Place
from service.fleet.presence import Presence
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow
from service.tokens.principal import DEVICE_PREFIX, digest_of
from service.tokens.tables import TokenRow

NO_MODEL = "none"
_THREADS = 4
_PLACE = slice(4, 4 + len(Place._fields))
_LAST = slice(_PLACE.stop, None)


class Idle(NamedTuple):
    role: str
    body: bytes


class QuickPolls:
    def __init__(self, context: Context) -> None:
        database = context.database
        self._clock = context.clock
        self._catalogs, self._presence = context.part(Catalogs), context.part(Presence)
        self._body = Poll(poll_after=context.settings.poll_seconds).model_dump_json().encode()
        # A read of SQLite never waits, so it runs on the event loop. One over a network does not.
        self._threads = None if database.is_sqlite else ThreadPoolExecutor(_THREADS, "poll")
        style = {"paramstyle": "named"} if database.is_sqlite else {}
        self._engine = database.new_engine(
            isolation_level="AUTOCOMMIT", pool_reset_on_return=None, **style
        )
        self._sql = {role: str(query.compile(self._engine)) for role, query in _queries().items()}

    async def answer(self, token: str, query: dict[str, str]) -> Idle | None:
        role = "device" if token.startswith(DEVICE_PREFIX) else "gateway"
        if (role == "gateway") != ("device" in query):
            return None
        now = self._clock()
        values = {"digest": digest_of(token), "name": query.get("device"), "role": role, "now": now}
        if self._threads is None:
            rows = self._fetch(role, values)
        else:
            loop = asyncio.get_running_loop()
            rows = await loop.run_in_executor(self._threads, self._fetch, role, values)
        if not rows or not _has_no_news(rows, query):
            return None
        if not _all_rest(rows, self._catalogs.latest, now):
            return None
        self._presence.saw(rows[0][1], now)
        return Idle(role, self._body)

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown()
        self._engine.dispose()

    def _fetch(self, role: str, values: dict[str, Any]) -> list[Any]:
        """Straight through the driver. On a failure the route tries again, and reports it."""
        connection = None
        try:
            connection = self._engine.raw_connection()
            cursor = connection.cursor()
            cursor.execute(self._sql[role], values)
            return list(cursor.fetchall())
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error):
            if connection:
                connection.invalidate()
            return []
        finally:
            if connection:
                connection.close()


def _queries() -> dict[str, Select[*tuple[Any, ...]]]:
    generation = select(InstanceRow.generation).scalar_subquery()
    last = (getattr(AttemptRow, name) for name in steps.Last._fields)
    partitions = (
        select(
            generation, DeviceRow.id, DeviceRow.labels, PartitionRow.trial, *PLACE_COLUMNS, *last
        )
        .select_from(DeviceRow)
        .join(PartitionRow)
        .outerjoin(AttemptRow, AttemptRow.id == PartitionRow.attempt_id)
        .where(~DeviceRow.revoked, DeviceRow.build_id.is_not(None))
    )
    gateway = select(TokenRow.name).where(
        TokenRow.digest == bindparam("digest"),
        TokenRow.role == bindparam("role"),
        ~TokenRow.revoked,
        or_(TokenRow.expires_at.is_(None), TokenRow.expires_at > bindparam("now")),
    )
    return {
        "device": partitions.where(DeviceRow.token_digest == bindparam("digest")),
        "gateway": partitions.where(
            DeviceRow.name == bindparam("name"), DeviceRow.gateway == gateway.scalar_subquery()
        ),
    }


def _has_no_news(rows: list[Any], query: dict[str, str]) -> bool:
    if "active" not in query:
        return "partition" not in query
    name = query.get("partition")
    return any(
        (place.position == 0 if name is None else place.name == name)
        and (place.active or NO_MODEL) == query["active"]
        for place in (Place(*row[_PLACE]) for row in rows)
    )


def _all_rest(rows: list[Any], catalog: Catalog, now: float) -> bool:
    for row in rows:
        generation, _, labels, trial = row[: _PLACE.start]
        place = Place(*row[_PLACE])
        last = steps.Last(*row[_LAST]) if row[_LAST.start] else None
        if generation != catalog.generation or (last and last.state in steps.OPEN and not trial):
            return False
        try:
            goal = catalog.goal(None, place, labels)
        except KeyError:
            return False
        if steps.next_step(goal, place.active, trial, last, now, catalog.full_until) != "rest":
            return False
    return True
