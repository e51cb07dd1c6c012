"""The release that a blob calls for."""

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

from blobtool.model import accelerator, arena_lower_bound, io_hash
from blobtool.release.errors import ReleaseError
from blobtool.release.needs import HASH_DIGITS, Needs
from blobtool.release.release import Release

if TYPE_CHECKING:
    from blobtool.blob import Blob


def release_of(blob: "Blob", product: str, partition: str, sequence: int = 0) -> Release:
    """An unsigned release that installs the blob."""
    return Release(product, partition, sequence, blob.sha256, len(blob.data), needs_of(blob))


def needs_of(blob: "Blob") -> Needs:
    """What the blob needs of the firmware. Its keys `interface` and `arena` have their say."""
    needs = Needs(format=blob.format, interface=_interface(blob), arena=_arena(blob))
    if blob.options.weights_only:
        quantization = _short(blob.quantization_hash) if blob.quantized else None
        return replace(needs, graph=_graph(blob), quantization=quantization)
    if blob.model is None:
        return needs
    return replace(
        needs,
        accelerator=accelerator(blob.model),
        io=_short(io_hash(blob.model)),
        operators=tuple(sorted({operator.name for operator in blob.model.operators()})),
        arena=needs.arena or min(arena_lower_bound(blob.model), 2**32 - 1) or None,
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
    value = blob.keys.get("arena")
    if value is None or type(value) is int:
        return value
    raise ReleaseError("the blob's key `arena` must be a whole number of bytes, such as 24576.")
