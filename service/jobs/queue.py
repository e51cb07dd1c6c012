"""The job queue, which is DBOS. A process can hold only one.

DBOS stores the jobs, runs each on one worker, puts a dead worker's jobs back, and gives up on a job
that keeps killing its workers. It lacks three things, which are added here. It must be told which
workers are dead. Its limit on the jobs that run at once is one stored number for all workers. And
it never notices a job that a full disk kept from starting or ending.
"""

import threading
from collections.abc import Mapping, Set
from typing import Any

from dbos import DBOS, DBOSConfig, SetWorkflowID, WorkflowStatus

from service.core.context import Context
from service.core.errors import Unavailable
from service.core.logs import log_failure
from service.jobs.dispatch import JOB_TYPES, give_up

MAX_CRASHES = 8
_GIVEN_UP = "MAX_RECOVERY_ATTEMPTS_EXCEEDED"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", _GIVEN_UP]
_DELIVERIES_AT_ONCE = 16
_POLL_SECONDS = 0.2


class JobQueue:
    def __init__(self, context: Context, worker: str) -> None:
        self._context, self._worker = context, worker
        self._limits = {"deltas": context.settings.jobs, "deliveries": _DELIVERIES_AT_ONCE}
        self._slots = {kind: threading.Semaphore(limit) for kind, limit in self._limits.items()}
        self._running: set[str] = set()
        self._idle: set[str] = set()
        DBOS.destroy(destroy_registry=True)  # What a start that failed left behind.
        DBOS(config=_config(context, worker))

        @DBOS.workflow(name="run_job", max_recovery_attempts=MAX_CRASHES - 1)
        def run_job(kind: str, row_id: int, job: str) -> None:
            self._running.add(job)
            try:
                self._run(kind, row_id, job)
            finally:
                self._running.discard(job)

        self._run_job = run_job
        DBOS.launch()
        self._raise_shared_limits()

    def enqueue(self, kind: str, rows: Mapping[str, int]) -> None:
        known = {run.workflow_id for run in _runs(workflow_ids=list(rows))}
        for job, row_id in rows.items():
            if job not in known:
                with SetWorkflowID(job):
                    DBOS.enqueue_workflow(kind, self._run_job, kind, row_id, job)
        DBOS.wake_queue(kind)

    def recover(self, alive: Set[str]) -> None:
        """Put back the jobs of workers that are not among these."""
        if dead := {run.executor_id or "" for run in _runs(status="PENDING")} - alive:
            DBOS.recover_workflows(list(dead))

    def tidy(self) -> None:
        """Forget jobs that have ended or stalled. One whose row is still pending comes again."""
        self._raise_shared_limits()
        ended = _runs(status=_ENDED, limit=1000)
        if fatal := [run.workflow_id for run in ended if run.status == _GIVEN_UP]:
            error = f"{MAX_CRASHES} workers stopped while working on it. Do they have the memory?"
            give_up(self._context, fatal, error)
        ours = {run.workflow_id for run in _runs(status="PENDING", executor_id=self._worker)}
        idle = ours - self._running
        stalled, self._idle = idle & self._idle, idle
        if finished := [*(run.workflow_id for run in ended), *stalled]:
            DBOS.delete_workflows(finished)

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True)

    def _run(self, kind: str, row_id: int, job: str) -> None:
        """A job that finds no free slot here in time ends undone, so that another may take it."""
        if not self._slots[kind].acquire(timeout=self._context.settings.lease_seconds / 3):
            return
        try:
            JOB_TYPES[kind].run(self._context, row_id, job)
        except Unavailable as outage:
            log_failure("job put off", outage, expected=True)
        finally:
            self._slots[kind].release()

    def _raise_shared_limits(self) -> None:
        """DBOS gets the highest limit of any worker, and each worker's slots hold its own."""
        shared = {queue.name: queue.worker_concurrency or 0 for queue in DBOS.list_queues()}
        for kind, limit in self._limits.items():
            if shared.get(kind, 0) < limit:
                DBOS.register_queue(
                    kind, worker_concurrency=limit, polling_interval_sec=_POLL_SECONDS
                )


def _runs(**where: Any) -> list[WorkflowStatus]:
    return DBOS.list_workflows(load_input=False, load_output=False, **where)


def _config(context: Context, worker: str) -> DBOSConfig:
    config: DBOSConfig = {
        "name": "blob-service",
        # A job is only a row's id, so any version of the service can run one from any other.
        "application_version": "1",
        "executor_id": worker,
        "log_level": "WARNING",
        "enable_otlp": False,
        "sys_db_pool_size": 5,
    }
    database = context.database
    if database.is_sqlite:
        url = database.url.set(database=str(context.settings.data.resolve() / "jobs.db"))
    else:
        # With an engine of ours, it connects as we do. The URL then only tells it the dialect.
        config["system_database_engine"] = database.new_engine(pool_pre_ping=True, max_overflow=0)
        url = database.url.set(database=database.url.database or "default")
    config["system_database_url"] = url.render_as_string(hide_password=False)
    return config
