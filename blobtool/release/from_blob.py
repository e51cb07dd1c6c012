"""The release that a blob calls for."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

from blobtool.model import arena_lower_bound
from blobtool.release.errors import ReleaseError
from blobtool.release.needs import HASH_DIGITS, Needs
from blobtool.release.release import Release

if TYPE_CHECKING:
    from blobtool.blob import Blob


def release_of(blob: "Blob", product: str, partition: str, sequence: int = 0) -> Release:
    """An unsigned release that installs the blob."""
    return Release(product, partition, sequence, blob.sha256, len(blob.data), needs_of(blob))


def needs_of(blob: "Blob") -> Needs:
    """What the blob needs of the firmware. A measured arena counts if it is above the bound."""
    needs = Needs(format=blob.format, interface=_interface(blob), arena=_arena(blob))
    if blob.options.weights_only:
        quantization = _short(blob.quantization_hash) if blob.quantized else None
        return replace(needs, graph=_graph(blob), quantization=quantization)
    if blob.graph is None or blob.options.raw:
        return needs
    bound = min(arena_lower_bound(blob.model), 2**32 - 1) if blob.model else 0
    return replace(
        needs,
        accelerator=blob.graph.accelerator,
        io=_short(blob.graph.io_hash),
        operators=blob.graph.required_operators,
        arena=max(needs.arena or 0, bound) or None,
    )


def _short(digest: str | None) -> str | None:
    return digest and digest[:HASH_DIGITS]


def _graph(blob: "Blob") -> str | None:
    """Kernels that expect one order of weights would misread another, so the order counts too."""
    if not blob.options.layouts:
        return _short(blob.graph_hash)
    words = [str(blob.graph_hash), *(f"{kind}={tag}" for kind, tag in blob.options.layouts)]
    return _short(hashlib.sha256(" ".join(words).encode()).hexdigest())


def _interface(blob: "Blob") -> str | None:
    value = blob.keys.get("interface")
    if value is None or type(value) in (str, int):
        return None if value in (None, "") else str(value)
    raise ReleaseError("the blob's key `interface` must be text or a whole number, such as kws-2.")


def _arena(blob: "Blob") -> int | None:
    value = blob.measured_arena
    if value is None or type(value) is int:
        return value
    raise ReleaseError("the blob's key `arena` must be a whole number of bytes, such as 24576.")
