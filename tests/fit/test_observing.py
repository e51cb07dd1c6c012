"""Models with operators that the numpy network lacks."""

import numpy as np
import pytest

from blobtool.blob import pack, unpack
from blobtool.evaluation.samples import Samples
from blobtool.fit import fit
from blobtool.fit.network import Network
from blobtool.fit.observing import with_outputs
from blobtool.runtimes import Runner
from examples.model_builder import activations
from tests.evaluation.models import X, centred, dense, tuned
from tests.explain.test_comparison import pair
from tests.fit.measures import large_digits
from tests.support import need_module


@pytest.fixture(scope="module")
def runner():
    need_module("ai_edge_litert")
    with Runner("litert") as runner:
        yield runner


def errors(runner, old, new, budget, x, task=None):
    """Of fits without samples and with half of them, on the other half."""
    fits = [fit(old, new, budget, data=data, task=task, tolerance=1) for data in (None, x[::2])]
    assert [fitted.obstacle is None for fitted in fits] == [False, True]
    unseen = Samples.of(x[1::2], new.data)
    wanted, *found = (unseen.run(runner, v.data)[0] for v in (new, *(f.blob for f in fits)))
    return [np.linalg.norm(outputs - wanted) for outputs in found]


def test_inner_tensors_come_from_the_runtime(runner):
    layers = centred(24, 16, 3)
    blob = dense(layers)
    hidden = next(blob.model.operators()).outputs[0]
    (found,) = runner.run(with_outputs(blob.data, [hidden]), X[:5])
    assert found[:, 0] == pytest.approx(activations(layers, X[:5])[1], abs=1e-5)


def test_only_what_lies_behind_an_operator_is_lost():
    layers = centred(24, 64, 8)
    old, new = (dense(version, middle="Mine") for version in (tuned(layers), layers))
    fitted = fit(old, new, "10%")
    assert (fitted.guide, fitted.obstacle) == ("noise", "the operator Mine")


def test_an_operator_at_the_end_loses_nothing():
    layers = centred(24, 64, 8)
    old, new = (dense(version, "Mine") for version in (tuned(layers), layers))
    fitted = fit(old, new, "10%")
    assert (fitted.guide, fitted.obstacle) == ("noise", None)


def test_an_lstm(runner):
    blind, steered = errors(runner, *pair("field-mnist-lstm-f32"), "15%", large_digits())
    assert steered < blind / 1.5


@pytest.mark.long
def test_a_streaming_wake_word(runner):
    """On drifting noise its score stays 0, so the test reads the sum that the sigmoid gets."""
    old, new = pair("field-okay-nabu-v2")
    new = pack(with_outputs(unpack(new), Network(new.model).scores))
    noise = np.random.default_rng(0).normal(size=(32, 150, 40)).cumsum(1).cumsum(2)
    blind, steered = errors(runner, old, new, "27%", (10 + noise / 12).clip(0, 26), "regression")
    assert steered < blind / 1.1
