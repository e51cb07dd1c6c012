"""Small models with each kind of output, and samples for them."""

import numpy as np

from blobtool.blob import pack
from examples.model_builder import Graph, activations, options, random_layers, serialize
from tests.support import corpus

X = np.random.default_rng(5).normal(size=(600, 24)).astype(np.float32)


def dense(layers, ending=None, middle=None, **settings):
    """Fully-connected layers, then the operator `ending`. `middle` follows the first layer."""
    graph = Graph()
    x = graph.input("x", (1, layers[0][0].shape[1]))

    def then(name, inputs, width, table=None):
        graph.operator(name, inputs, [y := graph.tensor(name, (1, width))], table)
        return y

    for number, (weights, bias) in enumerate(layers, 1):
        constants = [graph.constant("w", v.astype(np.float32)) for v in (weights, bias)]
        table = options("FullyConnected", fusedActivationFunction=int(number < len(layers)))
        x = then("FULLY_CONNECTED", [x, *constants], len(bias), table)
        if middle and number == 1:
            x = then(middle, [x], len(bias))
    if ending:
        x = then(
            ending, [x], len(bias), options("Softmax", beta=1.0) if ending == "SOFTMAX" else None
        )
    return pack(serialize(graph, [x]), **settings)


def centred(*widths):
    """Random layers whose outputs on `X` lie around zero, with a spread of 3."""
    *layers, (weights, bias) = random_layers(*widths)
    y = activations([*layers, (weights, bias)], X)[-1]
    gain = 3 / y.std(0)
    return [*layers, (weights * gain[:, None], (bias - y.mean(0)) * gain)]


def tuned(layers, amount=0.05, seed=9):
    random = np.random.default_rng(seed)
    return [
        tuple(v + amount * v.std() * random.normal(size=v.shape) for v in pair) for pair in layers
    ]


def rare_class(name):
    return corpus().parent / "cases" / "rare-class" / name
