"""Lists the layers inside an Ethos-U program, which the graph shows as a single operator.

They are numbered 0.0, 0.1 and so on. Fully connected layers appear as convolutions, because the NPU
runs them as such. Distances compare the stored integers, and a layer whose scales or biases changed
counts as changed.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from blobtool.blob import Blob
from blobtool.delta.ethos_u.commands import NpuLayer
from blobtool.delta.ethos_u.pairing import (
    RECORD_SIZE,
    LayerPair,
    NpuPart,
    is_unchanged,
    layer_parts,
)
from blobtool.delta.ethos_u.streams import old_values, read_stream
from blobtool.explain.distance import Distance, between_values, total
from blobtool.explain.layers import Layer, TensorChange
from blobtool.model import Span, Tensor


def with_npu_layers(
    layers: list[Layer], old: Blob | None, new: Blob, costs: Sequence[tuple[LayerPair, int]]
) -> list[Layer]:
    """Each program's layers follow its operator, and take the place of its block of constants."""
    opened = {pair.new.program.constants.place for pair, _ in costs}
    inside: dict[object, list[tuple[LayerPair, int]]] = {}
    for pair, cost in costs:
        inside.setdefault(pair.new.program.commands.place, []).append((pair, cost))
    result = []
    for layer in layers:
        if kept := [change for change in layer.tensors if change.tensor.place not in opened]:
            result.append(replace(layer, tensors=kept))
        own = [each for change in kept for each in inside.get(change.tensor.place, ())]
        for number, (pair, cost) in enumerate(own):
            label = f"{layer.label}.{number}"
            result.append(_layer(old.data if old else b"", new.data, pair, label, cost))
    return result


def _layer(base: bytes, result: bytes, pair: LayerPair, label: str, cost: int) -> Layer:
    parts = list(layer_parts(pair))
    changes = []
    for is_records in False, True:
        own = [part for part in parts if part.is_records == is_records]
        name = f"{label} {'biases and scales' if is_records else 'weights'}"
        tensor = _tensor(pair.new, name, is_records)
        before = _tensor(pair.old, name, is_records) if pair.old else None
        distance = total(_distance(base, result, part) for part in own if part.old)
        # Streams are padded with zeros, which are not weights.
        count = min(distance.count, max(math.prod(tensor.shape), distance.differing))
        status = _status(tensor, before, distance)
        changes.append(
            TensorChange(tensor, before, status, replace(distance, count=count), 0, False)
        )
    if changed := [n for n, change in enumerate(changes) if change.status != "same"]:
        changes[changed[0]] = replace(changes[changed[0]], cost=cost)
    operator = "NPU depthwise" if pair.new.kernel.is_depthwise else "NPU convolution"
    return Layer(label, operator, changes)


def _tensor(layer: NpuLayer, name: str, is_records: bool) -> Tensor:
    """Its span has the size of all its parts, which need not lie together."""
    spans = [s for each in layer.operations for s in (each.records if is_records else each.weights)]
    return replace(
        layer.program.constants,
        name=name,
        dtype="uint8" if is_records else "int8",
        shape=(layer.shape[0] * RECORD_SIZE,) if is_records else layer.shape,
        data=Span(spans[0].offset if spans else 0, sum(span.size for span in spans)),
        layout="compressed",
    )


def _status(tensor: Tensor, before: Tensor | None, distance: Distance) -> str:
    if not before:
        return "added"
    if distance.is_from_scratch:
        return "retrained"
    if before.shape != tensor.shape:
        return "reshaped"
    return "changed" if distance.differing or (tensor.data.size and not distance.count) else "same"


def _distance(base: bytes, result: bytes, part: NpuPart) -> Distance:
    """Of a stream's values. Where there is none, only the differing bytes can be counted."""
    if not (part.is_records or part.is_fast) and (stream := read_stream(result, part.new)):
        before = old_values(base, part, stream.values.size)[0]
        after = stream.values[: before.size]
        differing = int(np.count_nonzero(before != after))
        return between_values(before.astype(float), after.astype(float), differing, 0)
    if is_unchanged(base, result, part):
        return Distance(count=part.new.size)
    old, new = np.frombuffer(part.old[0].of(base), "u1"), np.frombuffer(part.new.of(result), "u1")
    differing = new.size - int(np.count_nonzero(old[: new.size] == new[: old.size]))
    return Distance(count=new.size, differing=max(differing, 1), change_energy=1)
