"""One-operator models, to try on real runtimes.

Each operator comes in every type, and then with one thing changed at a time: the type of an index,
of a second input or of the output, an index that is computed, the zero points, the rank, or an
option. All tensors of a case stand for the same real numbers whatever their type, so the float
model's answer is the reference for the others.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from blobtool.blob import as_blob
from blobtool.check import check, load_target
from blobtool.errors import BlobtoolError
from blobtool.model import dtype_code
from blobtool.runtimes import Runner
from examples.model_builder import Graph, options, serialize

WRONG = "the answer is wrong"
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


def _changed(name: str, *inputs: Any, output: Any = None, **fields: Any) -> tuple[str, Recipe]:
    """An operator's recipe, with other inputs, another output or other options."""
    recipe = _RECIPES[name]
    settings = copy(recipe.settings)
    for key, value in fields.items():
        setattr(settings, key, value)
    output = recipe.output if output is None else output
    return name, replace(recipe, inputs=inputs or recipe.inputs, output=output, settings=settings)


def _of_rank(rank: int) -> Iterator[tuple[str, Recipe]]:
    shape, rest = (2,) * rank, (2,) * (rank - 1)
    thin = tuple(1 + axis % 2 for axis in range(rank))
    for name, recipe in _RECIPES.items():
        if recipe.output == SHAPE and recipe.inputs == _PAIR:
            yield _changed(name, shape, shape if name == "ADD_N" else thin, output=shape)
        elif recipe.inputs == (SHAPE, [1]) and recipe.output != SHAPE:
            yield _changed(name, shape, [0], output=rest)
    for name in "RELU", "LOGISTIC", "SOFTMAX", "L2_NORMALIZATION", "LOG_SOFTMAX":
        yield _changed(name, shape, output=shape)
    yield _changed("ARG_MAX", shape, [0], output=rest)
    yield _changed("BROADCAST_TO", thin, list(shape), output=shape)
    yield _changed("CONCATENATION", shape, shape, output=(4, *rest), axis=0)
    yield _changed("MIRROR_PAD", shape, [[1, 0]] * rank, output=(3,) * rank)
    yield _changed("PAD", shape, [[1, 0]] * rank, output=(3,) * rank)
    yield _changed("SLICE", shape, [0] * rank, list(thin), output=thin)
    yield _changed("STRIDED_SLICE", shape, [0] * rank, list(thin), [1] * rank, output=thin)
    yield _changed("TRANSPOSE", shape, list(range(rank))[::-1], output=shape)


