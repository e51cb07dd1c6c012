"""The queue, on DBOS. A process can hold only one."""

from dbos import DBOS, DBOSConfig, SetWorkflowID

from service.core.context import Context
from service.core.errors import Unavailable
from service.core.logs import log_failure
from service.jobs.dispatch import KINDS, Run

_WAITING = "ENQUEUED", "DELAYED"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]
_DELIVERIES_AT_ONCE = 16
_POLL_SECONDS = 0.2


class DbosQueue:
    def __init__(self, context: Context, worker: str) -> None:
        self._worker = worker
        self._running: set[str] = set()
        self._idle: set[str] = set()
        DBOS.destroy(destroy_registry=True)  # What a start during an outage left behind.
        DBOS(config=_config(context, worker))

        @DBOS.workflow(name="run_job")
        def run_job(kind: str, row_id: int, job: str) -> None:
            self._running.add(job)
            try:
                KINDS[kind].run(context, row_id, job)
            except Unavailable as outage:
                log_failure("job put off", outage, expected=True)
            finally:
                self._running.discard(job)

        self._run_job = run_job
        DBOS.launch()
        for kind in KINDS:
            at_once = context.settings.jobs if kind == "deltas" else _DELIVERIES_AT_ONCE
            DBOS.register_queue(
                kind, worker_concurrency=at_once, polling_interval_sec=_POLL_SECONDS
            )

    def runs(self, jobs: list[str]) -> dict[str, Run]:
        found = DBOS.list_workflows(workflow_ids=jobs, load_input=False, load_output=False)
        return {
            run.workflow_id: Run(
                run.status in _ENDED, None if run.status in _WAITING else run.executor_id
            )
            for run in found
        }

    def enqueue(self, kind: str, row_id: int, job: str) -> None:
        with SetWorkflowID(job):
            DBOS.enqueue_workflow(kind, self._run_job, kind, row_id, job)

    def forget(self, jobs: list[str]) -> None:
        if jobs:
            DBOS.delete_workflows(jobs)

    def forget_ended(self) -> None:
        ended = DBOS.list_workflows(status=_ENDED, limit=1000, load_input=False, load_output=False)
        self.forget([run.workflow_id for run in ended])

    def forget_stalled(self) -> None:
        """DBOS leaves a run pending for ever if a full disk refuses its start or its end.

        Such a run is ours, and was not running at two calls in a row. Once it is forgotten, its
        row is queued again.
        """
        ours = DBOS.list_workflows(
            status="PENDING", executor_id=self._worker, load_input=False, load_output=False
        )
        idle = {run.workflow_id for run in ours} - self._running
        self.forget(list(idle & self._idle))
        self._idle = idle

    def close(self) -> None:
        DBOS.destroy(destroy_registry=True)


def _config(context: Context, worker: str) -> DBOSConfig:
    url = context.database.url
    if context.database.is_sqlite:
        url = url.set(database=str(context.settings.data.resolve() / "jobs.db"))
    return {
        "name": "blob-service",
        "system_database_url": url.render_as_string(hide_password=False),
        "sys_db_pool_size": 5,
        # A job is only a row's id, so any version of the service can run one from any other.
        "application_version": "1",
        "executor_id": worker,
        "log_level": "WARNING",
        "enable_otlp": False,
    }
