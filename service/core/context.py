"""What one process holds, and the transaction that every service function is given."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from blobtool.release import PrivateKey, PublicKey
from service.core.database import Database
from service.core.reach import SERVICE, Actor, Reach
from service.core.settings import Settings
from service.core.store import Store
from service.core.tables import InstanceRow

Row = TypeVar("Row")
Owner = TypeVar("Owner", bound="Context", covariant=True)


@dataclass(eq=False)
class Context:
    settings: Settings
    database: Database
    store: Store
    key: PrivateKey | None = None
    public_key: PublicKey | None = None
    """That of `key`, or of the key behind the signing command."""
    publisher_keys: list[PublicKey] = field(default_factory=list)
    clock: Callable[[], float] = time.time
    jobs_waiting: threading.Event = field(default_factory=threading.Event)
    """Wakes a worker in this process. Those in other processes look every so often."""
    queue_failing: threading.Event = field(default_factory=threading.Event)
    """Set while this process has a worker whose job queue does not work."""
    heavy: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(2))
    """Held while a request has whole blobs in memory."""

    @contextmanager
    def reading(self, actor: Actor = SERVICE) -> Iterator["TransactionIn[Self]"]:
        with self.database.reading() as session:
            yield TransactionIn(self, session, actor, self.clock())

    @contextmanager
    def glancing(self) -> Iterator["TransactionIn[Self]"]:
        """Like `reading`, and cheaper, where one statement is all there is."""
        with self.database.glancing() as session:
            yield TransactionIn(self, session, SERVICE, self.clock())

    @contextmanager
    def writing(self, actor: Actor = SERVICE) -> Iterator["TransactionIn[Self]"]:
        with self.database.writing() as session:
            tx = TransactionIn(self, session, actor, self.clock())
            yield tx
        if tx.added_jobs:
            self.jobs_waiting.set()

    def close(self) -> None:
        self.database.engine.dispose()


@dataclass
class TransactionIn(Generic[Owner]):
    """One transaction, on somebody's behalf. Service functions never commit it themselves."""

    context: Owner
    session: Session
    actor: Actor
    now: float
    added_jobs: bool = False

    @property
    def reach(self) -> Reach:
        return self.actor.reach

    def lock(self) -> None:
        """Wait for others who change the registry or a rollout. Take it before any row's lock."""
        self.session.execute(select(InstanceRow.id).with_for_update())

    def invalidate(self) -> None:
        """Take the lock, and make every process read versions, releases and rollouts afresh."""
        self._next_generation(registry_generation=InstanceRow.generation + 1)

    def invalidate_rollouts(self) -> int:
        """Likewise, for a change to rollouts alone. Returns the new generation."""
        return self._next_generation()

    def _next_generation(self, **others: Any) -> int:
        rise = update(InstanceRow).values(generation=InstanceRow.generation + 1, **others)
        return self.session.scalars(rise.returning(InstanceRow.generation)).one()

    def add(self, row: Row) -> Row:
        """Insert a row now, so that it has its id."""
        self.session.add(row)
        self.session.flush()
        return row


Transaction = TransactionIn[Context]
