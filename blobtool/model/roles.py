"""What each constant is for: who uses it first, whether it is structure, whether it trains."""

from blobtool.errors import BlobtoolError
from blobtool.model.flatbuffer import DamagedModel, Table
from blobtool.model.parts import Model, Operator, Place, Tensor

TRAINING_METADATA = "CIRCLE_TRAINING"

# Operators whose plain integer inputs are values to compute with, and not shapes, axes or padding.
_ARITHMETIC = frozenset(
    {"ADD", "SUB", "MUL", "DIV", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"}
)
_VALUE_INPUTS = {("GATHER", 0), ("GATHER_ND", 0), ("EMBEDDING_LOOKUP", 1), ("TRANSPOSE_CONV", 3)}


def first_users(model: Model) -> dict[Place, Operator]:
    """The first operator that reads each tensor, in order of first use."""
    users: dict[Place, Operator] = {}
    for operator in model.operators():
        for index in operator.inputs:
            if index >= 0:
                users.setdefault((operator.subgraph, index), operator)
    return users


def constants(model: Model) -> list[Tensor]:
    """The tensors that have data, in order of first use. Those that nothing uses come last."""
    order = {place: rank for rank, place in enumerate(first_users(model))}
    found = (tensor for tensor in model.tensors() if tensor.data.size)
    return sorted(found, key=lambda tensor: order.get(tensor.place, len(order)))


def structural(model: Model) -> frozenset[Place]:
    """The constants that give shapes, axes or padding. They belong to the graph."""
    return frozenset(
        (operator.subgraph, index)
        for operator in model.operators()
        if operator.name not in _ARITHMETIC
        for position, index in enumerate(operator.inputs)
        if index >= 0
        and (operator.name, position) not in _VALUE_INPUTS
        and _is_plain_integer(model.tensor(operator.subgraph, index))
    )


def _is_plain_integer(tensor: Tensor) -> bool:
    is_quantized = tensor.quantization is not None and tensor.quantization.scale.size > 0
    return tensor.data.size > 0 and tensor.dtype in ("int32", "int64") and not is_quantized


def lacking_data(model: Model) -> list[Tensor]:
    """The main graph's tensors that are read, but neither stored, fed in nor computed."""
    graph = model.subgraphs[0]
    known = {-1, *graph.inputs, *(index for op in graph.operators for index in op.outputs)}
    # A custom operator may take scratch tensors, which nothing makes.
    needed = {index for op in graph.operators if not op.is_custom for index in op.inputs}
    tensors = (graph.tensors[index] for index in sorted(needed - known))
    return [t for t in tensors if t.dense_size and not t.data.size and not t.is_variable]


def trainable(model: Model) -> frozenset[Place] | None:
    """The weights of the operators that a circle+ lists as trainable. None if it has no list."""
    settings = model.metadata_bytes(TRAINING_METADATA)
    if settings is None:
        return None
    operators = model.subgraphs[0].operators
    try:
        table = Table.root(settings)
        chosen = set(table.numbers(10))
    except BlobtoolError as error:
        raise DamagedModel(f"its {TRAINING_METADATA} metadata cannot be read") from error
    if not table.field(10):
        return None
    inputs = {index for op in operators if op.index in chosen for index in op.inputs if index >= 0}
    weights = {(0, index) for index in inputs if model.tensor(0, index).data.size}
    return frozenset(weights - structural(model))
