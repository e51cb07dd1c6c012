"""The floating-point stand-in against LiteRT, and its gradients against differences."""

import numpy as np
import pytest

from blobtool.blob import load_blob, pack
from blobtool.fit.inputs import steering_inputs
from blobtool.fit.network import Network
from blobtool.fit.operators import KERNELS
from blobtool.runtimes import run_model
from examples.model_builder import Graph, options, serialize
from tests.support import corpus, need_module


def zoo():
    """Every kernel, with strides, dilation, odd padding and broadcasting."""
    graph, random = Graph(), np.random.default_rng(1)

    def floats(*shape):
        return graph.constant("w", random.normal(0, 0.4, shape).astype(np.float32))

    def integers(values):
        return graph.constant("i", np.array(values, np.int32))

    def then(name, inputs, shape, settings=None):
        output = graph.tensor(name, shape)
        graph.operator(name, inputs, [output], settings)
        return output

    x = graph.input("x", (1, 9, 8, 2))
    settings = options("Conv2D", strideW=1, strideH=2, fusedActivationFunction=3)
    x = then("CONV_2D", [x, floats(3, 3, 2, 2), floats(3)], (1, 5, 8, 3), settings)
    settings = options("DepthwiseConv2D", strideW=1, strideH=1, depthMultiplier=2)
    settings.dilationWFactor, settings.padding = 2, 1
    x = then("DEPTHWISE_CONV_2D", [x, floats(1, 2, 2, 6), floats(6)], (1, 4, 6, 6), settings)
    x = then("HARD_SWISH", [x], (1, 4, 6, 6))
    pool = options("Pool2D", strideW=2, strideH=2, filterWidth=3, filterHeight=2)
    pools = [then(name, [x], (1, 2, 3, 6), pool) for name in ("MAX_POOL_2D", "AVERAGE_POOL_2D")]
    x = then("CONCATENATION", pools, (1, 2, 6, 6), options("Concatenation", axis=-2))
    x = then("PAD", [x, integers([[0, 0], [1, 0], [0, 0], [0, 0]])], (1, 3, 6, 6))
    gate = then("MEAN", [x, integers([1, 2])], (1, 6), options("Reducer"))
    x = then("MUL", [x, then("LOGISTIC", [gate], (1, 6))], (1, 3, 6, 6))
    x = then("SUB", [floats(6), then("ADD", [x, floats(6, 1)], (1, 3, 6, 6))], (1, 3, 6, 6))
    x = then("TRANSPOSE", [x, integers([0, 2, 3, 1])], (1, 6, 6, 3))
    x = then("LEAKY_RELU", [x], (1, 6, 6, 3), options("LeakyRelu", alpha=0.1))
    x = then("RESHAPE", [then("TANH", [x], (1, 6, 6, 3)), integers([1, 108])], (1, 108))
    x = then("SOFTMAX", [x], (1, 108), options("Softmax", beta=2.0))
    x = then("FULLY_CONNECTED", [x, floats(4, 108), -1], (1, 4), options("FullyConnected"))
    return pack(serialize(graph, [x])), x


def test_outputs_are_those_of_litert():
    need_module("ai_edge_litert")
    blob, output = zoo()
    assert {KERNELS[op.name] for op in blob.model.operators()} == set(KERNELS.values())
    x = np.random.default_rng(2).normal(0, 2, (3, 1, 9, 8, 2)).astype(np.float32)
    found = Network(blob.model).forward({0: x}).values[output]
    assert found == pytest.approx(run_model(blob.data, x, "litert")[0], abs=1e-5)


def test_gradients_are_those_of_small_differences():
    (blob, output), random = zoo(), np.random.default_rng(3)
    network, x = Network(blob.model), random.normal(0, 2, (3, 1, 9, 8, 2))
    run, seed = network.forward({0: x}), random.normal(size=(3, 1, 4))
    gradients = network.backward(run, {output: seed})
    for tensor in (t for t in blob.tensors if t.dtype == "float32"):
        values, nudge = run.values[tensor.index], random.normal(0, 1e-6, (1, *tensor.shape))
        network._constants[tensor.index] = values + nudge
        moved = (network.forward({0: x}).values[output] - run.values[output]) * seed
        network._constants[tensor.index] = values
        predicted = (gradients[tensor.index] * nudge).reshape(3, -1).sum(1)
        assert predicted == pytest.approx(moved.sum((1, 2)), rel=0.01, abs=1e-11)


def test_the_level_of_the_inputs_is_read_from_the_weights():
    """This model takes pixels from 0 to 255, which its file does not say."""
    network = Network(load_blob(corpus("pairs/resnet-f32-full/new.tflite")).model)
    (x,) = steering_inputs(network, None).values()
    assert 60 < x.mean() < 180 and 30 < x.std() < 160
