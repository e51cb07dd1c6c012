"""Groups a blob's tensors into layers, and says what happened to each.

A layer's status says what its weights are:

    same         the old bytes, with the old scales
    requantized  new scales, and weights that moved only by rounding
    changed      a fine-tune of the old weights
    converted    another type
    reshaped     another shape
    retrained    unrelated to the old weights
    added        no counterpart in the old model
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.delta.grids import tensor_grid
from blobtool.explain.distance import Distance, measure, total
from blobtool.model import Tensor

STATUSES = ("same", "requantized", "changed", "converted", "reshaped", "retrained", "added")
"""From the smallest kind of change to the largest."""


class _LayerKey(NamedTuple):
    subgraph: int
    number: int
    label: str
    operator: str


@dataclass(frozen=True)
class TensorChange:
    tensor: Tensor
    before: Tensor | None
    status: str
    distance: Distance
    cost: int
    is_frozen: bool

    @property
    def breaks_freeze(self) -> bool:
        return self.is_frozen and self.status not in ("same", "requantized")

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.tensor.name,
            "dtype": self.tensor.dtype,
            "shape": list(self.tensor.shape),
            "old_shape": list(self.before.shape) if self.before else None,
            "size": self.tensor.data.size,
            "frozen": self.is_frozen,
        } | _amounts(self.status, self.distance, self.cost)


@dataclass(frozen=True)
class Layer:
    """The constants that one operator is the first to read."""

    label: str
    operator: str
    tensors: Sequence[TensorChange]

    @property
    def main(self) -> TensorChange:
        """The weights, as opposed to a bias or a shape."""
        return max(self.tensors, key=lambda t: (len(t.tensor.shape) > 1, t.tensor.data.size))

    @property
    def status(self) -> str:
        if self.main.status != "same":
            return self.main.status
        others = max((t.status for t in self.tensors), key=STATUSES.index)
        return min(others, "changed", key=STATUSES.index)

    @property
    def distance(self) -> Distance:
        """Of the weights, or of the other tensors if only those moved."""
        if self.main.status == "same" and self.status == "changed":
            return total(t.distance for t in self.tensors if t.status != "same")
        return self.main.distance

    @property
    def size(self) -> int:
        return sum(t.tensor.data.size for t in self.tensors)

    @property
    def cost(self) -> int:
        return sum(t.cost for t in self.tensors)

    def to_json(self) -> dict[str, object]:
        about = {"layer": self.label, "operator": self.operator, "name": self.main.tensor.name}
        return {
            **about,
            "size": self.size,
            **_amounts(self.status, self.distance, self.cost),
            "tensors": [t.to_json() for t in self.tensors],
        }


def _amounts(status: str, distance: Distance, cost: int) -> dict[str, object]:
    known = distance.count > 0
    return {
        "status": status,
        "changed_share": distance.differing / distance.count if known else None,
        "relative_change": distance.relative if known else None,
        "patch_bytes": cost,
    }


def tensor_changes(
    old: Blob | None, new: Blob, matches: Mapping[int, int], costs: Mapping[int, int]
) -> list[TensorChange]:
    """In the order of `new.tensors`."""
    changes = []
    for index, tensor in enumerate(new.tensors):
        before = old.tensors[matches[index]] if old and index in matches else None
        status, distance, is_frozen = "added", Distance(), False
        if old and before:
            status, distance = _status_and_distance(old, before, new, tensor)
            is_frozen = _is_frozen(old, before, new, tensor)
        cost = costs.get(index, 0)
        changes.append(TensorChange(tensor, before, status, distance, cost, is_frozen))
    return changes


def _is_frozen(old: Blob, before: Tensor, new: Blob, tensor: Tensor) -> bool:
    """The old version's declaration counts. Without one, the new version's does."""
    if old.trainable is not None:
        return before.place not in old.trainable
    return new.trainable is not None and tensor.place not in new.trainable


def _status_and_distance(
    old: Blob, before: Tensor, new: Blob, tensor: Tensor
) -> tuple[str, Distance]:
    grid = tensor_grid(new.data, tensor)
    is_alike = (before.shape, before.dtype) == (tensor.shape, tensor.dtype)
    if is_alike and before.lookup_table.of(old.data) != tensor.lookup_table.of(new.data):
        return "changed", Distance()  # Its data is only indices, which cannot be measured.
    if is_alike and _stored(old, before) == _stored(new, tensor):
        return "same", Distance(count=grid.count)
    distance = measure(tensor_grid(old.data, before), grid)
    if distance.is_from_scratch:
        return "retrained", distance
    if not is_alike:
        return "reshaped" if before.shape != tensor.shape else "converted", distance
    is_rescaled = _stored(old, before)[1:] != _stored(new, tensor)[1:]
    # Weights that training moved by one step would pass for rounding. A bias's grid is far finer.
    is_rounding = not distance.moved and (grid.kind.bits >= 32 or not distance.differing)
    return "requantized" if is_rescaled and is_rounding else "changed", distance


def _stored(blob: Blob, tensor: Tensor) -> list[memoryview]:
    quantization = tensor.quantization
    grid = (quantization.scale, quantization.zero_point) if quantization else ()
    return [span.of(blob.data) for span in (tensor.data, *grid) if span.size]


def layers_of(blob: Blob, changes: Sequence[TensorChange]) -> list[Layer]:
    """In the order in which they run."""
    by_place = {change.tensor.place: change for change in changes}
    groups: dict[_LayerKey, list[TensorChange]] = {}
    for tensor, position in zip(blob.table, _positions(blob), strict=True):
        groups.setdefault(position, []).append(by_place[tensor.place])
    return [Layer(at.label, at.operator, groups[at]) for at in sorted(groups)]


def _positions(blob: Blob) -> Iterator[_LayerKey]:
    """A weights-only blob has no operator numbers, so there each matrix starts a layer."""
    users = blob.graph.users if blob.graph else {}
    count = -1
    modules: dict[str, int] = {}
    for tensor in blob.table:
        if user := users.get(tensor.place):
            label = f"{user.subgraph}:{user.index}" if user.subgraph else str(user.index)
            yield _LayerKey(user.subgraph, user.index, label, user.name)
        elif blob.graph and not blob.graph.operators:  # A .ptd has only names, such as fc.weight.
            module = tensor.name.rpartition(".")[0] or tensor.name
            number = modules.setdefault(module, len(modules))
            yield _LayerKey(0, number, f"#{number}", module)
        elif blob.graph:
            yield _LayerKey(sys.maxsize, 0, "-", "unused")
        else:
            count += len(tensor.shape) > 1 or count < 0
            yield _LayerKey(0, count, f"#{count}", blob.operator_of.get(tensor.place, "unused"))
