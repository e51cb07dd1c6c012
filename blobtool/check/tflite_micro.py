"""What TFLite Micro's kernels refuse or compute wrongly, although they take the data's type.

Each rule looks at one operator. They come from the kernels' source, and tests/check/kernel_cases.py
tries them on the real runtime.
"""

from collections.abc import Iterator

from blobtool.check.calls import CONVOLUTIONS, Call, Fault, Rule, ScaleAndZero, elements
from blobtool.check.findings import Severity
from blobtool.check.limits import (
    CHANGE_TYPE,
    REQUANTIZE,
    UNLIKE_GRIDS,
    KernelLimits,
    data_inputs,
    has_unlike_grids,
)

_LIMITS = KernelLimits(
    "TFLite Micro",
    index_types={
        **dict.fromkeys(
            ("BROADCAST_TO", "DYNAMIC_UPDATE_SLICE", "MIRROR_PAD", "SLICE"), ("int64",)
        ),
        **dict.fromkeys(("FILL", "SPLIT", "SPLIT_V"), ("int16", "int64")),
    },
    constant_inputs={
        **dict.fromkeys(("FILL", "SPLIT"), (0,)),
        **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "TRANSPOSE"), (1,)),
        **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
        "SPLIT_V": (2,),
        "STRIDED_SLICE": (1, 2, 3),
    },
    widening={("SOFTMAX", "int8", "int16"), ("EMBEDDING_LOOKUP", "int8", "float32")},
    int16_biases={
        **dict.fromkeys(("CONV_2D", "FULLY_CONNECTED"), ("int64", "int32")),
        "TRANSPOSE_CONV": ("int64", "int16"),
    },
    ranks={
        **dict.fromkeys(("L2_NORMALIZATION", "STRIDED_SLICE"), range(5)),
        **dict.fromkeys(("BROADCAST_TO", "PAD", "PADV2", "SLICE", "TRANSPOSE"), range(6)),
        **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), range(3, 5)),
        "BATCH_MATMUL": range(2, 6),
        "CONCATENATION": range(7),
        "SOFTMAX": range(1, 65),
    },
    most_concatenated=10,
)
_LSTM_VARIANTS = {9: "peepholes", 16: "a projection", 20: "layer normalization"}

_FIXED_OUTPUTS = {
    ("SOFTMAX", "int8", "int8"): ScaleAndZero(1 / 256, -128),
    ("SOFTMAX", "int8", "int16"): ScaleAndZero(1 / 65536, -32768),
    ("SOFTMAX", "int16", "int16"): ScaleAndZero(1 / 32768, 0),
    ("LOGISTIC", "int8", "int8"): ScaleAndZero(1 / 256, -128),
    ("LOGISTIC", "int16", "int16"): ScaleAndZero(1 / 32768, 0),
    ("TANH", "int8", "int8"): ScaleAndZero(1 / 128, 0),
    ("TANH", "int16", "int16"): ScaleAndZero(1 / 32768, 0),
    ("LOG_SOFTMAX", "int8", "int8"): ScaleAndZero(1 / 16, 127),
    ("L2_NORMALIZATION", "int8", "int8"): ScaleAndZero(1 / 128, 0),
}
_NEED_ONE_GRID = {"REDUCE_MAX", "REDUCE_MIN", "CONCATENATION"}
_NEED_INT16_CENTRED = {
    *("ABS", "BATCH_MATMUL", "CONCATENATION", "LOGISTIC", "MUL", "RELU", "RSQRT", "SOFTMAX"),
    *("SQUARED_DIFFERENCE", "TANH"),
}


def _options(call: Call) -> Iterator[Fault]:
    return map(_LIMITS.unsupported, _unsupported_features(call))


