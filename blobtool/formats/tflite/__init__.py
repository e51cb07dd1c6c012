"""TensorFlow Lite, and Samsung's circle, which shares its schema.

`blobtool.model` reads these flatbuffers in the detail that packing, `check` and training need.
This gives the same model in the terms that all formats share.
"""

from blobtool.formats.graph import Format, Graph, Node
from blobtool.model import Model, Operator, Table, Tensor, accelerator, constants, read_model
from blobtool.model.flatbuffer import Bytes

_CONVERTERS = ("DEQUANTIZE", "DENSIFY")
_SUBGRAPHS, _TENSORS, _EXTERNAL_BUFFER = 2, 0, 10


def graph_of(model: Model) -> Graph:
    return Graph(
        model.format,
        tuple(model.inputs),
        tuple(model.outputs),
        tuple(_node(model, operator) for operator in model.operators()),
        tuple(constants(model)),
        external=external_tensors(model),
        accelerator=accelerator(model),
    )


def external_tensors(model: Model) -> tuple[str, ...]:
    """The names of the constants that LiteRT loads from another file."""
    if model.format != "tflite":
        return ()
    names: list[str] = []
    for graph, table in zip(
        model.subgraphs, Table.root(model.data).tables(_SUBGRAPHS), strict=True
    ):
        computed = {*graph.inputs, *(index for op in graph.operators for index in op.outputs)}
        if empty := [t for t in graph.tensors if not t.data.size and t.index not in computed]:
            tables = table.tables(_TENSORS)
            names += (t.name for t in empty if tables[t.index].scalar(_EXTERNAL_BUFFER, "I"))
    return tuple(names)


def _node(model: Model, operator: Operator) -> Node:
    def tensors(indices: tuple[int, ...]) -> tuple[Tensor, ...]:
        return tuple(model.tensor(operator.subgraph, index) for index in indices if index >= 0)

    return Node(
        operator.subgraph,
        operator.index,
        operator.name,
        tensors(operator.inputs),
        tensors(operator.outputs),
        operator.version,
        operator.is_custom,
        only_converts=operator.name in _CONVERTERS,
    )


def _read(data: Bytes) -> Graph:
    return graph_of(read_model(bytes(data)))


TFLITE = Format("tflite", "a .tflite model", lambda data: data[4:8] == b"TFL3", _read)
CIRCLE = Format("circle", "a .circle model", lambda data: data[4:8] == b"CIR0", _read)
