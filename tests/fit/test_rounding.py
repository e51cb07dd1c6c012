import numpy as np
import pytest

from blobtool.delta.grids import KINDS, flat_grid
from blobtool.fit.curvature import Curvature
from blobtool.fit.rounding import Lattice, Rounder
from blobtool.fit.values import to_bytes
from blobtool.model import Span

ROWS, WIDTH = 12, 20


def factor(random, size):
    inputs = random.normal(size=(200, size)) + 2 * random.normal(size=(200, 1))
    return inputs.T @ inputs / 200


def curvatures():
    random = np.random.default_rng(0)
    return {
        "whole": Curvature(factor(random, ROWS), factor(random, WIDTH)),
        "by row": Curvature(np.ones(ROWS), np.array([factor(random, WIDTH) for _ in range(ROWS)])),
        "diagonal": Curvature(random.uniform(1, 2, ROWS), random.uniform(1, 2, WIDTH)),
    }


def rounded(kind, price=0.0, reach=100):
    change = np.random.default_rng(1).normal(0.3, 1, (ROWS, WIDTH))
    lattice = Lattice(change, np.array(0.5), np.array(-reach), np.array(reach))
    return change, Rounder(curvatures()[kind], True, False).round(lattice, np.array(price))


@pytest.mark.parametrize("kind", curvatures())
def test_the_error_that_is_reported_is_the_true_one(kind):
    change, (counts, error) = rounded(kind, price=1, reach=2)
    assert error == pytest.approx(curvatures()[kind].error(counts * 0.5 - change), rel=1e-4)
    assert set(np.unique(counts)) <= {-2, -1, 0, 1, 2}


@pytest.mark.parametrize("kind", ["whole", "by row"])
def test_passing_errors_along_beats_rounding_each_alone(kind):
    change, (_, error) = rounded(kind)
    assert error < curvatures()[kind].error(np.rint(change * 2) / 2 - change) / 2


def test_a_higher_price_takes_fewer_steps():
    steps = [np.abs(rounded("whole", price)[1].counts).sum() for price in (0, 1, 10, 1e9)]
    assert steps[0] > steps[1] > steps[2] > steps[3] == 0


@pytest.mark.parametrize("dtype", KINDS)
def test_every_type_is_written_as_it_was_read(dtype):
    data = np.random.default_rng(2).bytes(64)
    assert to_bytes(flat_grid(data, Span(0, 64), dtype).stored(), dtype) == data
