"""What differs between two versions."""

from blobtool.blob import Blob, key_changes
from blobtool.cli.output import printable

_NAMED = 5


def warnings_about(parent: Blob, child: Blob) -> list[str]:
    """What a publisher should know before shipping the child to devices that run the parent."""
    warnings = []
    if frozen := _changed_frozen(parent, child):
        warnings.append(f"tensors that were declared frozen have changed: {_some(frozen)}")
    if removed := [key.name for key in key_changes(parent, child) if key.change == "removed"]:
        warnings.append(f"it lacks keys or files that its parent has: {_some(removed)}")
    return warnings


def _changed_frozen(parent: Blob, child: Blob) -> list[str]:
    """In another graph, a place no longer names the same tensor."""
    if parent.trainable is None or parent.graph_hash != child.graph_hash:
        return []
    after = {tensor.place: tensor.data.of(child.data) for tensor in child.table}
    return [
        tensor.name or f"tensor {tensor.index}"
        for tensor in parent.table
        if tensor.place not in parent.trainable
        and tensor.data.of(parent.data) != after.get(tensor.place)
    ]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(printable(name[:100]) for name in names[:_NAMED]) + more