_WHOLE = ([0] * 4, list(SHAPE), [1] * 4)
_OPTIONS = {
    "relu": _changed("ADD", fusedActivationFunction=1),
    "last axis": _changed("ARG_MAX", SHAPE, [-1]),
    "fused relu": _changed("CONCATENATION", fusedActivationFunction=1),
    "6 inputs": _changed("CONCATENATION", *[SHAPE] * 6, output=(1, 4, 4, 24)),
    "7 inputs": _changed("CONCATENATION", *[SHAPE] * 7, output=(1, 4, 4, 28)),
    "10 inputs": _changed("CONCATENATION", *[SHAPE] * 10, output=(1, 4, 4, 40)),
    "11 inputs": _changed("CONCATENATION", *[SHAPE] * 11, output=(1, 4, 4, 44)),
    "exclusive": _changed("CUMSUM", exclusive=True, reverse=True),
    "batch_dims": _changed("GATHER", SHAPE, [[2, 0]], batchDims=1),
    "then relu": _changed("L2_NORMALIZATION", fusedActivationFunction=1),
    "keep_dims": _changed("MEAN", SHAPE, [1, 2], output=(1, 1, 1, 4), keepDims=True),
    "symmetric": _changed("MIRROR_PAD", mode=1),
    "half pixels": _changed("RESIZE_BILINEAR", halfPixelCenters=True),
    "corners": _changed("RESIZE_BILINEAR", alignCorners=True),
    "both": _changed("RESIZE_BILINEAR", alignCorners=True, halfPixelCenters=True),
    "nearest half pixels": _changed(
        "RESIZE_NEAREST_NEIGHBOR", SHAPE, [3, 3], output=(1, 3, 3, 4), halfPixelCenters=True
    ),
    "adjacent axes": _changed("REVERSE_V2", SHAPE, [1, 2]),
    "axes apart": _changed("REVERSE_V2", SHAPE, [1, 3]),
    "negative axis": _changed("REVERSE_V2", SHAPE, [-1]),
    "to the end": _changed("SLICE", SHAPE, [0, 2, 2, 0], [-1] * 4),
    "beta": _changed("SOFTMAX", beta=0.5),
    "shrink": _changed("STRIDED_SLICE", SHAPE, *_WHOLE, output=(1, 4, 4), shrinkAxisMask=2),
    "ellipsis": _changed(
        "STRIDED_SLICE", SHAPE, [0, 1], [0, 3], [1, 1], output=(1, 4, 4, 2), ellipsisMask=1
    ),
    "new axis": _changed(
        "STRIDED_SLICE", (4, 4), [0] * 3, [4] * 3, [1] * 3, output=(4, 1, 4), newAxisMask=2
    ),
    "offset": _changed("STRIDED_SLICE", SHAPE, [0, 1, 1, 0], [1, 2, 2, 4], [1] * 4, offset=True),
    "negative": _changed("TRANSPOSE", SHAPE, [0, -2, 1, -1]),
}
_UNKNOWN_SIZES = "ADD ARG_MAX CONCATENATION MEAN PAD RELU RESHAPE SLICE SOFTMAX TRANSPOSE"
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
    reference_samples: list[np.ndarray]
    is_plain: bool = False
    """Whether only the types of its data and its weights set it apart."""

    def __str__(self) -> str:
        return f"{self.operator} {self.types}"

    def passes(self, target: str) -> bool:
        """Whether `check` has no error, and no warning of the values that the model computes."""
        findings = check(as_blob(self.model), load_target(target)).findings
        return all(finding.code == "format" for finding in findings)

    def fault(self, runner: Runner, litert: Runner) -> str | None:
        """Why the runtime does not compute the right answer, if it does not."""
        try:
            answer = runner.run(self.model, self.samples, dequantize=True)[0]
        except BlobtoolError as error:
            return str(error)
        return None if self.is_right(answer, litert) else WRONG

    def is_right(self, answer: np.ndarray, litert: Runner) -> bool:
        right = self.samples[0]
        if self.reference is not None:
            try:
                right = litert.run(self.reference, self.reference_samples)[0].astype(float)
            except BlobtoolError:
                return True  # Nothing says otherwise.
        dtype = self.types.split()[0]
        if dtype == "bool" and self.operator not in ("RANK", "SHAPE"):
            right = right != 0
        elif dtype in _GRIDS and answer.dtype.kind == "f":
            right, answer = right.clip(-6, 6), answer.clip(-6, 6)  # Every grid holds this range.
        tolerance = 0.999 if dtype in ("int32", "int64") else 0.13
        return answer.size == right.size and np.allclose(
            answer.ravel(), right.ravel(), 0, tolerance
        )


@dataclass(frozen=True)
class Types:
    """What is None is as `data`, or as the recipe says."""

    data: str
    second: str | None = None
    result: str | None = None
    index: str = "int32"
    computed: int | None = None
    """The position of an index that is an input of the model, and no constant."""
    grids: str | None = None
    """With "shifted", all have one zero point that is not 0. With "apart", each has its own."""

    def __str__(self) -> str:
        changes = [f"{k}={v}" for k, v in vars(self).items() if v != vars(Types(self.data))[k]]
        return " ".join([self.data, *changes])

    def grid(self, dtype: str, number: int, grids: dict[str, Any] = _GRIDS) -> Any:
        if not self.grids or dtype not in grids or grids is not _GRIDS:
            return grids.get(dtype)
        scale, zero = grids[dtype]
        if self.grids == "shifted":
            return scale, zero - 16
        return scale * (1, 2, 1.25)[number % 3], zero + (-40, 24, -16)[number % 3] * (
            dtype != "int16"
        )


