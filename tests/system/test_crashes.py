"""Short, seeded runs of `python -m benchmarks.fleet.crashes`."""

import sqlite3
import sys
from contextlib import closing
from functools import partial

import pytest

from tests.service.harness import blob, sha
from tests.service.servers import wait_until
from tests.system.processes import Api

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("set_up", ["one process on SQLite", "an API and a worker on PostgreSQL"])
def test_nothing_acknowledged_is_lost_and_no_job_is_stuck(tmp_path, set_up):
    from tests.system import crashes

    if "SQLite" in set_up:
        run = partial(crashes.single_process, kills=1)
    else:
        run = partial(crashes.cluster, kills=2, size=1, s3=False)
    results = run(tmp_path, seed=1)
    assert (results["lost"], results["stuck"], results["answered 500"]) == ([], 0, 0)
    assert results["requests not answered"] > 0 and results["acknowledged"] > 10


def test_a_run_that_the_queue_holds_but_nobody_runs_is_queued_again(tmp_path):
    """What a full disk leaves behind if it strikes as DBOS starts or ends a run."""

    def sql(file, statement, *values):
        with closing(sqlite3.connect(tmp_path / "data" / file, timeout=60)) as database, database:
            return database.execute(statement, values).fetchall()

    with Api(tmp_path / "data", lease_seconds=3) as api, api.admin() as admin:
        for number in 1, 2:
            admin.versions.push("digits", blob(number).data)
        patch = admin.versions.patch(sha(1), sha(2))
        stall = "UPDATE workflow_status SET status = 'PENDING' WHERE status = 'SUCCESS' RETURNING 1"
        wait_until(lambda: sql("jobs.db", stall))
        sql("service.db", "UPDATE deltas SET state = 'pending', due_at = 0")
        wait_until(lambda: sql("service.db", "SELECT state FROM deltas") == [("ready",)], 40)
        assert admin.versions.patch(sha(1), sha(2)) == patch
