"""A small, seeded run of `python -m benchmarks.fleet.rollout`."""

import pytest

from tests.support import need_module
from tests.system import rollout
from tests.system.versions import EXAMPLE

DEVICES = 30


@pytest.mark.timeout(900)
@pytest.mark.long
def test_a_fleet_updates_through_faults_and_a_bad_release_halts(tmp_path):
    need_module("ai_edge_litert")
    results = rollout.run(tmp_path, DEVICES, 1, [EXAMPLE])
    assert rollout.shortfalls(results, DEVICES) == [], results
    good = results["good"]
    assert good["versions before"] == 5
    assert good["power_cuts"] > 0 and good["dropped_links"] > 0
