"""What onert-micro's kernels refuse or compute wrongly, although they take the data's type.

Several of its int8 kernels ignore or misapply scales and zero points, and answer without an error.
The rules come from running tests/check/kernel_cases.py on a build of its `mcu` kernels.
"""

from collections.abc import Iterator

from blobtool.check.calls import BROADCASTING, REDUCTIONS, Call, Fault, Rule
from blobtool.check.limits import (
    REQUANTIZE,
    UNLIKE_GRIDS,
    KernelLimits,
    data_inputs,
    has_unlike_grids,
)

_LIMITS = KernelLimits(
    "onert-micro",
    index_types=dict.fromkeys(("EXPAND_DIMS", "FILL"), ("int64",))
    | dict.fromkeys(("MEAN", "SUM", "REDUCE_PROD"), ("int16", "int64")),
    constant_inputs={"SPLIT": (0,), "EXPAND_DIMS": (1,), "RESHAPE": (1,), "SPLIT_V": (2,)},
    widening=(),
    int16_biases={"FULLY_CONNECTED": ("int32",)},
    ranks=dict.fromkeys(("PAD", "SLICE", "STRIDED_SLICE", "TRANSPOSE"), range(6))
    | dict.fromkeys(REDUCTIONS, range(7)),
    most_concatenated=6,
)
_IN_FLOAT = "Keep that layer in float32, or leave it to the application"


def _broadcasting(call: Call) -> Iterator[Fault]:
    shapes = {tensor.shape for tensor in call.inputs.values()}
    if call.name not in BROADCASTING or len(shapes) == 1:
        return
    most = 6 if call.source.dtype == "int8" and call.name in ("ADD", "SUB", "MUL") else 4
    if call.name.startswith("LOGICAL"):
        yield _LIMITS.unsupported("inputs of different shapes")
    elif max(map(len, shapes)) > most:
        yield _LIMITS.unsupported(f"inputs of different shapes with over {most} dimensions")


def _int8(call: Call) -> Iterator[Fault]:
    name = call.name
    if call.source.dtype != "int8":
        return
    is_shifted = any(call.grid(tensor).zero_point for tensor in data_inputs(call))
    is_rescaled = has_unlike_grids(call)
    if name == "LOGISTIC" and is_rescaled:
        yield _miscomputes("it takes the input's scale for the output's")
    elif name == "RELU6" or (name in ("RELU", "LEAKY_RELU") and (is_shifted or is_rescaled)):
        yield _miscomputes(
            "it ignores the scales and zero points", "Fuse it into the layer before it"
        )
    elif name == "MUL" and is_shifted:
        yield _miscomputes("it adds the zero points that it should subtract")
    elif name == "ZEROS_LIKE" and call.grid(call.output).zero_point:
        yield _miscomputes("it ignores the zero point")
    elif name.endswith("POOL_2D") and is_rescaled:
        yield _miscomputes("it ignores the output's scale and zero point")
    elif name in ("CONCATENATION", "GATHER") and is_rescaled:
        yield Fault("quantization", f"{UNLIKE_GRIDS}, which onert-micro refuses", REQUANTIZE)


def _miscomputes(cause: str, advice: str = _IN_FLOAT) -> Fault:
    return Fault("miscomputes", f"onert-micro computes it wrongly in int8: {cause}", advice)


def _convolution(call: Call) -> Iterator[Fault]:
    axis, weights = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3}.get(call.name), call.inputs.get(1)
    if axis is None or not weights or weights.dtype != "int8" or not weights.quantization:
        return
    if weights.shape[axis : axis + 1] != (weights.quantization.scale.size // 4,):
        cause = "its weights are quantized per-tensor; onert-micro takes per-channel"
        yield Fault("per-channel", cause, "Convert the model again with per-channel weights")
    elif call.has_zero_points(weights):
        cause = "its weights have zero points, which onert-micro ignores"
        yield Fault("miscomputes", cause, "Quantize the weights symmetrically", "warning")


RULES: tuple[Rule, ...] = (_LIMITS.faults, _broadcasting, _int8, _convolution)
