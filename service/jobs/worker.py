"""A worker runs jobs and watches rollouts. It may share a process with the API, or have its own."""

import secrets
from functools import partial
from typing import TYPE_CHECKING

from sqlalchemy import text

from blobtool.errors import BlobtoolError
from service.core.context import Context
from service.core.errors import Unavailable
from service.core.logs import log
from service.fleet.context import FleetContext
from service.fleet.watch import watch_rollouts
from service.jobs.dispatch import dispatch, end_lease, renew_lease
from service.jobs.loops import Loop, log_if_it_fails

if TYPE_CHECKING:
    from service.jobs.queue import JobQueue

_DISPATCH_SECONDS = 0.5
_QUEUE_RIGHTS = """
    SELECT quote_ident(current_user), coalesce(
        (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = 'dbos'),
        has_database_privilege(current_database(), 'CREATE'))"""


def check_queue_rights(context: Context) -> None:
    """The queue starts in the background, so a role that it cannot work with is refused first."""
    if context.database.is_sqlite:
        return
    with context.reading() as tx:
        role, is_allowed = tx.session.execute(text(_QUEUE_RIGHTS)).one()
    if not is_allowed:
        raise BlobtoolError(
            f"the job queue needs the schema dbos, which the role {role} may neither create nor "
            f"use. As the database's owner, run: CREATE SCHEMA IF NOT EXISTS dbos; "
            f"ALTER SCHEMA dbos OWNER TO {role};"
        )


class Worker:
    def __init__(self, context: FleetContext) -> None:
        self._context, self._name = context, secrets.token_hex(8)
        self._queue: JobQueue | None = None
        settings = context.settings
        self._loops = [
            Loop(self._tend_queue, settings.lease_seconds / 3),
            Loop(self._dispatch, _DISPATCH_SECONDS, context.jobs_waiting),
            Loop(partial(watch_rollouts, context), settings.tick_seconds),
        ]

    def stop(self) -> None:
        for loop in self._loops:
            loop.stop()
        log_if_it_fails(partial(end_lease, self._context, self._name))
        if self._queue:
            self._queue.close()

    def _dispatch(self) -> None:
        if self._queue:
            dispatch(self._context, self._queue.enqueue)

    def _tend_queue(self) -> None:
        """The worker counts as alive, and its process as ready, only while its queue answers."""
        try:
            queue = self._queue or self._start_queue()
            queue.tidy()
            queue.recover(renew_lease(self._context, self._name))
        except Exception as error:
            self._context.queue_failing.set()
            cause = str(error).partition("\n")[0]
            advice = "Check the database"
            if self._context.database.is_sqlite:
                advice = "Check the disk, or stop the service and delete jobs.db"
            raise Unavailable(f"the job queue does not work: {cause}. {advice}.") from error
        self._context.queue_failing.clear()

    def _start_queue(self) -> "JobQueue":
        # Loading DBOS takes a second or two, which the API need not wait for.
        from service.jobs.queue import JobQueue

        self._queue = JobQueue(self._context, self._name)
        log("worker started", worker=self._name)
        self._context.jobs_waiting.set()
        return self._queue
