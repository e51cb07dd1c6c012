"""What TFLite Micro's kernels refuse or compute wrongly, although they take the data's type.

Each rule looks at one operator. They come from the kernels' source, and tests/check/kernel_cases.py
tries them on the real runtime.
"""

from collections.abc import Iterator

from blobtool.check.calls import (
    BROADCASTING,
    COMPARISONS,
    CONVOLUTIONS,
    REDUCTIONS,
    Call,
    Fault,
    Grid,
    Rule,
    elements,
)
from blobtool.check.findings import Severity
from blobtool.check.shapes import FIX_SHAPES, stored_shapes
from blobtool.model import Tensor

_REPLACE = "Change that layer, and convert the model again"
_REQUANTIZE = "Quantize the model again with TensorFlow's converter, or keep that layer in float32"

_INDEX_INPUTS = {
    **dict.fromkeys((*REDUCTIONS, "ARG_MAX", "ARG_MIN", "CUMSUM", "EXPAND_DIMS"), ((1, "axis"),)),
    **dict.fromkeys(("GATHER", "GATHER_ND"), ((1, "indices"),)),
    **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), ((1, "paddings"),)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), ((1, "size"),)),
    "BATCH_TO_SPACE_ND": ((1, "block shape"), (2, "crops")),
    "BROADCAST_TO": ((1, "shape"),),
    "DYNAMIC_UPDATE_SLICE": ((2, "indices"),),
    "EMBEDDING_LOOKUP": ((0, "indices"),),
    "REVERSE_V2": ((1, "axis"),),
    "SLICE": ((1, "begin"), (2, "size")),
    "SPACE_TO_BATCH_ND": ((1, "block shape"), (2, "paddings")),
    "STRIDED_SLICE": ((1, "begin"), (2, "end"), (3, "strides")),
    "TRANSPOSE": ((1, "permutation"),),
}
_TAKE_INT64_INDICES = {"BROADCAST_TO", "DYNAMIC_UPDATE_SLICE", "MIRROR_PAD", "SLICE"}
_CONSTANT_INPUTS = {
    **dict.fromkeys(("FILL", "SPLIT"), (0,)),
    **dict.fromkeys(("BROADCAST_TO", "EXPAND_DIMS", "PAD", "PADV2", "TRANSPOSE"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    "SPLIT_V": (2,),
    "STRIDED_SLICE": (1, 2, 3),
}
_OTHER_DATA_INPUT = {"DYNAMIC_UPDATE_SLICE": 1, "PADV2": 2, "SELECT_V2": 2}
_CHANGE_TYPE = {"CAST", "QUANTIZE", "DEQUANTIZE", "IF", "WHILE", "READ_VARIABLE", "BROADCAST_ARGS"}
_RANKS = {
    **dict.fromkeys(("L2_NORMALIZATION", "PRELU", "STRIDED_SLICE"), range(5)),
    **dict.fromkeys(("BROADCAST_TO", "PAD", "PADV2", "SLICE", "TRANSPOSE"), range(6)),
    **dict.fromkeys(("BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"), range(3, 5)),
    "BATCH_MATMUL": range(2, 6),
    "CONCATENATION": range(7),
    "SOFTMAX": range(1, 65),
}
_MOST_CONCATENATED = 10
_LSTM_VARIANTS = {9: "peepholes", 16: "a projection", 20: "layer normalization"}

_FIXED_OUTPUTS = {
    ("SOFTMAX", "int8", "int8"): Grid(1 / 256, -128),
    ("SOFTMAX", "int8", "int16"): Grid(1 / 65536, -32768),
    ("SOFTMAX", "int16", "int16"): Grid(1 / 32768, 0),
    ("LOGISTIC", "int8", "int8"): Grid(1 / 256, -128),
    ("LOGISTIC", "int16", "int16"): Grid(1 / 32768, 0),
    ("TANH", "int8", "int8"): Grid(1 / 128, 0),
    ("TANH", "int16", "int16"): Grid(1 / 32768, 0),
    ("LOG_SOFTMAX", "int8", "int8"): Grid(1 / 16, 127),
    ("L2_NORMALIZATION", "int8", "int8"): Grid(1 / 128, 0),
}
_NEED_ONE_GRID = {"REDUCE_MAX", "REDUCE_MIN", "CONCATENATION"}
_NEED_INT16_CENTRED = {
    *("ABS", "BATCH_MATMUL", "CONCATENATION", "LOGISTIC", "MUL", "RELU", "RSQRT", "SOFTMAX"),
    *("SQUARED_DIFFERENCE", "TANH"),
}
_COPYING_NAMES = """
    BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP EXPAND_DIMS
    FILL GATHER GATHER_ND MAXIMUM MINIMUM MIRROR_PAD PACK PAD PADV2 RESHAPE RESIZE_BILINEAR
    RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SELECT_V2 SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT
    SPLIT_V SQUEEZE STRIDED_SLICE TRANSPOSE UNPACK
"""
_COPYING = frozenset(_COPYING_NAMES.split())


def _data_inputs(call: Call) -> list[Tensor]:
    if call.name in BROADCASTING or call.name in ("ADD_N", "CONCATENATION", "PACK"):
        return list(call.inputs.values())
    other = call.inputs.get(_OTHER_DATA_INPUT.get(call.name, -1))
    return [call.source, other] if other else [call.source]


def _index_types(call: Call) -> Iterator[Fault]:
    taken = ("int32", "int64") if call.name in _TAKE_INT64_INDICES else ("int32",)
    for position, role in _INDEX_INPUTS.get(call.name, ()):
        if (tensor := call.inputs.get(position)) and tensor.dtype not in taken:
            cause = f"it has {tensor.dtype} {role}, which TFLite Micro does not take"
            yield Fault("type", cause, f"Convert the model again with int32 {role}")


def _data_types(call: Call) -> Iterator[Fault]:
    name, source, made = call.name, call.source.dtype, call.output.dtype
    if len(types := sorted({tensor.dtype for tensor in _data_inputs(call)})) > 1:
        yield Fault("type", f"its inputs mix {' and '.join(types)}", "Cast them to one type")
    wanted = source
    if name in ("ARG_MAX", "ARG_MIN", "SHAPE"):
        wanted = "int32"
    elif name in COMPARISONS:
        wanted = "bool"
    is_widening = (name, made) in (("SOFTMAX", "int16"), ("EMBEDDING_LOOKUP", "float32"))
    if made != wanted and name not in _CHANGE_TYPE and not (is_widening and source == "int8"):
        cause = f"its output is {made}, and TFLite Micro makes only {wanted}"
        yield Fault("type", cause, f"Convert the model again with {wanted} as that output's type")


def _bias_type(call: Call) -> Iterator[Fault]:
    if call.name not in (*CONVOLUTIONS, "FULLY_CONNECTED"):
        return
    wide = {"DEPTHWISE_CONV_2D": ["int64"], "TRANSPOSE_CONV": ["int64", "int16"]}
    by_input = {"int8": ["int32"], "int16": wide.get(call.name, ["int64", "int32"])}
    taken = by_input.get(call.source.dtype, [call.source.dtype])
    bias = call.inputs.get(3 if call.name == "TRANSPOSE_CONV" else 2)
    if bias and bias.dtype not in taken:
        cause = f"its bias is {bias.dtype}, and TFLite Micro reads it as {taken[0]}"
        yield Fault("type", cause, f"Convert the model again with {taken[0]} biases")


def _constants(call: Call) -> Iterator[Fault]:
    for position in _CONSTANT_INPUTS.get(call.name, ()):
        if (tensor := call.inputs.get(position)) and not tensor.data.size:
            cause = f"its input {position} is computed, and TFLite Micro needs a constant there"
            yield Fault("dynamic-shape", cause, FIX_SHAPES)


def _rank(call: Call) -> Iterator[Fault]:
    rank = len((call.output if call.name == "BROADCAST_TO" else call.source).shape)
    if (call.name, call.source.dtype) == ("PRELU", "int8"):
        return
    if (taken := _RANKS.get(call.name)) and rank not in taken:
        limit = f"at least {taken[0]}" if rank < taken[0] else f"at most {taken[-1]}"
        cause = f"it has {rank} dimensions, and TFLite Micro takes {limit}"
        yield Fault("option", cause, "Reshape the tensor around it, and convert the model again")


def _options(call: Call) -> Iterator[Fault]:
    for feature in _refused_features(call):
        yield Fault("option", f"it has {feature}, which TFLite Micro refuses", _REPLACE)


def _refused_features(call: Call) -> Iterator[str]:
    name, table = call.name, call.operator.table
    activation_slot = {"CONCATENATION": 1, "L2_NORMALIZATION": 0}.get(name)
    if activation_slot is not None and call.option(activation_slot, "b"):
        yield "a fused activation"
    if name == "CONCATENATION" and len(call.inputs) > _MOST_CONCATENATED:
        yield f"more than {_MOST_CONCATENATED} inputs"
    elif name == "RESIZE_BILINEAR" and call.option(2, "?") and call.option(3, "?"):
        yield "both align_corners and half_pixel_centers"
    elif name == "TRANSPOSE" and min(call.indices(1) or [0]) < 0:
        yield "a negative axis"
    elif name == "REVERSE_V2" and (axes := call.indices(1)) and call.source.shape:
        axes = sorted(axis % len(call.source.shape) for axis in axes)
        if axes[-1] - axes[0] >= len(axes):
            yield "axes that are not adjacent"
    elif name == "STRIDED_SLICE":
        masks = {"an ellipsis": call.option(2), "a new axis": call.option(3)}
        yield from (feature for feature, mask in masks.items() if mask)
        if call.option(5, "?") and any(call.indices(1) or ()):
            yield "ends that count from the beginnings"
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
    if source.dtype not in ("int8", "int16") or name in _CHANGE_TYPE:
        return
    made, grids = call.grid(output), [call.grid(tensor) for tensor in _data_inputs(call)]
    fixed = _FIXED_OUTPUTS.get((name, source.dtype, output.dtype))
    if fixed and not made.matches(fixed):
        cause = (
            f"TFLite Micro needs its output to have the scale 1/{1 / fixed.scale:.0f} "
            f"and the zero point {fixed.zero_point}"
        )
        yield Fault("quantization", cause, _REQUANTIZE)
    is_centred = not any(grid.zero_point for grid in (made, *grids))
    if source.dtype == "int16" and name in _NEED_INT16_CENTRED and not is_centred:
        yield Fault("quantization", "it has int16 zero points other than 0", _REQUANTIZE)
    if name in ("ADD", "SUB", "DIV") and not all(grid.scale for grid in (made, *grids)):
        yield Fault("quantization", f"it is {source.dtype} without scales", _REQUANTIZE)
    if name in ("ADD_N", "CUMSUM", "ZEROS_LIKE") and not is_centred:
        yield Fault("miscomputes", "TFLite Micro gets its zero points wrong", _REQUANTIZE)


def _unlike_grids(call: Call) -> Iterator[Fault]:
    name, made = call.name, call.grid(call.output)
    alike = [made.matches(call.grid(tensor)) for tensor in _data_inputs(call)]
    if all(alike) or call.source.dtype not in ("int8", "int16"):
        return
    cause = "its inputs and output differ in scale or zero point"
    is_refused = name in _NEED_ONE_GRID or (name == "PADV2" and not alike[-1])
    if name.endswith("POOL_2D") or (is_refused and call.source.dtype == "int8"):
        yield Fault("quantization", f"{cause}, which TFLite Micro refuses", _REQUANTIZE)
    elif name in ("RELU6", "CONCATENATION"):
        yield Fault("miscomputes", f"{cause}, which TFLite Micro ignores", _REQUANTIZE)
    elif name in _COPYING:  # LiteRT does the same, so this may be what the model was tested with.
        yield Fault("quantization", f"{cause}, and it only copies values", _REQUANTIZE, "warning")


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
    *(_index_types, _data_types, _bias_type, _constants, _rank, _options),
    *(stored_shapes, _quantization, _unlike_grids, _weight_zero_points),
)