def cases() -> Iterator[Case]:
    for name, recipe in _RECIPES.items():
        for types in _types_for(name, recipe):
            yield _case(name, recipe, types)
    for rank in 1, 5, 6, 7:
        for name, recipe in _of_rank(rank):
            for dtype in _usual_types(name):
                yield _case(name, recipe, Types(dtype), f"rank {rank}")
    for words, (name, recipe) in _OPTIONS.items():
        for dtype in _usual_types(name):
            yield _case(name, recipe, Types(dtype), words)
    for name, recipe in _RECIPES.items():
        for dtype in ("int8", "int16") if recipe.grids is not _GRIDS else ():
            yield _case(name, replace(recipe, grids=_GRIDS), Types(dtype), "any output scale")
    wide = replace(_RECIPES["SOFTMAX"], grids={"int16": (1 / 65536, -32768)})
    yield _case("SOFTMAX", wide, Types("int8", result="int16"), "its own scale")
    for name in _UNKNOWN_SIZES.split():
        # The converter stores 1 for a size that it does not know.
        case = _case(name, _RECIPES[name], Types("float32"), "unknown sizes")
        stored = replace(_RECIPES[name], output=(1,) * len(_RECIPES[name].output))
        yield replace(case, model=_plain(name, stored, Types("float32"))[0])
    yield from _weighted_cases()
    yield from _conversions()


def _usual_types(name: str) -> list[str]:
    is_logical = name.startswith("LOGICAL") or name in ("REDUCE_ANY", "REDUCE_ALL")
    return ["bool"] if is_logical else ["float32", "int8"]


def _types_for(name: str, recipe: Recipe) -> Iterator[Types]:
    plain = _usual_types(name)[0]
    yield from map(Types, ["bool"] if plain == "bool" else TYPES)
    indices = [n for n, item in enumerate(recipe.inputs) if isinstance(item, list | int)]
    if indices:
        yield from (Types(plain, index=kind) for kind in ("int16", "int64"))
        yield from (Types(plain, computed=position) for position in indices)
    if plain != "bool":
        yield from (Types(t, grids=g) for t in ("int8", "int16") for g in ("shifted", "apart"))
        results = ["int64"] if recipe.result else ["int16", "float32"]
        yield from (Types("int8", result=kind) for kind in results)
        if sum(isinstance(item, tuple) for item in recipe.inputs) > 1:
            yield from (Types("float32", second="int8"), Types("int8", second="int16"))


def _case(name: str, recipe: Recipe, types: Types, words: str = "") -> Case:
    reference, samples = _plain(name, recipe, Types(_usual_types(name)[0]), types)
    model, own = _plain(name, recipe, types)
    is_plain = types == Types(types.data) and not words
    return Case(name, f"{types} {words}".strip(), model, own, reference, samples, is_plain)


def _weighted_cases() -> Iterator[Case]:
    for name in _WEIGHTED:
        for dtype, weights in _MIXES:
            for count in (1,) if "float" in weights else (1, 4):
                yield _weighted_case(name, Types(dtype, weights), count)
        for count in 1, 4:
            yield _weighted_case(name, Types("int8", "int8", grids="apart"), count)
            yield _weighted_case(name, Types("int16", "int8", grids="shifted"), count)
            yield _weighted_case(name, Types("int8", "int8"), count, zero=2)
        yield _weighted_case(name, Types("int8", "int8", result="int16"), 1)
        for dtype in "int8", "int16":
            for bias in "int16", "int32", "int64", "float32":
                yield _weighted_case(name, Types(dtype, "int8"), 1, bias=bias)
    for dtype in "float32", "int8":
        types = Types(dtype, dtype)
        yield _weighted_case("FULLY_CONNECTED", types, 1, weightsFormat=1)
        yield _weighted_case("BATCH_MATMUL", types, 1, adjX=True, adjY=True)
        for name, count in ("CONV_2D", 4), ("DEPTHWISE_CONV_2D", 4), ("FULLY_CONNECTED", 1):
            apart = replace(types, grids="apart")
            for activation in 1, 2, 3:
                yield _weighted_case(name, apart, count, fusedActivationFunction=activation)
        yield _weighted_case("TRANSPOSE_CONV", types, 1, fusedActivationFunction=1)
        for name in "CONV_2D", "DEPTHWISE_CONV_2D":
            yield _weighted_case(name, types, 4, dilationWFactor=2, dilationHFactor=2)


