"""onert-micro's weight-only format, and the graph that goes with it."""

from collections.abc import Collection
from typing import NamedTuple

from blobtool.blob import weightless_graph
from blobtool.blob.wof import MAX_TENSORS, table_size, write_wof_table
from blobtool.export.errors import ExportError
from blobtool.model import (
    Model,
    Tensor,
    constants,
    graph_hash,
    quantization_hash,
    structural,
    trainable,
)
from blobtool.values import parse_operators


class WofAndGraph(NamedTuple):
    wof: bytes
    graph: bytes
    tensors: list[Tensor]
    """Those in the .wof."""


def divide(model: Model, operators: str = "all", align: int = 16) -> WofAndGraph:
    """Move weights out of a plain model. `operators` is like `1-5,7`, or is `trainable`."""
    _require_addressable(model)
    tensors = _weights_of(model, operators)
    if not tensors:
        owner = "the model has" if operators == "all" else "the chosen operators have"
        raise ExportError(f"{owner} no weights. `blobtool inspect` lists those that have.")
    positions = [0] * len(model.subgraphs[0].tensors)
    parts: list[bytes | memoryview] = []
    end = table_size(len(positions))
    # Tensors that share a buffer are stored apart, since training changes a .wof in place.
    for tensor in tensors:
        padding = -end % max(align, 16)
        parts += [bytes(padding), tensor.data.of(model.data)]
        positions[tensor.index] = end + padding
        end += padding + tensor.data.size
        if end >= 2**31:
            raise ExportError("the .wof would be over 2 GiB. Choose fewer operators with --ops.")
    wof = b"".join([write_wof_table(positions), *parts])
    return WofAndGraph(wof, weightless_graph(model.data, tensors), tensors)


def require_fit(model: Model, written: Collection[Tensor], old: Model) -> None:
    """Refuse unless `old`'s graph, with these tensors from a .wof, computes what `model` does."""
    advice = "Ship the whole blob, or build the firmware with the new graph."
    if graph_hash(old) != graph_hash(model):
        raise ExportError(f"the graph changed, and a .wof holds only weights. {advice}")
    if len({quantization_hash(m.tensors(), m.data) for m in (old, model)}) > 1:
        raise ExportError(f"the scales changed, and a .wof cannot carry them. {advice}")
    places = {tensor.place for tensor in written}
    for tensor in (t for t in constants(model) if t.place not in places):
        if tensor.data.of(model.data) != old.tensor(*tensor.place).data.of(old.data):
            raise ExportError(f"{tensor.name} changed too, and is left out. Add it to --ops.")


def _require_addressable(model: Model) -> None:
    if len(model.subgraphs) > 1:
        raise ExportError(
            f"the model has {len(model.subgraphs)} subgraphs, and onert-micro would apply one .wof "
            "table to them all. Give it the whole blob instead."
        )
    if len(model.subgraphs[0].tensors) > MAX_TENSORS:
        raise ExportError(f"onert-micro counts at most {MAX_TENSORS:,} tensors. Split the model.")


def _weights_of(model: Model, operators: str) -> list[Tensor]:
    graph = model.subgraphs[0]
    if operators.strip().lower() == "trainable":
        places = trainable(model)
        if places is None:
            raise ExportError(
                "the model does not say what is trainable. Use `blobtool train-config`, "
                "or list the operators."
            )
    else:
        chosen = parse_operators(operators, len(graph.operators))
        places = frozenset((0, index) for n in chosen for index in graph.operators[n].inputs)
    weights = places - structural(model)
    return [tensor for tensor in constants(model) if tensor.place in weights]
