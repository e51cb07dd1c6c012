"""Plans the operation that makes a new weight stream from an old one.

A stream is a layer's weights as Vela compressed them, so one changed weight moves every bit after
it. The old and the new stream are therefore both decompressed, and their values are lined up by
position in the layer. The patch holds each value's change, and the device compresses again.

Weights that are neighbours in the kernel change alike, but the decoder does not know how Vela
orders a layer, which differs from one NPU to the next. So the host finds the distances at which
changes resemble each other, and sends those. They are called lags.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.delta import _codec
from blobtool.delta.encoder import Encoder, NpuScript
from blobtool.delta.ethos_u.pairing import NpuPart
from blobtool.model import Span

Values = NDArray[np.int32]

_WEIGHT_STREAM = 1
_HISTORY, _LAGS, _LAG_BITS = 512, 6, 15
_SAMPLE = 1 << 16


class Stream(NamedTuple):
    values: Values
    outer_runs: list[list[int]]
    """For each slice's leading run and last run: where the slice starts, and the run's length."""


class OldStream(NamedTuple):
    """An old stream that a new one follows, from one of the new one's positions on."""

    position: int
    offset: int
    skipped: int


def read_stream(data: bytes, span: Span) -> Stream | None:
    """None if these bytes are not a weight stream."""
    if not (found := _codec.read_stream(span.of(data))):
        return None
    values, runs = (np.frombuffer(words, np.int32) for words in found)
    return Stream(values, runs.reshape(-1, 2).tolist()) if values.size else None


def old_values(base: bytes, part: NpuPart, count: int) -> tuple[Values, list[OldStream]]:
    """At most `count` old values that line up with the part's, and where they are."""
    values, sources = np.zeros(0, np.int32), list[OldStream]()
    for span in part.old:
        if values.size >= count or not (stream := read_stream(base, span)):
            break
        skipped = 0 if sources else round(part.skipped_share * stream.values.size)
        sources.append(OldStream(values.size, span.offset, skipped))
        values = np.concatenate([values, stream.values[skipped:]])
    return values[:count], sources


def stream_scripts(encoder: Encoder, part: NpuPart) -> Iterator[NpuScript]:
    """With the old values, and then without."""
    if stream := read_stream(encoder.result, part.new):
        old, sources = old_values(encoder.base, part, stream.values.size)
        if sources:
            yield _script(stream, old, sources)
        yield _script(stream, old[:0], [])


def _script(stream: Stream, old: Values, sources: list[OldStream]) -> NpuScript:
    change = stream.values.copy()
    change[: old.size] -= old
    lags = _fit_lags(change)
    words = [_WEIGHT_STREAM, len(lags), *(number for lag in lags for number in lag)]
    # A slice's header comes before its first value, so runs go first where positions are equal.
    events = [(position, [run]) for position, run in stream.outer_runs]
    events += [(source.position, [1, source.offset, source.skipped]) for source in sources]
    if old.size < change.size:
        events.append((old.size, [0]))
    words += [word for _, some in sorted(events, key=lambda event: event[0]) for word in some]
    return NpuScript(words, None, stream.values.view(np.uint32))


def _fit_lags(change: Values) -> list[tuple[int, int]]:
    """Positions back, with weights in 32nds. A lag is taken if it tells enough of a change's
    value, or of its size."""
    sample = np.clip(change[:_SAMPLE], -127, 127).astype(np.float64)
    count = min(int(np.count_nonzero(change)) * 3, change.size)
    if count < 64:
        return []
    roots = np.sqrt(np.abs(sample))
    values, sizes = _correlations(sample), _correlations(roots - roots.mean())
    lags: list[int] = []
    weights = np.zeros(0)
    while len(lags) < _LAGS:
        shares = _unexplained(values, lags) ** 2 + np.maximum(_unexplained(sizes, lags), 0) ** 2
        shares[[0, *lags]] = 0
        best = int(np.argmax(shares))
        if count * shares[best] / (2 * math.log(2)) < _LAG_BITS + 8:
            break
        lags.append(best)
        weights = _weights(values, lags)
    return list(
        zip(lags, np.rint(np.clip(32 * weights, -32, 31)).astype(int).tolist(), strict=True)
    )


def _correlations(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the values with themselves, for each lag that the decoder can follow."""
    length = 1 << (values.size + _HISTORY).bit_length()
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(values, length))))[: _HISTORY + 1]
    return np.asarray(products / (products[0] + 1))


def _weights(correlations: NDArray[np.float64], lags: list[int]) -> NDArray[np.float64]:
    system = correlations[np.abs(np.subtract.outer(lags, lags))] + 0.01 * np.eye(len(lags))
    return np.asarray(np.linalg.solve(system, correlations[lags]))


def _unexplained(correlations: NDArray[np.float64], lags: list[int]) -> NDArray[np.float64]:
    if not lags:
        return correlations
    between = correlations[np.abs(np.arange(correlations.size)[:, None] - lags)]
    return np.asarray(correlations - between @ _weights(correlations, lags))
