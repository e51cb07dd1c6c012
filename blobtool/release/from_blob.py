"""The release that a blob calls for."""

from typing import TYPE_CHECKING

from blobtool.release.errors import ReleaseError
from blobtool.release.needs import Needs
from blobtool.release.release import Release

if TYPE_CHECKING:
    from blobtool.blob import Blob


def release_of(blob: "Blob", product: str, partition: str, sequence: int = 0) -> Release:
    """An unsigned release that installs the blob."""
    return Release(product, partition, sequence, blob.sha256, len(blob.data), needs_of(blob))


def needs_of(blob: "Blob") -> Needs:
    """What the blob needs of the firmware. Its keys `interface` and `arena` have their say."""
    operators: set[str] = set()
    if blob.model is not None:
        for subgraph in blob.model.subgraphs:
            operators |= {operator.name for operator in subgraph.operators}
    return Needs(
        format=blob.model.format if blob.model else None,
        interface=_interface(blob),
        operators=tuple(sorted(operators)),
        arena=_arena(blob),
    )


def _interface(blob: "Blob") -> str | None:
    value = blob.keys.get("interface")
    if value is None or type(value) in (str, int):
        return None if value is None else str(value)
    raise ReleaseError("the blob's key `interface` must be text or a whole number, such as kws-2.")


def _arena(blob: "Blob") -> int | None:
    value = blob.keys.get("arena")
    if value is None or type(value) is int:
        return value
    raise ReleaseError("the blob's key `arena` must be a whole number of bytes, such as 24576.")