def _unsupported_features(call: Call) -> Iterator[str]:
    name, table = call.name, call.operator.table
    if name == "L2_NORMALIZATION" and call.option(0, "b"):
        yield "a fused activation"
    elif name == "PRELU" and call.source.dtype == "float32" and len(call.source.shape) > 4:
        yield "more than 4 dimensions"
    elif name == "STRIDED_SLICE" and call.option(3):
        yield "a new axis"
    elif name == "RESIZE_BILINEAR" and call.option(2, "?") and call.option(3, "?"):
        yield "both align_corners and half_pixel_centers"
    elif name == "REVERSE_V2" and (axes := call.indices(1)) and call.source.shape:
        axes = sorted(axis % len(call.source.shape) for axis in axes)
        if axes[-1] - axes[0] >= len(axes):
            yield "axes that are not adjacent"
    elif name == "UNIDIRECTIONAL_SEQUENCE_LSTM":
        if 1 not in call.inputs:
            yield "no input gate"
        yield from (words for position, words in _LSTM_VARIANTS.items() if position in call.inputs)
    if table.field(5):
        yield "custom options"
    tensors = call.model.subgraphs[call.operator.subgraph].tensors
    if any(0 <= index < len(tensors) and elements(tensors[index]) for index in table.numbers(8)):
        yield "intermediate tensors that are not empty"


def _quantization(call: Call) -> Iterator[Fault]:
    name, source, output = call.name, call.source, call.output
    if source.dtype not in ("int8", "int16") or name in CHANGE_TYPE:
        return
    made, grids = call.grid(output), [call.grid(tensor) for tensor in data_inputs(call)]
    fixed = _FIXED_OUTPUTS.get((name, source.dtype, output.dtype))
    if fixed and not made.matches(fixed):
        cause = (
            f"TFLite Micro needs its output to have the scale 1/{1 / fixed.scale:.0f} "
            f"and the zero point {fixed.zero_point}"
        )
        yield Fault("quantization", cause, REQUANTIZE)
    is_centred = not any(grid.zero_point for grid in (made, *grids))
    if source.dtype == "int16" and name in _NEED_INT16_CENTRED and not is_centred:
        yield Fault("quantization", "it has int16 zero points other than 0", REQUANTIZE)
    if name in ("ADD", "SUB", "DIV") and not all(grid.scale for grid in (made, *grids)):
        yield Fault("quantization", f"it is {source.dtype} without scales", REQUANTIZE)
    if name in ("ADD_N", "CUMSUM", "ZEROS_LIKE") and not is_centred:
        yield Fault("miscomputes", "TFLite Micro gets its zero points wrong", REQUANTIZE)


def _unlike_grids(call: Call) -> Iterator[Fault]:
    if not has_unlike_grids(call):
        return
    name, filler = call.name, data_inputs(call)[-1]
    is_unlike_filler = name == "PADV2" and not call.grid(filler).matches(call.grid(call.output))
    is_refused = call.source.dtype == "int8" and (name in _NEED_ONE_GRID or is_unlike_filler)
    if is_refused or name.endswith("POOL_2D"):
        yield Fault("quantization", f"{UNLIKE_GRIDS}, which TFLite Micro refuses", REQUANTIZE)
    elif name in ("RELU6", "CONCATENATION"):
        yield Fault("miscomputes", f"{UNLIKE_GRIDS}, which TFLite Micro ignores", REQUANTIZE)


def _weight_zero_points(call: Call) -> Iterator[Fault]:
    weights = call.inputs.get(1)
    if weights and weights.dtype == "int8" and weights.quantization:
        is_per_channel = call.name == "FULLY_CONNECTED" and weights.quantization.scale.size > 4
        if (call.name in CONVOLUTIONS or is_per_channel) and call.has_zero_points(weights):
            cause = "its weights have zero points, which TFLite Micro ignores"
            # LiteRT refuses such a CONV_2D. In the others it ignores them too.
            severity: Severity = "error" if call.name == "CONV_2D" else "warning"
            yield Fault("miscomputes", cause, "Quantize the weights symmetrically", severity)


RULES: tuple[Rule, ...] = (
    _LIMITS.faults,
    _options,
    _quantization,
    _unlike_grids,
    _weight_zero_points,
)
