"""The whole of TFLite Micro's tensor arena on a 32-bit processor.

The arena has two ends. One holds the activations, as planner.py lays them out. The other holds what
stays from one inference to the next: a record for each tensor and operator, what each kernel works
out in advance, and a streaming model's state. The records' sizes here were measured with the
reference kernels on a Cortex-M4, and benchmarks/arena.py compares the sums.
"""

import math

from blobtool.model.flatbuffer import Table, round_up
from blobtool.model.parts import Model, Operator, Place
from blobtool.model.planner import ALIGNMENT, OFFLINE_PLAN, blocks_of, operands, planned_size

_INTERPRETER = 176
_SUBGRAPH = 8
_TENSOR = 12
_OPERATOR = 32
_PORT = 60
_CHANNEL = 8
_RESOURCE = 24
_INT16_SOFTMAX_TABLES = 2080
_PLANNING_PER_TENSOR, _PLANNING_PER_BLOCK = 24, 40
_USUAL_KERNEL = 48
_SIGNAL_KERNEL = 400
_KERNELS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"), 112),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "BATCH_MATMUL", "SVDF"), 96),
    **dict.fromkeys(("ADD", "SUB", "FULLY_CONNECTED", "SOFTMAX", "MEAN", "SUM", "PAD"), 80),
    **dict.fromkeys(("STRIDED_SLICE", "SQUARED_DIFFERENCE"), 128),
    **dict.fromkeys(("READ_VARIABLE", "ASSIGN_VARIABLE", "SPLIT", "SPLIT_V", "TRANSPOSE"), 8),
    "ELU": 272,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": 768,
}
"""The bytes of a kernel's options and its own data."""
_CHANNEL_AXIS = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": 3, "TRANSPOSE_CONV": 0}


def least_arena(model: Model, stock_build: bool = True) -> int:
    """The activations and the state. With the runtime's records, an arena needs more."""
    return planned_size(blocks_of(model, stock_build)) + _state_bytes(model)


def arena_estimate(model: Model) -> int:
    """What `arena_used_bytes()` would say, or more if the planning itself takes more."""
    blocks, tensors = blocks_of(model), sum(len(graph.tensors) for graph in model.subgraphs)
    planning = _PLANNING_PER_TENSOR * tensors + _PLANNING_PER_BLOCK * len(blocks)
    records = _INTERPRETER + _SUBGRAPH * len(model.subgraphs) + _TENSOR * tensors
    records += _PORT * len(model.inputs + model.outputs) + _RESOURCE * resource_variables(model)
    records += sum(_OPERATOR + _kernel_bytes(model, operator) for operator in model.operators())
    return round_up(max(planned_size(blocks), planning) + _state_bytes(model) + records, ALIGNMENT)


def safe_arena_size(model: Model) -> int:
    """The estimate, with room for optimized kernels' scratch and for other runtime versions."""
    convolutions = (operator for operator in model.operators() if operator.name in _CHANNEL_AXIS)
    filters = (operands(model, operator)[0].get(1) for operator in convolutions)
    # CMSIS-NN unrolls two patches of the input into 16-bit columns.
    columns = max((4 * math.prod(f.shape[1:]) for f in filters if f), default=0)
    return round_up(arena_estimate(model) * 9 // 8 + columns + 1024, 1024)


def resource_variables(model: Model) -> int:
    """How many the firmware must ask `MicroResourceVariables::Create` for."""
    handles = (operator.options for operator in model.operators() if operator.name == "VAR_HANDLE")
    return len({_variable_name(options) for options in handles})


def _variable_name(options: Table | None) -> tuple[str, ...]:
    return (options.string(0), options.string(1)) if options else ()


def _state_bytes(model: Model) -> int:
    """The bytes of the variable tensors and the resource variables."""
    names: dict[Place, tuple[str, ...]] = {}
    sizes = {}
    for operator in model.operators():
        if operator.name == "VAR_HANDLE":
            made = ((operator.subgraph, index) for index in operator.outputs)
            names |= dict.fromkeys(made, _variable_name(operator.options))
        elif operator.name == "ASSIGN_VARIABLE":
            inputs = operands(model, operator)[0]
            if 0 in inputs and 1 in inputs and inputs[0].place in names:
                sizes[names[inputs[0].place]] = inputs[1].dense_size
    # A model's own plan may put variable tensors among the activations, where they count already.
    has_plan = OFFLINE_PLAN in model.metadata
    variables = [t.dense_size for t in model.tensors() if t.is_variable and not has_plan]
    return sum(round_up(size, ALIGNMENT) for size in (*sizes.values(), *variables))


def _kernel_bytes(model: Model, operator: Operator) -> int:
    name, inputs, output = operator.name, *operands(model, operator)
    own, weights = _KERNELS.get(name, _USUAL_KERNEL), inputs.get(1)
    if name == "SOFTMAX" and output and output.dtype == "int16":
        return own + _INT16_SOFTMAX_TABLES
    if name.startswith("Signal"):
        return _SIGNAL_KERNEL
    if weights is None:
        return own
    if name in _CHANNEL_AXIS and len(weights.shape) == 4:
        return own + _CHANNEL * round_up(abs(weights.shape[_CHANNEL_AXIS[name]]), 4)
    if name == "FULLY_CONNECTED" and weights.quantization and weights.quantization.scale.size > 4:
        return own + _CHANNEL * round_up(weights.quantization.scale.size // 4, 4)
    if name == "BATCH_MATMUL" and 0 in inputs:
        # It keeps a transposed copy of each side that is not stored the way it multiplies.
        flags = operator.options
        left, right = (bool(flags and flags.scalar(slot, "?")) for slot in (0, 1))
        return own + left * inputs[0].dense_size + (not right) * weights.dense_size
    return own
