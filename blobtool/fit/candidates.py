"""Makes a version near the new one for any price of a bit. A higher price makes a smaller patch."""

from collections.abc import Sequence

from blobtool.blob import Blob, derive
from blobtool.fit.activations import KeptGrids
from blobtool.fit.curvature import measured
from blobtool.fit.inputs import steering_inputs
from blobtool.fit.layers import LayerFitter
from blobtool.fit.network import Network, NotFollowed
from blobtool.fit.operators import Array
from blobtool.fit.parts import Unit
from blobtool.fit.priors import guessed, hedged

_DOUBT = {"samples": 0.2, "noise": 1.0}


class Candidates:
    guide: str
    """What says where bytes matter: "samples", "noise" or "weights"."""
    obstacle: str | None = None
    """Why only the weights could."""

    def __init__(
        self, old: Blob, new: Blob, units: Sequence[Unit], samples: Sequence[Array]
    ) -> None:
        self._new = new
        try:
            network = Network(new.model)
            found = measured(network, units, steering_inputs(network, samples))
            self.guide = "samples" if samples and len(samples[0]) else "noise"
            curvatures = hedged(found, units, _DOUBT[self.guide])
        except NotFollowed as obstacle:
            curvatures = guessed(units)
            self.guide, self.obstacle = "weights", str(obstacle)
        self._fitters = [LayerFitter(*pair) for pair in zip(units, curvatures, strict=True)]
        self._grids = KeptGrids(old, new, [unit.operator for unit in units if unit.operator])
        self.gap = sum(fitter.gap for fitter in self._fitters) + 1e-100
        """The error of sending nothing, in the units of a price."""

    def at(self, price: float) -> tuple[Blob, bool]:
        """The version, and whether any of its weights took a step from the old ones."""
        edits, has_moved = dict(self._grids.edits), False
        for fitter in self._fitters:
            outcome = fitter.best(price, self._grids.input_ratio(fitter.unit.operator))
            edits |= outcome.edits()
            has_moved |= any(counts.any() for counts in outcome.counts)
        return derive(self._new, edits), has_moved
