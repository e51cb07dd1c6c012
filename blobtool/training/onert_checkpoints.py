"""onert's checkpoints, whose entries are in the order of a hash map and name no tensor.

An entry that equals a tensor of the base is that tensor, untrained. Any other is known only by
its size, so two trained tensors of one size cannot be told apart. Closeness would be a guess.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.model import Tensor
from blobtool.training.frame import DamagedCheckpoint, Frame, OtherModel, TrainedState
from blobtool.training.weights import label, labels


class _Entry(NamedTuple):
    weights: bytes
    moments: tuple[bytes, ...]
    """None under SGD. Under Adam, a frozen tensor has two that are empty."""


def read_onert(base: Blob, frame: Frame) -> TrainedState:
    tensors, entries = defaultdict(list), defaultdict(list)
    for tensor in base.table:
        if tensor.place in base.operator_of:
            tensors[tensor.data.size].append(tensor)
    for weights, *moments in zip(
        *(section.entries(frame.data) for section in (frame.weights, *frame.moments)), strict=True
    ):
        if {len(moment) for moment in moments} not in (set(), {0}, {len(weights)}):
            raise DamagedCheckpoint("its moments and its weights differ in size")
        entries[len(weights)].append(_Entry(weights, tuple(moments)))
    if strange := entries.keys() - tensors.keys():
        if not base.model:
            raise BlobtoolError("an onert checkpoint is read against the graph. Use a whole base.")
        raise OtherModel(f"the base has no tensor of {max(strange):,} bytes")
    for size, group in tensors.items():
        if len(entries[size]) < sum(tensor.dtype == "float32" for tensor in group):
            raise OtherModel(f"they lack a tensor of {size:,} bytes, such as {label(group[0])}")
    found = {t: e for size, group in tensors.items() for t, e in _match(base, group, entries[size])}
    moments_of = {t: (e.moments[0], e.moments[1]) for t, e in found.items() if any(e.moments)}
    return TrainedState(
        "onert", {t: e.weights for t, e in found.items()}, dict(moments_of), frame.steps
    )


def _match(base: Blob, tensors: list[Tensor], entries: list[_Entry]) -> list[tuple[Tensor, _Entry]]:
    """The trained ones among tensors and entries that all have one size."""
    twins = defaultdict(list)
    for tensor in tensors:
        twins[bytes(tensor.data.of(base.data))].append(tensor)
    kept = Counter(entry.weights for entry in entries if entry.weights in twins)
    trained = [entry for entry in entries if entry.weights not in twins]
    if not trained:
        return []
    if any(entry.moments and not entry.moments[0] for entry in trained):
        raise OtherModel(f"a tensor of {len(trained[0].weights):,} bytes was frozen, and differs")
    lacking = (group for data, group in twins.items() if kept[data] < len(group))
    candidates = [tensor for group in lacking for tensor in group if tensor.dtype == "float32"]
    if len(candidates) > len(trained) and base.trainable:
        declared = [tensor for tensor in candidates if tensor.place in base.trainable]
        others = Counter(bytes(t.data.of(base.data)) for t in candidates if t not in declared)
        # Equal tensors are told apart by the base's own list, if the entries bear it out.
        if len(declared) == len(trained) and others <= kept:
            candidates = declared
    if len(candidates) < len(trained):
        raise OtherModel(f"more tensors of {len(trained[0].weights):,} bytes differ than can train")
    if len(candidates) > len(trained) or len(set(trained)) > 1:
        raise BlobtoolError(
            f"the checkpoint is ambiguous: onert does not say which entry is which tensor, and "
            f"{labels(candidates)} have {len(trained[0].weights):,} bytes each. Import the model "
            "that onert's train_export_circle writes instead."
        )
    return list(zip(candidates, trained, strict=True))
