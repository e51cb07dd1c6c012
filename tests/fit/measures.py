"""What the tests of `fit` and its benchmark both hold it to."""

import numpy as np

from blobtool.explain import compare
from blobtool.explain.distance import total
from tests.support import ROOT

TARGETS_WITHOUT_DATA = {
    "kws-f32-full": (0.04, 0.99),
    "resnet-f32-full": (0.04, 0.96),
    "kws-int8-full": (0.07, 0.98),
    "resnet-int8-full": (0.10, 0.93),
}
"""A budget and the least agreement, by pair."""
TARGETS_WITH_SAMPLES = {
    "kws-f32-full": (0.003, 0.99),
    "resnet-f32-full": (0.003, 0.97),
    "kws-int8-full": (0.02, 0.975),
    "resnet-int8-full": (0.03, 0.98),
}
TARGETS_RETRAINED = {
    ("kws-f32-full", "resnet-f32-full"): (0.12, 0.96),
    ("kws-int8-full", "resnet-int8-full"): (0.42, 0.95),
}
"""From the first pair's old model to the second pair's new one."""
CHAIN_SHARE = 0.07


def levels_off(distances):
    """Errors that piled up, even independent ones, would grow with the root of their number."""
    return distances[-1] < len(distances) ** 0.5 * distances[0]


def distance(one, other):
    """Of the weights, relative to their length."""
    return total(layer.main.distance for layer in compare(one, other).layers).relative or 0.0


def large_digits():
    """The example's digits at 28 by 28 pixels, for the corpus's MNIST model."""
    small = np.load(ROOT / "examples" / "digits-test.npz")["x"].reshape(-1, 8, 8)
    return np.pad(np.kron(small, np.ones((3, 2), np.float32)), ((0, 0), (2, 2), (6, 6)))
