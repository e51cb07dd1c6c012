"""How many cuts the state log survives. `python -m benchmarks.state_log` tries more banks."""

import pytest

from tests.receiver.state_log import counterexample


@pytest.mark.parametrize("places", [2, 4])
def test_three_banks_survive_any_three_cuts(places):
    assert counterexample(BANKS=3, PLACES=places, CUTS=3) is None


def test_four_cuts_can_lose_them():
    events = counterexample(BANKS=3, CUTS=4)
    assert sum(event.startswith("CUT") for event in events) == 4


@pytest.mark.long
def test_a_fourth_bank_survives_a_fourth_cut_only_if_its_first_record_cannot_tie():
    assert counterexample(BANKS=4, PLACES=4, CUTS=4) is None
    assert counterexample(BANKS=4, PLACES=4, CUTS=4, FIRST_LEAP=1)
