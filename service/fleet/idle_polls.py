"""Answers the poll of a device that has nothing to do, from one indexed read and no write.

Nearly all requests are such polls. Anything else, refusals included, falls through to the
ordinary route, so this file decides nothing that the route would not decide alike.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, literal_column, or_, select
from sqlalchemy.exc import SQLAlchemyError

from blobtool.api.updates import Poll
from service.fleet.catalog import CacheMiss, CatalogCache, Lookups
from service.fleet.clocks import UPTIME
from service.fleet.context import FleetContext
from service.fleet.locked_device import ATTEMPTS, GENERATION, SITUATION_COLUMNS
from service.fleet.rules import polls
from service.fleet.rules.attempts import Attempt
from service.fleet.rules.partitions import PartitionState
from service.fleet.rules.situation import ABSENT, Situation
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow
from service.tokens.principal import DEVICE_PREFIX, digest_of
from service.tokens.tables import TokenRow

NO_MODEL = "none"
_THREADS = 4
_SITUATION = slice(5, 5 + len(Situation._fields))
_LAST = "id", "cause", "rollout", "old", "new", "state", "action", "retry", "counts"


class IdleAnswer(NamedTuple):
    role: str
    body: bytes


class IdlePolls:
    def __init__(self, context: FleetContext) -> None:
        database = context.database
        self._clock = context.clock
        self._catalogs, self._presence = context.catalogs, context.presence
        self._body = Poll(poll_after=context.settings.poll_seconds).model_dump_json().encode()
        # A read of SQLite never waits, so it runs on the event loop. One over a network does not.
        self._threads = None if database.is_sqlite else ThreadPoolExecutor(_THREADS, "poll")
        style = {"paramstyle": "named"} if database.is_sqlite else {}
        self._engine = database.new_engine(
            isolation_level="AUTOCOMMIT", pool_reset_on_return=None, **style
        )
        # Each thread keeps its own, which spares every poll a trip through the pool.
        self._connections: dict[int, Any] = {}
        self._cursors: dict[int, Any] = {}
        self._sql = {role: str(query.compile(self._engine)) for role, query in _queries().items()}

    async def answer(self, token: str, query: dict[str, str]) -> IdleAnswer | None:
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
        if not all(_is_at_rest(row, self._catalogs, now) for row in rows):
            return None
        self._presence.saw(rows[0][2], now)
        return IdleAnswer(role, self._body)

    def close(self) -> None:
        if self._threads:
            self._threads.shutdown()
        for connection in self._connections.values():
            connection.close()
        self._engine.dispose()

    def _fetch(self, role: str, values: dict[str, Any]) -> list[Any]:
        """Straight through the driver. On a failure the route tries again, and reports it."""
        thread = threading.get_ident()
        try:
            if (cursor := self._cursors.get(thread)) is None:
                self._connections[thread] = connection = self._engine.raw_connection()
                cursor = self._cursors[thread] = connection.cursor()
            cursor.execute(self._sql[role], values)
            return list(cursor.fetchall())
        except (SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error):
            if self._cursors.pop(thread, None):
                self._connections.pop(thread).invalidate()
            return []


def _queries() -> dict[str, Select[*tuple[Any, ...]]]:
    facts = GENERATION, UPTIME.scalar_subquery(), DeviceRow.id, DeviceRow.labels, PartitionRow.trial
    partitions = (
        select(*facts, *SITUATION_COLUMNS, *(ATTEMPTS.c[name] for name in _LAST))
        .select_from(DeviceRow)
        .join(PartitionRow)
        .outerjoin(AttemptRow, AttemptRow.id == PartitionRow.attempt_id)
        .where(~DeviceRow.revoked, PartitionRow.position != literal_column(str(ABSENT)))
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
        (at.position == 0 if name is None else at.name == name)
        and (at.active or NO_MODEL) == query["active"]
        for at in (Situation(*row[_SITUATION]) for row in rows)
    )


def _is_at_rest(row: Any, catalogs: CatalogCache, wall: float) -> bool:
    generation, uptime, _, labels, trial = row[: _SITUATION.start]
    catalog, last = catalogs.latest, None
    if row[_SITUATION.stop]:
        last = Attempt(**dict(zip(_LAST, row[_SITUATION.stop :], strict=True)))
    if generation != catalog.generation or (last and last.is_open):
        return False
    state = PartitionState(0, Situation(*row[_SITUATION]), trial, {}, 0, last)
    try:
        goals = Lookups(catalogs, catalog, None, uptime).goals(state.situation, labels).all()
    except CacheMiss:
        return False
    if (step := polls.next_step(state, goals, False, wall)) != "look":
        return step == "rest"
    has_seat = last is not None and (last.is_owed_retry or last.is_restoring)
    return all(
        goal.cause == "rollout"
        and catalog.full_until.get((goal.rollout_id or 0, has_seat), 0) > uptime
        for goal in polls.candidates(state, goals, wall)
    )
