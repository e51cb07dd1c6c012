"""Least-squares fits that predict how a tensor changed from what the decoder has already seen.

Training adds gradients of low rank, and neighbouring kernel positions see nearly the same input.
Each fit counts bits as a Gaussian would, and offers nothing if it would not repay its own values.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blobtool.delta import _codec
from blobtool.delta.coding import CHUNK, LAG_TAPS, ROW_TAPS, ROWS_BACK, Integers
from blobtool.delta.grids import median

Matrix = NDArray[np.floating[Any]]

_ROUNDING_VARIANCE = 0.03
"""Variance that no prediction can remove from whole numbers."""
_WIDEST_STEP = math.sqrt(12)
"""A value's best quantization step, in standard errors of its estimate."""
_LEAST_SAVING = 0.008
"""Bits per element below which a predictor is not worth a device's time."""


def _row_variances(change: Matrix) -> Matrix:
    return np.asarray(
        np.einsum("ij,ij->i", change, change) / change.shape[1] + _ROUNDING_VARIANCE, np.float32
    )


def _column_weights(change: Matrix) -> Matrix:
    """One over each column's spread, relative to the rows' and pulled towards one."""
    shares = (1 / _row_variances(change)) @ np.square(change)
    return np.asarray(np.sqrt((len(change) + 8) / (shares + 8 + len(change) / 8)), np.float32)


def _entropy(values: NDArray[np.floating]) -> float:
    """Bits for whole numbers around zero."""
    size = float(np.abs(values).sum()) / values.size + 1e-9
    return values.size * (
        math.log2(size + math.hypot(1, size)) + size * math.log2((1 + math.hypot(1, size)) / size)
    )


def fit_gains(change: Matrix, scaled: Matrix) -> tuple[int, Integers, Matrix] | None:
    """A factor per row, as from batch normalization: its precision, its counts, and the rest."""
    energy = np.einsum("ij,ij->i", scaled, scaled) + 1
    gains = np.einsum("ij,ij->i", change, scaled) / energy
    errors = np.sqrt(_row_variances(change - gains[:, None] * scaled) / energy)
    precision = min(max(round(-math.log2(_WIDEST_STEP * median(errors))), 1), 24)
    counts = np.rint(np.clip(gains, -64, 64) * 2**precision)
    rest = change - (counts / 2**precision).astype(np.float32)[:, None] * scaled
    if _saving(change, rest) < _entropy(counts) + 16:
        return None
    return precision, counts.astype(np.int64), rest


def _saving(before: Matrix, after: Matrix) -> float:
    octaves = np.log2(_row_variances(before) / _row_variances(after))
    return float(before.shape[1] / 2 * octaves.sum())


