"""What differs between two versions."""

from functools import lru_cache

from blobtool.api.registry import VersionComparison
from blobtool.blob import Blob, key_changes
from blobtool.check.interface import check_interface
from blobtool.explain import compare
from blobtool.text import printable
from service.core.context import Context
from service.core.errors import Conflict
from service.core.reach import Actor
from service.registry.lookup import find_version, load_blob

_OF_ONE_BUILD = "arena", "accelerator"
_PORT_CHANGES = "input", "output", "classes"
_NAMED = 5
_REMEMBERED = 32


class Comparer:
    """A comparison makes a whole patch, so the last few are remembered."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._remembered = lru_cache(_REMEMBERED)(self._compare_hashes)

    def compare(self, actor: Actor, model: str, old: str, new: str) -> VersionComparison:
        with self._context.reading(actor) as tx:
            old, new = (find_version(tx, model, ref).sha256 for ref in (old, new))
        return self._remembered(old, new)

    def _compare_hashes(self, old: str, new: str) -> VersionComparison:
        with self._context.heavy:
            before, after = load_blob(self._context, old), load_blob(self._context, new)
            found = compare(before, after)
        warnings = _warnings(before, after, found.frozen_changed)
        return VersionComparison(old=old, new=new, warnings=warnings, comparison=found.to_json())


def warnings_about(parent: Blob, child: Blob) -> list[str]:
    """What a publisher should know before shipping the child to devices that run the parent."""
    frozen = compare(parent, child).frozen_changed if _may_break_freeze(parent, child) else []
    return _warnings(parent, child, frozen)


def warnings_about_ports(parent: Blob, child: Blob) -> list[str]:
    """An application that was written for the parent may not be able to use the child."""
    if not (parent.graph and child.graph):
        return []
    findings = check_interface(parent, child, parent.graph, child.graph)
    changes = [finding.message for finding in findings if finding.code in _PORT_CHANGES]
    return [f"its inputs or outputs differ from its parent's: {_some(changes)}"] if changes else []


def require_same_shapes(sibling: Blob, build: Blob) -> None:
    """Types may differ, as between float and int8, and so may axes of size 1."""
    theirs, ours = _shapes(sibling), _shapes(build)
    if theirs and ours and theirs != ours:
        now, was = (f"inputs {_some(i)} and outputs {_some(o)}" for i, o in (ours, theirs))
        raise Conflict(
            f"this build has {now}, but the version's other build has {was}. Is it the right "
            "file? Push another model under its own name or label."
        )


def _shapes(blob: Blob) -> list[list[str]]:
    return [
        sorted(str([size for size in port.shape if size > 1] or [1]) for port in ports)
        for ports in ((blob.graph.inputs, blob.graph.outputs) if blob.graph else ())
    ]


def warnings_about_sibling(sibling: Blob, build: Blob) -> list[str]:
    """One version's builds serve one application, so their class names and thresholds agree."""
    names = [key.name for key in key_changes(sibling, build) if key.name not in _OF_ONE_BUILD]
    words = "its keys or files differ from those of the version's other build"
    return [f"{words}: {_some(names)}"] if names else []


def _may_break_freeze(parent: Blob, child: Blob) -> bool:
    """A comparison makes a whole patch, which most uploads need not wait for."""
    if parent.trainable is None:
        return False
    after = {tensor.place: tensor.data.of(child.data) for tensor in child.table}
    frozen = (tensor for tensor in parent.table if tensor.place not in parent.trainable)
    return any(tensor.data.of(parent.data) != after.get(tensor.place) for tensor in frozen)


def _warnings(parent: Blob, child: Blob, frozen: list[str]) -> list[str]:
    removed = [key.name for key in key_changes(parent, child) if key.change == "removed"]
    removed += ["the self-test"] * bool(parent.probe and not child.probe)
    findings = {
        "tensors that were declared frozen have changed": frozen,
        "it lacks keys or files that its parent has": removed,
    }
    return [f"{words}: {_some(names)}" for words, names in findings.items() if names]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(printable(name[:100]) for name in names[:_NAMED]) + more
