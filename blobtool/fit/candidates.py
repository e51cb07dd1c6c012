"""Makes a version near the new one for any price of a bit. A higher price makes a smaller patch."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from blobtool.blob import Blob, derive
from blobtool.evaluation.samples import Samples
from blobtool.fit.activations import KeptGrids
from blobtool.fit.curvature import Curvature, measured
from blobtool.fit.inputs import steering_inputs
from blobtool.fit.layers import LayerFitter
from blobtool.fit.network import Network, NotFollowed
from blobtool.fit.observing import observed
from blobtool.fit.parts import RoundingUnit, share_from_zero
from blobtool.fit.priors import hedged
from blobtool.runtimes import Runner, RuntimeFailed

_DOUBT_BY_GUIDE = {"samples": 0.2, "noise": 1.0, "weights": 1.0}


class Candidate(NamedTuple):
    blob: Blob
    has_moved: bool
    """Whether any of its weights took a step from the old ones."""
    error: float
    """The estimated error in its outputs, as a share of that of sending nothing."""


class Candidates:
    guide: str
    """What says where bytes matter: "samples", "noise" or "weights"."""
    obstacle: str | None = None
    """What left some layers, or all, to be judged by their weights alone."""

    def __init__(
        self,
        old: Blob,
        new: Blob,
        units: Sequence[RoundingUnit],
        samples: Samples | None,
        runner: Runner,
    ) -> None:
        self._new = new
        try:
            found = self._measure(units, samples, runner)
        except NotFollowed as obstacle:
            found, self.obstacle = [None] * len(units), str(obstacle)
        self.guide = "weights" if not any(found) else "samples" if samples else "noise"
        curvatures = hedged(found, units, _DOUBT_BY_GUIDE[self.guide])
        self._fitters = [LayerFitter(*pair) for pair in zip(units, curvatures, strict=True)]
        self.is_retrained = share_from_zero(units) > 0.5
        layers = [unit.operator for unit in units if unit.operator]
        self._grids = KeptGrids(None if self.is_retrained else old, new, layers)
        self.gap = sum(fitter.gap for fitter in self._fitters) + 1e-100
        """The error of sending nothing, in the units of a price."""

    def _measure(
        self, units: Sequence[RoundingUnit], samples: Samples | None, runner: Runner
    ) -> Sequence[Curvature | None]:
        assert self._new.model
        network = Network(self._new.model)
        found = measured(network, units, steering_inputs(network, samples))
        if all(found) or not network.skipped:
            return found
        if samples:
            with suppress(RuntimeFailed):
                return observed(network, self._new, units, samples, runner)
        self.obstacle = f"the operator {network.skipped[0].name}"
        return found

    def at(self, price: float) -> Candidate:
        edits, has_moved, error = dict(self._grids.edits), False, 0.0
        for fitter in self._fitters:
            outcome = fitter.best(price, self._grids.input_ratio(fitter.unit.operator))
            edits |= outcome.edits()
            has_moved |= any(counts.any() for counts in outcome.counts)
            error += outcome.error
        return Candidate(derive(self._new, edits), has_moved, (error / self.gap) ** 0.5)
