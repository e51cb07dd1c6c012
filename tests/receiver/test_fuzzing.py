"""A seeded part of the fuzzing. `python -m benchmarks.receiver_fuzz` goes on for longer."""

import pytest

from tests.receiver import fuzzers

RUNS = {
    "update": 2000,
    "encrypted": 1000,
    "release": 5000,
    "state": 400,
    "link": 2000,
    "fleet": 1000,
}


@pytest.mark.long
def test_no_input_breaks_a_promise_or_trips_a_sanitizer(tmp_path):
    fuzzers.build(tmp_path)
    for target, runs in RUNS.items():
        assert fuzzers.fuzz(tmp_path, target, f"-runs={runs}") >= runs