def _weighted_case(
    name: str, types: Types, count: int, zero: int = 0, bias: str | None = None, **fields: Any
) -> Case:
    settings = copy(_WEIGHTED[name][3])
    vars(settings).update(fields)
    model, samples = _weighted(name, types, settings, count, zero, bias)
    reference = _weighted(name, Types("float32", "float32"), settings, 1, 0, None)[0]
    changes = {"scales": count, "zero": zero, "bias": bias, **fields}
    words = " ".join(f"{key}={value}" for key, value in changes.items() if value)
    is_plain = types == Types(types.data, types.second) and not (zero or bias or fields)
    return Case(name, f"{types} {words}", model, samples, reference, samples, is_plain)


def _values(shape: tuple[int, ...], dtype: str, seed: int) -> np.ndarray:
    """Small whole numbers, which every type holds exactly."""
    low, high = (0, 1) if dtype == "bool" else (1, 2)
    values = np.random.default_rng(seed).integers(low, high, (1, *shape), endpoint=True)
    return values.astype(np.float32)


def _plain(
    name: str, recipe: Recipe, types: Types, values_as: Types | None = None
) -> tuple[bytes, list[np.ndarray]]:
    graph, inputs, samples, data = Graph(), [], [], []
    for seed, item in enumerate(recipe.inputs):
        if seed == types.computed:
            inputs.append(graph.input(f"c{seed}", np.shape(item), types.index))
            samples.append(np.array([item], types.index))
        elif isinstance(item, list | int):
            inputs.append(graph.constant(f"c{seed}", np.array(item, types.index)))
        elif item == "condition":
            inputs.append(graph.input("condition", SHAPE, "bool"))
            samples.append(_values(SHAPE, "bool", seed))
        else:
            kind = types.second if data and types.second else types.data
            inputs.append(graph.input(f"x{seed}", item, kind, types.grid(kind, len(data))))
            values = _values(item, (values_as or types).data, seed)
            if (values_as or types).grids and name != "RSQRT":  # Signs show what zero points hide.
                values *= np.random.default_rng(seed + 9).choice([-1, 1], values.shape)
            samples.append(values)
            data.append(item)
    result = types.result or recipe.result or types.data
    grid, settings = types.grid(result, 2, recipe.grids), copy(recipe.settings)
    for option in {"outputType", "outType"} & set(dir(settings)):
        setattr(settings, option, dtype_code(result))
    outputs = [graph.tensor(f"y{n}", recipe.output, result, grid) for n in range(recipe.outputs)]
    graph.operator(name, inputs, outputs, settings, 2 if name == "BROADCAST_TO" else 1)
    return serialize(graph, outputs), samples


def _weighted(
    name: str, types: Types, settings: Any, count: int, zero: int, bias: str | None
) -> tuple[bytes, list[np.ndarray]]:
    shape, weight_shape, axis, _ = _WEIGHTED[name]
    graph, grid = Graph(), types.grid(types.data, 0)
    x = graph.input("x", shape, types.data, grid)
    scales = np.array([1 / 8, 1 / 16, 1 / 32, 1 / 8][:count], np.float32)
    real = np.random.default_rng(1).integers(-1, 1, weight_shape, endpoint=True) / 8
    inputs = [x, _weights(graph, real, types.second, scales, axis, zero)]
    if name != "BATCH_MATMUL":
        kind = bias or {"float32": "float32", "int16": "int64"}.get(types.data, "int32")
        steps = scales * grid[0] if grid and kind != "float32" else None
        values = np.array([0.5, -0.5, 0.25, -0.25]) / (1 if steps is None else steps)
        own = None if steps is None else (steps, [0] * count)
        inputs.append(graph.constant("b", values.astype(kind), own))
    if name == "TRANSPOSE_CONV":
        inputs = [graph.constant("shape", np.array(shape, np.int32)), inputs[1], x, inputs[2]]
    result = types.result or types.data
    y = graph.tensor("y", shape, result, types.grid(result, 2))
    graph.operator(name, inputs, [y], settings)
    return serialize(graph, [y]), [_values(shape, types.data, 0)]


def _weights(
    graph: Graph, real: np.ndarray, stored: str, scales: np.ndarray, axis: int, zero: int
) -> int:
    if "float" in stored:
        return graph.constant("w", real.astype(stored))
    zero += 128 * (stored == "uint8")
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
            yield Case(
                name, f"{source} -> {result}", serialize(graph, [y]), [values], None, [], True
            )
