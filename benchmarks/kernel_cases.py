"""One-operator models for every operator and type, to try on real runtimes.

All tensors of a case stand for the same real numbers whatever their type, so the float model's
answer is the reference for the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np

from examples.model_builder import Graph, options, serialize

TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64", "bool")
SHAPE = (1, 4, 4, 4)
_GRIDS = {"int8": (1 / 16, 0), "uint8": (1 / 16, 128), "int16": (1 / 4096, 0)}
_UNIT = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
_SIGNED_UNIT = {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)}
_LOGS = {"int8": (1 / 16, 127), "uint8": (1 / 16, 255), "int16": (1 / 2048, 32767)}
_STRIDES = {"strideW": 1, "strideH": 1}
_POOL = options("Pool2D", filterWidth=2, filterHeight=2, **_STRIDES)


@dataclass(frozen=True)
class Recipe:
    """`inputs`: a tuple is the shape of a data input, a list or a number an int32 constant."""

    inputs: tuple[Any, ...] = (SHAPE,)
    output: tuple[int, ...] = SHAPE
    settings: Any = None
    result: str | None = None
    grids: dict[str, Any] = field(default_factory=lambda: _GRIDS)
    outputs: int = 1


def _each(names: str, recipe: Recipe) -> dict[str, Recipe]:
    return dict.fromkeys(names.split(), recipe)


_PAIR = (SHAPE, SHAPE)
_PADS = [[0, 0], [1, 1], [1, 1], [0, 0]]
_NO_PADS = [[0, 0], [0, 0]]
_RECIPES = {
    **_each("ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOG LOGICAL_NOT NEG RELU RELU6", Recipe()),
    **_each("RELU_N1_TO_1 ROUND RSQRT SIN SQRT SQUARE ZEROS_LIKE", Recipe()),
    **_each("ADD_N FLOOR_DIV FLOOR_MOD LOGICAL_AND LOGICAL_OR MAXIMUM MINIMUM", Recipe(_PAIR)),
    **_each("POW PRELU SQUARED_DIFFERENCE", Recipe(_PAIR)),
    **{n.upper(): Recipe(_PAIR, settings=options(n)) for n in ("Add", "Sub", "Mul", "Div")},
    **_each("EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL", Recipe(_PAIR, result="bool")),
    **_each("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", Recipe(settings=_POOL)),
    **_each(
        "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
        Recipe((SHAPE, [1]), (1, 4, 4), options("Reducer")),
    ),
    **_each("SELECT SELECT_V2", Recipe(("condition", *_PAIR))),
    "ARG_MAX": Recipe((SHAPE, [3]), (1, 4, 4), options("ArgMax", outputType=2), "int32"),
    "ARG_MIN": Recipe((SHAPE, [3]), (1, 4, 4), options("ArgMin", outputType=2), "int32"),
    "BATCH_TO_SPACE_ND": Recipe(((4, 2, 2, 4), [2, 2], _NO_PADS)),
    "BROADCAST_TO": Recipe(((1, 1, 4, 4), list(SHAPE))),
    "CONCATENATION": Recipe(_PAIR, (1, 4, 4, 8), options("Concatenation", axis=3)),
    "CUMSUM": Recipe((SHAPE, [1]), settings=options("Cumsum")),
    "DEPTH_TO_SPACE": Recipe(output=(1, 8, 8, 1), settings=options("DepthToSpace", blockSize=2)),
    "DYNAMIC_UPDATE_SLICE": Recipe((SHAPE, (1, 2, 2, 4), [0, 1, 1, 0])),
    "EMBEDDING_LOOKUP": Recipe(([2, 0], (4, 4)), (2, 4)),
    "EXPAND_DIMS": Recipe(((4, 4, 4), [0])),
    "FILL": Recipe((list(SHAPE), ())),
    "GATHER": Recipe((SHAPE, [2, 0]), (1, 2, 4, 4), options("Gather", axis=1)),
    "GATHER_ND": Recipe(((4, 4), [[2], [0]]), (2, 4)),
    "GELU": Recipe(settings=options("Gelu")),
    "L2_NORMALIZATION": Recipe(settings=options("L2Norm"), grids=_SIGNED_UNIT),
    "LEAKY_RELU": Recipe(settings=options("LeakyRelu", alpha=0.25)),
    "LOGISTIC": Recipe(grids=_UNIT),
    "LOG_SOFTMAX": Recipe(((4, 4),), (4, 4), grids=_LOGS),
    "MIRROR_PAD": Recipe((SHAPE, _PADS), (1, 6, 6, 4), options("MirrorPad")),
    "ONE_HOT": Recipe(([2, 0], [4], (), ()), (2, 4), options("OneHot", axis=-1)),
    "PACK": Recipe(((4, 4), (4, 4)), (2, 4, 4), options("Pack", valuesCount=2)),
    "PAD": Recipe((SHAPE, _PADS), (1, 6, 6, 4)),
    "PADV2": Recipe((SHAPE, _PADS, (1,)), (1, 6, 6, 4)),
    "RANK": Recipe(output=(), result="int32"),
    "RESHAPE": Recipe((SHAPE, [4, 16]), (4, 16)),
    "RESIZE_BILINEAR": Recipe((SHAPE, [8, 8]), (1, 8, 8, 4), options("ResizeBilinear")),
    "RESIZE_NEAREST_NEIGHBOR": Recipe(
        (SHAPE, [8, 8]), (1, 8, 8, 4), options("ResizeNearestNeighbor")
    ),
    "REVERSE_V2": Recipe((SHAPE, [1])),
    "SHAPE": Recipe(output=(4,), settings=options("Shape", outType=2), result="int32"),
    "SLICE": Recipe((SHAPE, [0, 1, 1, 0], [1, 2, 2, 4]), (1, 2, 2, 4)),
    "SOFTMAX": Recipe(settings=options("Softmax", beta=1.0), grids=_UNIT),
    "SPACE_TO_BATCH_ND": Recipe((SHAPE, [2, 2], _NO_PADS), (4, 2, 2, 4)),
    "SPACE_TO_DEPTH": Recipe(output=(1, 2, 2, 16), settings=options("SpaceToDepth", blockSize=2)),
    "SPLIT": Recipe(([3], SHAPE), (1, 4, 4, 2), options("Split", numSplits=2), outputs=2),
    "SPLIT_V": Recipe((SHAPE, [2, 2], 3), (1, 4, 4, 2), options("SplitV", numSplits=2), outputs=2),
    "SQUEEZE": Recipe(output=(4, 4, 4), settings=options("Squeeze", squeezeDims=[0])),
    "STRIDED_SLICE": Recipe(
        (SHAPE, [0] * 4, list(SHAPE), [1, 2, 2, 1]), (1, 2, 2, 4), options("StridedSlice")
    ),
    "TANH": Recipe(grids=_SIGNED_UNIT),
    "TILE": Recipe((SHAPE, [1, 1, 1, 2]), (1, 4, 4, 8)),
    "TRANSPOSE": Recipe((SHAPE, [0, 2, 1, 3])),
    "UNPACK": Recipe(((2, 4, 4),), (4, 4), options("Unpack", num=2), outputs=2),
}
_WEIGHTED = {  # input, weights, channel axis, options
    "CONV_2D": (SHAPE, (4, 2, 2, 4), 0, options("Conv2D", **_STRIDES)),
    "DEPTHWISE_CONV_2D": (
        SHAPE,
        (1, 2, 2, 4),
        3,
        options("DepthwiseConv2D", depthMultiplier=1, **_STRIDES),
    ),
    "TRANSPOSE_CONV": (SHAPE, (4, 2, 2, 4), 0, options("TransposeConv", **_STRIDES)),
    "FULLY_CONNECTED": ((1, 4), (4, 4), 0, options("FullyConnected")),
    "BATCH_MATMUL": ((1, 4, 4), (1, 4, 4), 2, options("BatchMatMul")),
}
_MIXES = [
    *[(t, t) for t in TYPES[:4]],
    *[(t, "int8") for t in ("float32", "int16")],
    *[(t, "int4") for t in ("float32", "int8", "int16")],
    ("float32", "float16"),
]


@dataclass(frozen=True)
class Case:
    operator: str
    types: str
    model: bytes
    samples: list[np.ndarray]
    reference: bytes | None
    """The same in float, or in bool for a logical operator. None: the answer is the input."""


def cases() -> Iterator[Case]:
    for name, recipe in _RECIPES.items():
        logical = name.startswith("LOGICAL") or name in ("REDUCE_ANY", "REDUCE_ALL")
        for dtype in ["bool"] if logical else TYPES:
            plain = "bool" if logical else "float32"
            model, samples = _plain(name, recipe, dtype)
            yield Case(name, dtype, model, samples, _plain(name, recipe, plain)[0])
    for name in _WEIGHTED:
        reference = _weighted(name, "float32", "float32", 1)[0]
        for dtype, weights in _MIXES:
            types = dtype if dtype == weights else f"{dtype} x {weights}"
            if "float" in weights:
                yield Case(name, types, *_weighted(name, dtype, weights, 1), reference)
                continue
            for word, count in ("per-tensor", 1), ("per-channel", 4):
                model, samples = _weighted(name, dtype, weights, count)
                yield Case(name, f"{types} {word}", model, samples, reference)
    yield from _conversions()


def _values(shape: tuple[int, ...], dtype: str, seed: int) -> np.ndarray:
    """Small whole numbers, which every type holds exactly."""
    low, high = (0, 1) if dtype == "bool" else (1, 2)
    values = np.random.default_rng(seed).integers(low, high, (1, *shape), endpoint=True)
    return values.astype(np.float32)


def _plain(name: str, recipe: Recipe, dtype: str) -> tuple[bytes, list[np.ndarray]]:
    graph, inputs, samples = Graph(), [], []
    for seed, item in enumerate(recipe.inputs):
        if isinstance(item, list | int):
            inputs.append(graph.constant(f"c{seed}", np.array(item, np.int32)))
        else:
            shape, kind = (SHAPE, "bool") if item == "condition" else (item, dtype)
            inputs.append(graph.input(f"x{seed}", shape, kind, _GRIDS.get(kind)))
            samples.append(_values(shape, kind, seed))
    result = recipe.result or dtype
    grid = recipe.grids.get(result)
    outputs = [graph.tensor(f"y{n}", recipe.output, result, grid) for n in range(recipe.outputs)]
    graph.operator(name, inputs, outputs, recipe.settings, 2 if name == "BROADCAST_TO" else 1)
    return serialize(graph, outputs), samples


def _weighted(name: str, dtype: str, stored: str, count: int) -> tuple[bytes, list[np.ndarray]]:
    shape, weight_shape, axis, settings = _WEIGHTED[name]
    graph, grid = Graph(), _GRIDS.get(dtype)
    x = graph.input("x", shape, dtype, grid)
    scales = np.array([1 / 8, 1 / 16, 1 / 32, 1 / 8][:count], np.float32)
    real = np.random.default_rng(1).integers(-1, 1, weight_shape, endpoint=True) / 8
    inputs = [x, _weights(graph, real, stored, scales, axis)]
    if name != "BATCH_MATMUL":
        kind = {"float32": np.float32, "int16": np.int64}.get(dtype, np.int32)
        inputs.append(
            graph.constant("b", np.zeros(4, kind), grid and (scales * grid[0], [0] * count))
        )
    if name == "TRANSPOSE_CONV":
        inputs = [graph.constant("shape", np.array(shape, np.int32)), inputs[1], x, inputs[2]]
    y = graph.tensor("y", shape, dtype, grid)
    graph.operator(name, inputs, [y], settings)
    return serialize(graph, [y]), [_values(shape, dtype, 0)]


def _weights(graph: Graph, real: np.ndarray, stored: str, scales: np.ndarray, axis: int) -> int:
    if "float" in stored:
        return graph.constant("w", real.astype(stored))
    zero = 128 if stored == "uint8" else 0
    steps = real / scales.reshape([-1 if n == axis else 1 for n in range(real.ndim)]) + zero
    grid = (scales, [zero] * len(scales))
    if stored != "int4":
        return graph.constant("w", steps.astype(stored), grid, axis)
    nibbles = steps.astype(np.int8).view(np.uint8).reshape(-1) & 15
    index = graph.constant("w", nibbles[::2] | nibbles[1::2] << 4, grid, axis)
    graph.tensors[index].shape, graph.tensors[index].type = list(real.shape), 17
    return index


def _conversions() -> Iterator[Case]:
    pairs = {
        "QUANTIZE": [(a, b) for a in TYPES[:5] for b in TYPES[1:5]],
        "DEQUANTIZE": [(a, "float32") for a in (*_GRIDS, "float16")],
        "CAST": list(permutations((*TYPES, "uint32"), 2)),
    }
    for name, found in pairs.items():
        grids = {} if name == "CAST" else _GRIDS | {"int32": (1 / 4096, 0)}
        for source, result in found:
            graph = Graph()
            values = _values(SHAPE, "bool" if "bool" in (source, result) else source, 0)
            x = graph.input("x", SHAPE, source, grids.get(source))
            y = graph.tensor("y", SHAPE, result, grids.get(result))
            graph.operator(name, [x], [y])
            yield Case(name, f"{source} -> {result}", serialize(graph, [y]), [values], None)
