"""The real queue, in this process, on both databases."""

import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest
from dbos import DBOS

from service.core.errors import Unavailable
from service.jobs import patches, queue
from service.jobs.dispatch import dispatch
from service.jobs.queue import JobQueue
from service.jobs.worker import Worker
from tests.service.harness import refused, sha
from tests.service.servers import wait_until
from tests.system import processes


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.long)])
def database(request):
    return {} if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def held(monkeypatch):
    """Each patch that is begun is added to `begun`, and then waits for `may_end`."""

    def diff(*arguments):
        diff.begun.append(arguments)
        diff.may_end.wait(120)
        return real(*arguments)

    real, diff.begun, diff.may_end = patches.diff, [], threading.Event()
    monkeypatch.setattr(patches, "diff", diff)
    yield diff
    diff.may_end.set()


@contextmanager
def working(service):
    service.context.clock = time.time
    worker = Worker(service.context)
    try:
        yield
    finally:
        worker.stop()


def statuses(service, count):
    """Asks for the full images of that many versions."""
    return {service.send("GET", f"/v1/deltas/none/{sha(n + 1)}").status_code for n in range(count)}


def workers(service):
    (line,) = (
        x for x in service.send("GET", "/metrics").text.split("\n") if x.startswith("blob_workers")
    )
    return float(line.split()[1])


def test_a_worker_whose_queue_cannot_start_is_not_counted_and_not_ready(start, caplog):
    service = start(lease_seconds=1)
    service.push(1)
    damaged = service.settings["data"] / "jobs.db"
    damaged.write_bytes(b"not a database" * 100)
    with working(service):
        wait_until(lambda: "jobs.db" in str([getattr(r, "fields", "") for r in caplog.records]))
        refused(service.send("GET", "/readyz"), 503, "job queue")
        assert workers(service) == 0 and statuses(service, 1) == {202}
        damaged.unlink()
        wait_until(lambda: statuses(service, 1) == {200} and workers(service) == 1)
        wait_until(lambda: service.send("GET", "/readyz").is_success)


def test_a_worker_keeps_its_jobs_when_one_with_fewer_starts_later(start, postgres, held):
    database = postgres.new_database()
    service = start(jobs=3, **database)
    service.push(1, 2, 3)
    with working(service):
        wait_until(lambda: workers(service) == 1)
        with processes.Worker(service.settings["data"], jobs=1, **database):
            wait_until(lambda: workers(service) == 2)
        statuses(service, 3)
        wait_until(lambda: len(held.begun) == 3, 60)
        held.may_end.set()
        wait_until(lambda: statuses(service, 3) == {200})


def test_a_worker_runs_no_more_than_its_jobs_beside_one_with_more(start, database, held):
    JobQueue(start(jobs=3, **database).context, "large").close()
    service = start(jobs=1, lease_seconds=1, **database)
    service.push(1, 2, 3)
    with working(service):
        statuses(service, 3)
        wait_until(lambda: held.begun and DBOS.list_workflows(status="SUCCESS"))  # One gave way.
        assert len(held.begun) == 1
        held.may_end.set()
        wait_until(lambda: statuses(service, 3) == {200})


def test_a_job_moves_when_its_worker_dies_until_it_has_killed_too_many(
    start, database, held, monkeypatch
):
    monkeypatch.setattr(queue, "MAX_CRASHES", 2)
    service = start(**database)
    service.push(1)
    statuses(service, 1)
    for number in 1, 2:
        with closing(JobQueue(service.context, f"worker-{number}")) as jobs:
            service.now += 100
            dispatch(service.context, jobs.enqueue)
            if number == 2:
                jobs.recover({"worker-1", "worker-2"})
                assert [run.executor_id for run in DBOS.list_workflows(status="PENDING")] == [
                    "worker-1"
                ]
                jobs.recover({"worker-2"})
            wait_until(lambda number=number: len(held.begun) == number)
    with closing(JobQueue(service.context, "last")) as jobs:
        jobs.recover({"last"})
        wait_until(lambda: jobs.tidy() or statuses(service, 1) != {202})
    refused(service.send("GET", f"/v1/deltas/none/{sha(1)}"), 422, "2 workers stopped")


def test_outages_of_the_store_are_not_held_against_a_job(start, monkeypatch):
    def put(*arguments):
        if outages:
            raise outages.pop()
        real(*arguments)

    monkeypatch.setattr(queue, "MAX_CRASHES", 1)
    service = start(lease_seconds=0.3)
    service.push(1)
    real, outages = service.context.store.put, [Unavailable("no space") for _ in range(4)]
    monkeypatch.setattr(service.context.store, "put", put)
    with working(service):
        wait_until(lambda: statuses(service, 1) != {202})
    assert statuses(service, 1) == {200} and not outages


def test_a_job_that_the_queue_holds_but_nobody_runs_is_queued_again(start):
    """What a full disk leaves behind if it strikes as DBOS starts or ends a job."""

    def sql(file, statement):
        with (
            closing(sqlite3.connect(service.settings["data"] / file, timeout=60)) as database,
            database,
        ):
            return database.execute(statement).fetchall()

    service = start()
    service.push(1)
    statuses(service, 1)
    with closing(JobQueue(service.context, "worker")) as jobs:
        dispatch(service.context, jobs.enqueue)
        stall = "UPDATE workflow_status SET status = 'PENDING' WHERE status = 'SUCCESS' RETURNING 1"
        wait_until(lambda: sql("jobs.db", stall))
        sql("service.db", "UPDATE deltas SET state = 'pending', due_at = 0")
        for _ in range(2):
            assert DBOS.list_workflows(status="PENDING")
            jobs.tidy()
        dispatch(service.context, jobs.enqueue)
        wait_until(lambda: sql("service.db", "SELECT state FROM deltas") == [("ready",)], 60)
