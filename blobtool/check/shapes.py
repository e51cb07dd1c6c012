"""Shapes that hold only in a runtime that works them out again.

Where a size is unknown at conversion, the converter stores 1. LiteRT then computes the real size,
but TFLite Micro allocates what is stored, and its kernels fail or write past the end. So the size
of an operator's output is derived here from its inputs, and compared with the stored one.
"""

import math
from collections.abc import Iterator
from itertools import zip_longest

from blobtool.check.calls import BROADCASTING, REDUCTIONS, Call, Fault, elements, has_unknown_size
from blobtool.check.findings import Finding
from blobtool.model import Model, Table

FIX_SHAPES = "Convert the model again with fixed shapes, including a batch size of 1"

_KEEP_SIZE_NAMES = """
    ABS CAST CEIL COS CUMSUM DEPTH_TO_SPACE DEQUANTIZE ELU EXP EXPAND_DIMS FLOOR HARD_SWISH
    L2_NORMALIZATION LEAKY_RELU LOG LOGICAL_NOT LOGISTIC LOG_SOFTMAX NEG QUANTIZE RELU RELU6 RESHAPE
    REVERSE_V2 ROUND RSQRT SIN SOFTMAX SPACE_TO_DEPTH SQRT SQUARE SQUEEZE TANH TRANSPOSE
"""
_KEEP_SIZE = frozenset(_KEEP_SIZE_NAMES.split())
_SIZE_INPUT = {
    "TRANSPOSE_CONV": 0,
    "MIRROR_PAD": 1,
    "SPLIT_V": 1,
    "SLICE": 2,
    "SPACE_TO_BATCH_ND": 2,
    "BATCH_TO_SPACE_ND": 2,
}
"""The input that decides the output's size, for kernels that let it be computed."""


def stored_shapes(call: Call) -> Iterator[Fault]:
    output, shape = call.output, list(call.output.shape)
    if call.name == "RESHAPE" and shape.count(-1) == 1:
        return  # The kernel fills that one in.
    expected = _expected_elements(call)
    if min(shape, default=0) < 0:
        yield Fault("dynamic-shape", f"its output has the shape {shape}", FIX_SHAPES)
    elif expected not in (None, elements(output)):
        cause = f"it makes {expected:,} elements, but its output is stored with the shape {shape}"
        yield Fault("dynamic-shape", cause, FIX_SHAPES)
    elif (
        call.name in _SIZE_INPUT
        and call.indices(_SIZE_INPUT[call.name]) is None
        and call.has_unknown_size(output)
        and not call.has_unknown_size(call.source)
    ):
        cause = f"its output's size is computed as the model runs, and is stored as {shape}"
        yield Fault("dynamic-shape", cause, FIX_SHAPES)


def check_input_shapes(model: Model) -> Iterator[Finding]:
    tables = Table.root(model.data).tables(2)[0].tables(0)
    for tensor in model.inputs:
        if min(tensor.shape, default=0) < 0 or has_unknown_size(tables[tensor.index]):
            message = (
                f"the input {tensor.name} has a dynamic shape, "
                f"which TFLite Micro takes for {list(tensor.shape)}"
            )
            yield Finding("warning", "dynamic-shape", message, FIX_SHAPES, tensor=tensor.name)


def _expected_elements(call: Call) -> int | None:
    """None for an operator whose output is not derived here."""
    name, shape, inputs = call.name, call.source.shape, call.inputs
    if name in _KEEP_SIZE:
        return elements(call.source)
    if name in BROADCASTING:
        axes = zip_longest(*(tensor.shape[::-1] for tensor in inputs.values()), fillvalue=1)
        return math.prod(max(sizes) if all(sizes) else 0 for sizes in axes)
    if name in ("CONCATENATION", "PACK"):
        return sum(map(elements, inputs.values()))
    if name == "FULLY_CONNECTED" and 1 in inputs and len(inputs[1].shape) == 2:
        units, depth = inputs[1].shape
        return elements(call.source) // depth * units if depth > 0 else None
    first = call.indices(1)
    if first is None or not shape:
        return None
    if name in REDUCTIONS or name in ("ARG_MAX", "ARG_MIN"):
        dropped = {axis % len(shape) for axis in first}
        return math.prod(size for axis, size in enumerate(shape) if axis not in dropped)
    if name in ("PAD", "PADV2", "MIRROR_PAD"):
        return math.prod(map(sum, zip(shape, first[::2], first[1::2], strict=False)))
    if name == "SLICE" and (sizes := call.indices(2)) is not None:
        spans = zip(shape, first, sizes, strict=False)
        return math.prod(whole - start if size < 0 else size for whole, start, size in spans)
    return None
