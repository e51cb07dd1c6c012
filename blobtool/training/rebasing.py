"""Carries the layers that a device trained over to a newer base."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.model import Tensor, first_users
from blobtool.model.flatbuffer import Bytes
from blobtool.model.parts import Place
from blobtool.training.weights import (
    differing,
    label,
    labels,
    numbers,
    require_tensors,
    stored_as,
    weights_in,
    with_weights,
)


class Rebased(NamedTuple):
    blob: Blob
    tensors: list[Tensor]
    """Those of the new base that were carried over."""
    warnings: list[str]


def rebase(old: Blob, child: Blob, new: Blob, *, add: bool = False) -> Rebased:
    """`new` with the tensors that `child` trained on `old`, or with what it added to them."""
    require_tensors(new)
    trained = differing(old, weights_in(old, child))
    if not trained:
        raise BlobtoolError("the trained version equals its base. Give OLD, TRAINED and NEW.")
    pairs = _counterparts(old, new)
    values: dict[Tensor, Bytes] = {}
    for tensor, data in trained.items():
        target = _target(old, tensor, new, pairs.get(tensor))
        if add:
            moved = numbers(tensor, data).astype(np.float64)
            moved -= numbers(tensor, tensor.data.of(old.data))
            data = stored_as(target, numbers(target, target.data.of(new.data)) + moved)
        values[target] = data
    updated = differing(old, {t: other.data.of(new.data) for t, other in pairs.items()})
    warnings = []
    if not add and (lost := [pairs[tensor] for tensor in trained if tensor in updated]):
        warnings.append(f"the new base's own change to {labels(lost)} is lost. --add keeps both.")
    if len(pairs) < max(len(old.table), len(new.table)) or updated.keys() - trained.keys():
        warnings.append(
            "the other layers differ from those that these were trained with. "
            "Measure the accuracy before you ship this."
        )
    return Rebased(with_weights(new, values), list(values), warnings)


def _target(old: Blob, tensor: Tensor, new: Blob, target: Tensor | None) -> Tensor:
    advice = "Train again on the new base."
    if target is None:
        raise BlobtoolError(f"the new base has no counterpart of {label(tensor)}. {advice}")
    forms = [(t.dtype, list(t.shape), t.layout, t.data.size) for t in (tensor, target)]
    if forms[0] != forms[1]:
        was, now = (f"{dtype} {shape} {layout}".strip() for dtype, shape, layout, _ in forms)
        raise BlobtoolError(f"{label(tensor)} is {was}, but {now} in the new base. {advice}")
    if _grid(old, tensor) != _grid(new, target):
        raise BlobtoolError(f"{label(tensor)} has other scales in the new base. {advice}")
    return target


def _grid(blob: Blob, tensor: Tensor) -> object:
    grid = tensor.quantization
    return (grid.scales(blob.data), grid.zero_points(blob.data)) if grid and grid.scale.size else ()


def _counterparts(old: Blob, new: Blob) -> dict[Tensor, Tensor]:
    """Converters rename and renumber tensors, so another graph is matched by its layers."""
    if old.graph_hash == new.graph_hash:
        theirs = {tensor.place: tensor for tensor in new.table}
        return {tensor: theirs[tensor.place] for tensor in old.table if tensor.place in theirs}
    ours, by_role = _roles(old), _roles(new)
    return {tensor: by_role[role] for role, tensor in ours.items() if role in by_role}


def _roles(blob: Blob) -> dict[tuple[str, int, int], Tensor]:
    """A constant's operator, how many of that kind with constants follow, and which input it is."""
    if not blob.model:
        raise BlobtoolError("the graphs differ, and weights alone do not say how. Give models.")
    users = first_users(blob.model)
    layers: dict[str, dict[Place, int]] = defaultdict(dict)
    roles = {}
    for tensor in reversed(blob.table):
        if operator := users.get(tensor.place):
            seen = layers[operator.name]
            later = seen.setdefault((operator.subgraph, operator.index), len(seen))
            roles[operator.name, later, operator.inputs.index(tensor.index)] = tensor
    return roles
