"""Keeps the old scale and zero point of the activations that they still serve."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from blobtool.blob import Blob
from blobtool.fit.operators import KERNELS
from blobtool.fit.values import is_quantized
from blobtool.model import Model, Operator, Span, Tensor
from blobtool.model.parts import Place

Grid = tuple[float, int]

_LOST, _GAINED = 0.05, 0.25
"""The shares of the new range that the old one may lack at either end, and have in excess."""


class KeptGrids:
    """A new scale costs its own bytes, and those of the next layer's bias scales."""

    def __init__(self, old: Blob | None, new: Blob, layers: Sequence[Operator]) -> None:
        """`layers` are those whose bias can follow a change of their input's scale."""
        self._ratios: dict[Place, float] = {}
        self.edits: dict[Span, bytes] = {}
        if old:
            pairs = list(_keepable_pairs(old, new, {op.index for op in layers if not op.subgraph}))
            self._ratios = {a.place: _grid(old, b)[0] / _grid(new, a)[0] for b, a in pairs}
            self.edits = dict(edit for pair in pairs for edit in _quantization_edits(old, *pair))

    def input_ratio(self, layer: Operator | None) -> float:
        """The scale of a layer's input in the result ÷ that in the new version."""
        return self._ratios.get((layer.subgraph, layer.inputs[0]), 1) if layer else 1


def _keepable_pairs(old: Blob, new: Blob, layers: set[int]) -> Iterator[tuple[Tensor, Tensor]]:
    """Tensors that share a grid are kept together, since operators such as pooling require it."""
    if not old.model or not new.model or old.graph_hash != new.graph_hash:
        return
    groups: dict[Grid, list[tuple[Tensor, Tensor]]] = defaultdict(list)
    for before, after in zip(_activations(old.model), _activations(new.model), strict=False):
        groups[_grid(new, after)].append((before, after))
    fixed = _untouchable_tensors(new.model, layers)
    for grid, pairs in groups.items():
        grids = {_grid(old, before) for before, _ in pairs}
        is_free = all(a.index not in fixed and _is_alike(b, a) for b, a in pairs)
        if is_free and len(grids) == 1 and _covers_range(grids.pop(), grid, pairs[0][1].dtype):
            yield from pairs


def _quantization_edits(old: Blob, before: Tensor, after: Tensor) -> Iterator[tuple[Span, bytes]]:
    for name in "scale", "zero_point", "min", "max":
        source, target = getattr(before.quantization, name), getattr(after.quantization, name)
        if source.size == target.size > 0:
            yield target, bytes(source.of(old.data))


def _activations(model: Model) -> list[Tensor]:
    """In the order of the operators, which a re-export keeps."""
    graph = model.subgraphs[0]
    indices = [*graph.inputs, *(index for op in graph.operators for index in op.outputs)]
    return [graph.tensors[i] for i in indices if i >= 0 and is_quantized(graph.tensors[i])]


def _is_alike(before: Tensor, after: Tensor) -> bool:
    vectors = [t.quantization for t in (before, after) if t.quantization]
    is_single = all((q.scale.size, q.zero_point.size) == (4, 8) for q in vectors)
    return is_single and (before.dtype, before.shape) == (after.dtype, after.shape)


def _untouchable_tensors(model: Model, layers: set[int]) -> set[int]:
    """The application knows the ports' grids, and other operators may have rules of their own."""
    graph = model.subgraphs[0]
    fixed = {*graph.inputs, *graph.outputs}
    for operator in graph.operators:
        read = [graph.tensors[index] for index in operator.inputs if index >= 0]
        has_constants = any(tensor.data.size and is_quantized(tensor) for tensor in read)
        if operator.name not in KERNELS or (has_constants and operator.index not in layers):
            fixed |= {*operator.inputs, *operator.outputs}
    return fixed


def _grid(blob: Blob, tensor: Tensor) -> Grid:
    assert tensor.quantization
    return tensor.quantization.scales(blob.data)[0], tensor.quantization.zero_points(blob.data)[0]


def _covers_range(old: Grid, new: Grid, dtype: str) -> bool:
    ends = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767)}.get(dtype)
    if not ends or not (old[0] > 0 and new[0] > 0):
        return False
    old_low, old_high, low, high = (
        (end - zero) * step for step, zero in (old, new) for end in ends
    )
    lost = max(old_low - low, high - old_high)
    return lost <= _LOST * (high - low) and old[0] <= (1 + _GAINED) * new[0]
