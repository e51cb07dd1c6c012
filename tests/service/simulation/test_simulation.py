"""A few of the worlds that `python -m benchmarks.fleet.simulation` plays by the hundred."""

import pytest

from tests.service.simulation.faults import put_back, remembering_patches
from tests.service.simulation.ledger import Broken
from tests.service.simulation.world import World, make_template


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with remembering_patches():
        yield make_template(tmp_path_factory.mktemp("template") / "data")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_the_promises_hold_in_any_order_of_events(template, tmp_path, seed):
    world = World(template, tmp_path, seed)
    world.run(5000)
    assert world.events.total() == 5000 and len(world.ledger.stories) > 2


@pytest.mark.parametrize(
    ("fault", "promise", "first_seed"),
    [
        ("a withdrawn version is a way back", 19, 0),
        ("an omitted partition loses its pin", 21, 0),
        ("a restored backup goes on", 19, 1),
        ("a last failure is ignored", 20, 1),
    ],
)
@pytest.mark.long
def test_it_finds_a_fault_that_is_put_back(template, tmp_path, fault, promise, first_seed):
    with put_back(fault), pytest.raises(Broken, match=f"promise {promise}"):
        for seed in range(first_seed, first_seed + 10):
            World(template, tmp_path / str(seed), seed).run(5000)