def fit_lags(change: Matrix, reach: int) -> list[tuple[int, int]]:
    """Earlier columns of the same row, at most `reach` back, with their weights in 64ths."""
    sample = change[:: len(change) // 96 + 1, :4096]
    sample = sample / np.sqrt(_row_variances(sample))[:, None]
    width = sample.shape[1]
    spectra = np.fft.rfft(sample, 2 * width)
    power = (np.square(spectra.real) + np.square(spectra.imag)).sum(axis=0)
    products = np.fft.irfft(power)[:width]
    products[0] += 1e-3 * products[0] + 1
    # A lag has no effect in a row's first columns, which these sums already leave out.
    coverage = 1 - np.arange(width) / width
    correlation = products / products[0] / np.maximum(coverage, 0.3)
    lags: list[int] = []
    weights = np.zeros(0)
    candidates = np.arange(1, min(width, reach + 1))
    while len(lags) < LAG_TAPS and candidates.size:
        left = (
            correlation[candidates] - correlation[np.abs(candidates[:, None] - lags)] @ weights
            if lags
            else correlation[candidates]
        )
        savings = 0.72 * np.square(left) * coverage[candidates]
        best = int(np.argmax(savings))
        noise = 2 * math.log(width) / sample.size
        if savings[best] < _LEAST_SAVING + noise or savings[best] * change.size < 40:
            break
        lags.append(int(candidates[best]))
        candidates = np.delete(candidates, best)
        system = correlation[np.abs(np.subtract.outer(lags, lags))] + 0.01 * np.eye(len(lags))
        weights = np.linalg.lstsq(system, correlation[lags], rcond=None)[0]
    return sorted(
        zip(lags, np.rint(np.clip(weights, -2, 2) * 64).astype(int).tolist(), strict=True)
    )


def without_lags(change: Matrix, seen: Matrix, lags: list[tuple[int, int]]) -> Matrix:
    """`change` less what the lags predict from `seen`."""
    rest = change.copy()
    for lag, weight in lags:
        first = lag if lag <= CHUNK else -(-lag // CHUNK) * CHUNK
        rest[:, first:] -= np.float32(weight / 64) * seen[:, first - lag : -lag]
    return rest


class Basis(NamedTuple):
    vectors: Integers
    """One row per vector."""
    scales: Integers
    """Of each vector, in 16384ths."""
    solver: Matrix
    """Turns rows of changes into unrounded factors."""

    def factors(self, change: Matrix) -> Integers:
        return np.asarray(np.rint(np.clip(change @ self.solver, -1e6, 1e6)), np.int64)

    def explained(self, factors: NDArray[np.floating] | Integers) -> Matrix:
        return factors.astype(np.float32) @ (self.vectors * self.scales[:, None] / 2**14).astype(
            np.float32
        )


def fit_basis(change: Matrix, most: int) -> Basis | None:
    """The strongest directions that the rows share, rounded as coarsely as pays."""
    spreads, weights = np.sqrt(_row_variances(change)), _column_weights(change)
    even = change / spreads[:, None] * weights
    strengths, directions = _principal_directions(even, most)
    left = float(np.square(even).sum()) + _ROUNDING_VARIANCE * even.shape[1] * float(
        (1 / spreads**2).sum()
    )
    rows, width = change.shape
    vectors, scales = [], []
    for strength, direction in zip(strengths, directions, strict=True):
        after = max(left - strength, 1e-6 * left)
        noise = math.sqrt(after / change.size)
        shape = direction / weights
        grain = max(_WIDEST_STEP * noise / math.sqrt(strength + 1e-9), np.abs(shape).max() / 127)
        vector = np.rint(shape / grain)
        cost = _entropy(vector) + 0.25 * 2 * (rows + width) + 16
        cost += _entropy(np.rint(even @ direction / (_WIDEST_STEP * noise)))
        if change.size / 2 * math.log2(left / after) < cost or not vector.any():
            break
        size = _WIDEST_STEP * noise * median(spreads) / np.linalg.norm(vector * weights)
        vectors.append(vector)
        scales.append(_few_digits(size * 2**14))
        left = after
    if not vectors:
        return None
    matrix = np.array(vectors) * np.array(scales)[:, None] / 2**14 * weights
    solver = (np.linalg.pinv(matrix) * weights[:, None]).astype(np.float32)
    return Basis(np.array(vectors, np.int64), np.array(scales), solver)


def _principal_directions(even: Matrix, most: int) -> tuple[list[float], Matrix]:
    """By subspace iteration from a fixed start, which is far cheaper than a whole SVD."""
    if len(even) <= most + 12:  # So few rows span all that there is.
        span = np.linalg.qr(even.T)[0]
    else:
        span = _fixed_start(even.shape[1], most + 4)
        for _ in range(3):
            span = np.linalg.qr(even.T @ (even @ span))[0]
    projected = even @ span
    strengths, mixes = np.linalg.eigh(projected.T @ projected)
    return np.maximum(strengths[::-1][:most], 0).tolist(), (span @ mixes).T[::-1][:most]


@functools.lru_cache(64)
def _fixed_start(width: int, count: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((width, count), np.float32)


def _few_digits(value: float) -> int:
    return min(max(round(value), 1), 2**30)


def fit_taps(change: Matrix, seen: Matrix, reach: int) -> tuple[int, Integers] | None:
    """For each row, up to six of the `reach` rows before it: the weights' precision, and taps."""
    rows, width = change.shape
    precision = min(max(round(math.log2(math.sqrt(width) / _WIDEST_STEP) + 1), 1), 6)
    weights = _column_weights(change)
    change, seen = (np.multiply(part, weights, dtype=np.float32) for part in (change, seen))
    energies = _row_variances(change) * np.float32(width)
    least = _LEAST_SAVING * width
    prices = (np.log2(np.arange(rows).clip(1, ROWS_BACK)) + 7 + least).astype(np.float32)
    found, saving = np.zeros((rows, ROW_TAPS, 2), np.float32), 0.0
    for start in range(0, rows, 128):
        block, others = slice(start, start + 128), seen[max(start - reach, 0) : start + 128]
        parts = others @ others.T, change[block] @ others.T, energies[block], prices[block]
        gram, products, energy, price = (part.data for part in parts)
        saving += _codec.choose_taps(
            gram,
            products,
            energy,
            price,
            width,
            reach,
            _ROUNDING_VARIANCE * width,
            found[block].data,
        )
    if saving + least * np.count_nonzero(found[:, :, 0]) <= 16 + rows / 2 + least * rows:
        return None
    found[:, :, 1] = np.rint(np.nan_to_num(found[:, :, 1]).clip(-64, 64) * 2**precision)
    return precision, found.astype(np.int64)


def tapped(seen: Matrix, precision: int, taps: Integers) -> Matrix:
    """What the taps predict."""
    total = np.zeros_like(seen)
    for back, weights in taps.transpose(1, 2, 0):
        rows = np.flatnonzero(back)
        total[rows] += (weights[rows] / 2**precision).astype(np.float32)[:, None] * seen[
            rows - back[rows]
        ]
    return total
