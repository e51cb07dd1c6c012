"""Connections and transactions, alike on SQLite and PostgreSQL."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import (
    ArgumentError,
    DataError,
    DisconnectionError,
    InterfaceError,
    InternalError,
    OperationalError,
    SQLAlchemyError,
)
from sqlalchemy.exc import TimeoutError as PoolTimeout
from sqlalchemy.orm import Session
from sqlalchemy.pool import ConnectionPoolEntry

from blobtool.errors import BlobtoolError
from service.core.errors import ServiceError, Unavailable
from service.core.settings import Settings
from service.core.tables import Table

_OUTAGES = OperationalError, InterfaceError, InternalError, PoolTimeout
_PRAGMAS = "busy_timeout=30000", "synchronous=FULL", "foreign_keys=ON"
# In an SQL_ASCII database, the driver would otherwise give all text as bytes.
_POSTGRES_OPTIONS = {"connect_timeout": 5, "client_encoding": "utf8"}
_TRUSTED_SECONDS = 0.5
_UNTRANSLATABLE_CHARACTER = "22P05"


class Database:
    def __init__(self, settings: Settings) -> None:
        self.url = _url_of(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.engine = self.new_engine(pool_use_lifo=True)
        self._autocommit = self.engine.execution_options(isolation_level="AUTOCOMMIT")
        if not self.is_sqlite:
            event.listen(self.engine, "checkout", self._ping_if_idle)
        # SQLite's own wait for its write lock sleeps and polls, which starves some threads.
        self._turn = threading.Lock() if self.is_sqlite else nullcontext()

    def new_engine(self, **options: Any) -> Engine:
        if self.is_sqlite:
            engine = create_engine(self.url, max_overflow=-1, hide_parameters=True, **options)
            event.listen(engine, "connect", _prepare_sqlite)
            return engine
        try:
            engine = create_engine(
                self.url,
                connect_args=_POSTGRES_OPTIONS,
                json_serializer=_as_json,
                hide_parameters=True,
                **options,
            )
        except ImportError as error:
            raise BlobtoolError(
                "PostgreSQL needs its driver. Run: pip install 'blobtool[postgres]'"
            ) from error
        event.listen(engine, "connect", _prepare_postgres, insert=True)
        return engine

    def _ping_if_idle(self, connection: Any, record: ConnectionPoolEntry, _: object) -> None:
        """The server may have restarted. Asking before every request would double its cost."""
        now = time.monotonic()
        used_at, record.info["used_at"] = record.info.get("used_at", now), now
        if now - used_at > _TRUSTED_SECONDS:
            try:
                self.engine.dialect.do_ping(connection)
            except self.engine.dialect.loaded_dbapi.Error as error:
                raise DisconnectionError from error

    def glancing(self) -> AbstractContextManager[Session]:
        """For a single read, which needs no transaction around it."""
        return self._session(None, self.engine if self.is_sqlite else self._autocommit)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._session("BEGIN") as session:
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """A transaction that is on disk when the block ends, or undone if it raises."""
        with self._turn, self._session("BEGIN IMMEDIATE") as session:
            yield session
            session.commit()

    @contextmanager
    def _session(self, sqlite_begin: str | None, engine: Engine | None = None) -> Iterator[Session]:
        try:
            with Session(engine or self.engine, expire_on_commit=False) as session:
                if self.is_sqlite and sqlite_begin:
                    session.connection().exec_driver_sql(sqlite_begin)
                yield session
        except _OUTAGES as error:
            raise outage_of(error) from error
        except DataError as error:
            if getattr(error.orig, "sqlstate", None) != _UNTRANSLATABLE_CHARACTER:
                raise
            raise ServiceError(
                "the database's encoding lacks a character of this text. Leave it out, or move "
                "to a UTF8 database by backup and restore."
            ) from error

    def insert(self, table: type[Table]) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)


def outage_of(error: SQLAlchemyError) -> Unavailable:
    cause = str(getattr(error, "orig", "every connection is busy")).partition("\n")[0]
    return Unavailable(f"the database failed: {cause}. Check it and its disk, then try again.")


def _url_of(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(settings.data.resolve() / "service.db"))
    try:
        url = make_url(settings.database_url.get_secret_value().strip())
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise BlobtoolError(
            "the database URL must look like postgresql://USER:PASSWORD@HOST/NAME. "
            "Leave it out to use SQLite in the data folder."
        )
    return url.set(drivername="postgresql+psycopg")


def _as_json(value: object) -> str:
    """An SQL_ASCII database stores UTF-8 as it comes, but cannot read JSON's escapes of it."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _prepare_postgres(connection: Any, _record: object) -> None:
    """Prepared statements save planning each poll, but live in one server process.

    A pooler such as PgBouncer may give each transaction another process. It shows itself by
    greeting us with a process id of its own making.
    """
    (process,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    connection.commit()
    if process != connection.info.backend_pid:
        connection.prepare_threshold = None


def _prepare_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # Transactions begin where we say, not at the first write.
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    # Turning a new file to WAL fails at once if another process is doing it, and then that stands.
    with suppress(sqlite3.OperationalError):
        connection.execute("PRAGMA journal_mode=WAL")
