"""Short, seeded runs of `python -m benchmarks.fleet.crashes`."""

import sys
from functools import partial

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("set_up", ["one process on SQLite", "an API and a worker on PostgreSQL"])
@pytest.mark.long
def test_nothing_acknowledged_is_lost_and_no_job_is_stuck(tmp_path, set_up):
    from tests.system import crashes

    if "SQLite" in set_up:
        run = partial(crashes.single_process, kills=1)
    else:
        run = partial(crashes.cluster, kills=2, size=1, s3=False)
    results = run(tmp_path, seed=1)
    assert (results["lost"], results["stuck"], results["answered 500"]) == ([], 0, 0)
    assert results["requests not answered"] > 0 and results["acknowledged"] > 10
