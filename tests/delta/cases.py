"""Small pairs of blobs that between them use every mode of the codec."""

import functools
import struct

import numpy as np

from blobtool.blob import PackOptions, pack
from blobtool.delta.grids import KINDS
from blobtool.delta.steps import Step, add_steps
from examples.model_builder import Graph, circle, serialize

INTEGERS = {"int4": 7, "int8": 127, "int16": 32767, "int32": 2**24, "int64": 2**24}
FLOATS = "float32", "float16", "bfloat16"
STEP = Step(5, -12)


def stored(values, dtype):
    """The bytes of a tensor, for the types that numpy lacks too."""
    if dtype.endswith("int4"):
        nibbles = values.astype(np.int8).ravel() & 15
        return (nibbles[::2] | nibbles[1::2] << 4).astype(np.uint8)
    if dtype == "bfloat16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(dtype)


def add(graph, values, dtype, grid=None, axis=0):
    index = graph.constant(f"t{len(graph.tensors)}", stored(values, dtype), grid, axis)
    codes = vars(circle.TensorType.TensorType)
    graph.tensors[index].shape, graph.tensors[index].type = list(values.shape), codes[dtype.upper()]
    return index


def layer(weights, dtype="int8", *, axis=0, input_scale=0.05, operator="FULLY_CONNECTED", seed=0):
    """A model of one operator, quantized per channel as the stock converter does."""
    graph, bias = Graph(), np.random.default_rng(seed).normal(0, 1, weights.shape[axis])
    if dtype in FLOATS:
        inputs = [add(graph, weights, dtype), add(graph, bias, dtype)]
    else:
        others = tuple(n for n in range(weights.ndim) if n != axis)
        peaks = np.abs(weights).max(axis=others, keepdims=True).clip(1e-6)
        scales = (peaks / INTEGERS[dtype]).astype(np.float32)
        products = np.float32(input_scale) * scales.ravel()
        zeros = np.zeros(scales.size)
        inputs = [
            add(graph, np.rint(weights / scales), dtype, (scales, zeros), axis),
            add(graph, np.rint(bias / products).clip(-2e9, 2e9), "int32", (products, zeros)),
        ]
    x = graph.input("x", (1, 4, 4, weights.shape[-1]), "int8", (input_scale, 0))
    y = graph.tensor("y", (1, weights.shape[axis]))
    graph.operator(operator, [x, *inputs], [y])
    return serialize(graph, [y])


def single(values, dtype, grid=None):
    graph = Graph()
    return serialize(graph, [add(graph, values, dtype, grid)])


def trained(shape, seed=0, rank=3, size=0.02):
    """Weights before and after a fine-tune, whose change is nearly of low rank."""
    random = np.random.default_rng(seed)
    old = random.normal(0, 0.3, shape)
    rows = shape[0] if shape[0] > 1 else old.size // shape[-1]
    change = random.normal(0, 1, (rows, rank)) @ random.normal(0, 1, (rank, old.size // rows))
    return old, old + size * (change + random.normal(0, 0.3, change.shape)).reshape(shape)


def _convolution():
    old, _ = trained((12, 3, 3, 20))
    random = np.random.default_rng(1)
    change = random.normal(0, 0.02, (12, 1, 1, 20)) + random.normal(0, 0.01, (12, 3, 3, 1))
    return old, old + change + random.normal(0, 0.003, old.shape)


def _stepped(dtype):
    old = trained((16, 40))[0]
    counts = np.rint(np.subtract(*trained((16, 40), size=1)))
    before = stored(old, dtype).view(KINDS[dtype].storage)
    after = add_steps(before, counts, STEP, KINDS[dtype])
    model = single(old, dtype)
    return model, model.replace(before.tobytes(), after.tobytes())


def _odd_floats(dtype):
    old, new = (values * 10.0 ** np.linspace(-3, 0, 8)[:, None] for values in trained((8, 32)))
    tiny = 1e-41 if dtype == "float32" else 1e-7
    old[0, :6] = new[1, :6] = new[0, 3:9] = np.nan, np.inf, -np.inf, -0.0, 0.0, tiny
    new[7, :4] = 1e-30, -0.0, 6e4, -tiny
    return single(old, dtype), single(new, dtype)


def _asymmetric(weights):
    scale = (weights.max() - weights.min()) / 255
    zero = round(-weights.min() / scale)
    return single(np.rint(weights / scale + zero).clip(0, 255), "uint8", (scale, zero))


def _models():
    old, new = trained((24, 40))
    for dtype in *INTEGERS, *FLOATS:
        yield dtype, layer(old, dtype), layer(new, dtype)
    yield "uint8", _asymmetric(old), _asymmetric(new * 1.1 + 0.05)
    yield "uint4", *(single(np.rint(v * 6 + 8).clip(0, 15), "uint4") for v in (old, new))
    yield "recalibrated", layer(old), layer(old, input_scale=0.0513)
    yield "more rows", layer(old[:20]), layer(new)
    yield "wider", layer(old[:, :32]), layer(new)
    yield "narrower", layer(old), layer(new[:, :32])
    yield "retrained", layer(old), layer(trained((24, 40), seed=5)[0], seed=1)
    is_kept = np.random.default_rng(2).random(old.shape) < 0.4
    is_kept[::3] = False
    yield "pruned", layer(old * is_kept), layer(new * is_kept)
    yield "pruned floats", layer(old * is_kept, "float32"), layer(new * is_kept, "float32")
    gains = np.linspace(0.9, 1.1, 24)[:, None]
    yield "row gains", layer(old, "float32"), layer(old * gains + (new - old) / 50, "float32")
    yield "widened floats", *(single(v.astype(np.float16), "float32") for v in (old, new))
    yield "wide rows", *(layer(v) for v in trained((10, 600), rank=2, size=0.05))
    yield "wide float rows", *(layer(v, "float16") for v in trained((8, 520), rank=1))
    yield "convolution", *(layer(v, operator="CONV_2D") for v in _convolution())
    depthwise = trained((1, 3, 3, 24))
    yield "depthwise", *(layer(v, axis=3, operator="DEPTHWISE_CONV_2D") for v in depthwise)
    yield "middle axis", *(layer(v, axis=1) for v in trained((6, 8, 10)))
    yield "moved middle axis", *(layer(v, axis=1) for v in trained((16, 8, 10), size=0.05))
    for dtype in FLOATS:
        yield f"stepped {dtype}", *_stepped(dtype)
    for dtype in "float32", "float16":
        yield f"odd {dtype}", *_odd_floats(dtype)


def _table(shift):
    """Records with offsets, as in a graph."""
    record = struct.Struct("<II12s").pack
    return b"".join(record(7, 40 * n + shift, b"layer_%d" % n) for n in range(40))


@functools.cache
def cases():
    found = {name: (pack(old), pack(new)) for name, old, new in _models()}
    for tag in "OIhw8i8o", "hwio", "OIhw8o8i":
        options = PackOptions(weights_only=True, layouts=(("conv", tag),))
        found[tag] = tuple(pack(layer(v, operator="CONV_2D"), options) for v in _convolution())
    noise = np.random.default_rng(3).bytes(300)
    raw = _table(0) + noise, noise[150:] + bytes(90) + _table(16) + noise[:150] + _table(16)[:99]
    found["raw"] = tuple(pack(data, PackOptions(raw=True)) for data in raw)
    return found
