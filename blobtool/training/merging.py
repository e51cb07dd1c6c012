"""One version from several that were trained from the same base."""

from collections.abc import Sequence

import numpy as np

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.model import Tensor
from blobtool.model.flatbuffer import Bytes
from blobtool.runtimes.ports import Array
from blobtool.training.weights import (
    differing,
    numbers,
    require_finite,
    stored_as,
    weights_in,
    with_weights,
)

_MEDIAN_BLOCK = 1 << 22
"""The most numbers that are sorted at once."""


def merge(
    base: Blob,
    children: Sequence[Blob],
    samples: Sequence[int] | None = None,
    method: str = "mean",
) -> Blob:
    """Each weight's mean over the children, weighted by their samples, or its median.

    The children's order does not matter. What none of them trained stays as it is.
    """
    counts = _counts(len(children), samples, method)
    ordered = sorted(zip(children, counts, strict=True), key=lambda c: (c[0].sha256, c[1]))
    theirs = [weights_in(base, child) for child, _ in ordered]
    trained = dict.fromkeys(tensor for values in theirs for tensor in differing(base, values))
    shares = [count / sum(counts) for _, count in ordered] if method == "mean" else None
    return with_weights(base, {t: _merged(t, [v[t] for v in theirs], shares) for t in trained})


def _counts(children: int, samples: Sequence[int] | None, method: str) -> Sequence[int]:
    if method not in ("mean", "median"):
        raise BlobtoolError(f"cannot merge by '{method}'. Choose mean or median.")
    if not children:
        raise BlobtoolError("there is nothing to merge. Give versions trained from the base.")
    if samples is None or method == "median":
        return [1] * children
    if len(samples) != children:
        raise BlobtoolError(
            f"there are {children} versions and {len(samples)} sample counts. Give one for each."
        )
    if min(samples) < 0 or not any(samples):
        raise BlobtoolError("the sample counts are negative or all 0. Give how many each saw.")
    return samples


def _merged(tensor: Tensor, versions: list[Bytes], shares: list[float] | None) -> bytes:
    for data in versions:
        require_finite(tensor, data)
    rows = [numbers(tensor, data) for data in versions]
    if shares is None:
        return stored_as(tensor, _median(rows))
    total = np.zeros(len(rows[0]))
    for row, share in zip(rows, shares, strict=True):
        total += share * row.astype(np.float64)
    return stored_as(tensor, total)


def _median(rows: list[Array]) -> Array:
    step = max(_MEDIAN_BLOCK // len(rows), 1)
    blocks = (
        np.array([row[start : start + step] for row in rows], np.float64)
        for start in range(0, len(rows[0]), step)
    )
    return np.concatenate([np.median(block, axis=0) for block in blocks])
