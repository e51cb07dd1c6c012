"""The whole of `fit`: refuse what cannot work, search, and measure.

A candidate is the old weights moved by whole steps towards the new ones, or zeros so moved where
the old weights are of no use. One number, the price of a bit, sets the size of the steps in every
layer, against what an error there costs at the outputs. The search tries prices, and makes the real
patch for each, until the patch fills the budget or the candidate just agrees well enough. Half of
the samples steer all that. The other half only measure the result, and can turn it down.
Each candidate that they turn down makes their figure a little optimistic, so the report counts it.

What an error costs is learned by running the model backwards in numpy (network.py, curvature.py),
on the samples or on noise. Each rounding error is passed on to weights that can make up for it
(rounding.py). Integer weights that moved far get a coarser scale. The result is an ordinary blob,
so every released receiver decodes its patch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blobtool.blob import Blob, pack, unpack
from blobtool.blob.packing import repack
from blobtool.check.labels import labels_of
from blobtool.datasets import Data
from blobtool.delta import Profile, diff
from blobtool.errors import BlobtoolError
from blobtool.evaluation.samples import ModelSource, Samples, Scorer, blob_of, graph_of, whole
from blobtool.evaluation.tasks import tasks_of
from blobtool.explain import compare
from blobtool.fit import refusals
from blobtool.fit.budget import Budget, as_budget, as_share
from blobtool.fit.candidates import Candidates
from blobtool.fit.parts import units_of
from blobtool.fit.quality import Criteria, Judge, Quality
from blobtool.fit.search import Trial, good_enough, within_budget
from blobtool.runtimes import Runner
from blobtool.runtimes.ports import Array

_TWO_SLOTS = Profile()
_PROBE_SLACK = 2


@dataclass(frozen=True)
class Fitted:
    blob: Blob
    patch_size: int
    """What `diff` makes from the old version to `blob`."""
    lossless_size: int
    model_size: int
    """What shares are shares of: the new model, without a blob's header and table."""
    budget: int | None
    guide: str | None
    """What steered the search: "samples", "noise" or "weights". None if `blob` is the new one."""
    obstacle: str | None
    quality: Quality | None
    vetoes: int
    """Smaller candidates that passed the search and failed on the held-out samples."""
    is_retrained: bool
    """Whether most weights were made from zero, because the old ones were of no use."""

    def to_json(self) -> dict[str, object]:
        return {
            "sha256": self.blob.sha256,
            "size": len(self.blob.data),
            "patch_size": self.patch_size,
            "share": self.patch_size / self.model_size,
            "lossless_size": self.lossless_size,
            "budget": self.budget,
            "lossless": self.guide is None,
            "guide": self.guide,
            "retrained": self.is_retrained,
            "vetoes": self.vetoes,
            "measured": self.quality is not None,
            "quality": self.quality.to_json() if self.quality else None,
        }


def fit(
    old: ModelSource,
    new: ModelSource,
    budget: Budget | str | float | None = None,
    *,
    data: Data | None = None,
    min_agreement: float | str | None = None,
    by_class: bool = True,
    task: str | None = None,
    threshold: float | None = None,
    tolerance: float | str = 0.1,
    scorer: Scorer | None = None,
    profile: Profile = _TWO_SLOTS,
    graph: bytes | None = None,
    runtime: str | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> Fitted:
    """The version nearest to `new` within a budget, or the cheapest that agrees well enough.

    `scorer(outputs, new_outputs)` takes the place of agreement. Weights-only blobs need their
    `graph`. `progress` hears each trial's patch size.
    """
    if budget is None and min_agreement is None:
        raise BlobtoolError("there is nothing to aim for. Give a budget or a least agreement.")
    if data is None and (min_agreement is not None or scorer):
        raise BlobtoolError("agreement is measured on samples. Give hundreds, as data.")
    most = None if budget is None else as_budget(budget)
    wanted = None if min_agreement is None else as_share(min_agreement)
    before = blob_of(old, blob_of(new).options)
    after = blob_of(new, before)
    with Runner(runtime) as runner, np.errstate(all="ignore"):
        job = _Fitter(before, after, profile, graph, runner, progress)
        if data is not None:
            model, stored = job.plain_new.data, after.keys.get("threshold")
            samples = Samples.of(data, model)
            tasks = tasks_of(graph_of(model), samples.labels, task, threshold, stored)
            labels = next(iter(labels_of(after)), ())
            criteria = Criteria(tasks, labels, as_share(tolerance), by_class, scorer)
            job.judge = Judge(runner, model, samples, criteria)
            refusals.check_samples(job.judge)
        limit = most.bytes_for(job.model_size) if most else None
        found, vetoes = job.cheapest(wanted) if wanted else (job.nearest(limit), 0)
        if limit is not None and found.size > limit:
            raise BlobtoolError(
                f"{wanted or 0:.1%} agreement takes {found.size:,} bytes, and the budget "
                f"is {limit:,}. Raise the budget, or ask for less."
            )
        fitted = job.result(found, limit, vetoes)
        if limit and not wanted and fitted.is_retrained:
            refusals.check_usable(found.error, fitted.quality, by_class, limit)
        return fitted


class _Fitter:
    """Works on whole blobs in the models' own layout, and prices them packed as they will ship."""

    judge: Judge | None = None

    def __init__(
        self,
        old: Blob,
        new: Blob,
        profile: Profile,
        graph: bytes | None,
        runner: Runner,
        progress: Callable[[int], None],
    ) -> None:
        refusals.check_forms(old, new, graph)
        self._old, self._new, self._profile, self._progress = old, new, profile, progress
        self._graph, self._runner = graph, runner
        self.plain_old, self.plain_new = whole(old, graph), whole(new, graph)
        self._comparison = compare(self.plain_old, self.plain_new, profile)
        is_plain = (self.plain_old, self.plain_new) == (old, new)
        self._exact = Trial(
            new, len(self._comparison.patch if is_plain else diff(old, new, profile))
        )
        self.model_size = min(len(new.data), len(unpack(new, graph)))

    @cached_property
    def _old_outputs(self) -> list[Array] | None:
        return self.judge.outputs_of_old(self.plain_old.data) if self.judge else None

    @cached_property
    def _candidates(self) -> Candidates:
        changes = [change for layer in self._comparison.layers for change in layer.tensors]
        units = units_of(self.plain_old, self.plain_new, changes)
        samples = self.judge.balanced if self.judge else None
        return Candidates(self.plain_old, self.plain_new, units, samples, self._runner)

    def _attempt(self, price: float) -> Trial:
        """A probe keeps the new version's answer for now, because a runtime is slow to start."""
        (blob, has_moved, error), new = self._candidates.at(price), self._new
        if new != self.plain_new:
            blob = pack(
                unpack(blob),
                new.options,
                keys=new.keys,
                attachments=new.attachments,
                probe=new.probe,
            )
        return Trial(blob, self._size(blob), has_moved, error)

    def _finished(self, trial: Trial) -> Trial:
        if not self._new.probe or trial is self._exact:
            return trial
        blob = repack(unpack(trial.blob, self._graph), self._new)
        return trial._replace(blob=blob, size=self._size(blob))

    def _size(self, blob: Blob) -> int:
        size = len(diff(self._old, blob, self._profile))
        self._progress(size)
        return size

    def nearest(self, limit: int | None) -> Trial:
        if limit is None or self._exact.size <= limit:
            return self._exact
        gap = self._candidates.gap
        floor, aim = self._attempt(gap), limit
        while floor.size <= aim:
            found = within_budget(self._attempt, gap / (50 * aim), aim, floor)
            if not found.has_moved:
                break
            if (finished := self._finished(found)).size <= limit:
                return finished
            aim = found.size - (finished.size - limit) - _PROBE_SLACK
        raise refusals.over_budget(limit, min(floor.size, self._exact.size), self._exact.size)

    def cheapest(self, wanted: float) -> tuple[Trial, int]:
        judge = self.judge
        assert judge
        refusals.check_enough(judge)

        def passes(trial: Trial, held_out: bool = False) -> bool:
            rows = judge.held_out if held_out else judge.steering
            return judge.passes(judge.score(whole(trial.blob, self._graph).data, rows), wanted)

        gap = self._candidates.gap
        floor = self._attempt(gap)
        if floor.size >= self._exact.size:
            return self._exact, 0
        if (old := judge.score_of(self._old_outputs, judge.rows)) and judge.passes(old, wanted):
            raise refusals.old_passes(old, wanted)
        if passes(floor) and passes(floor, held_out=True):
            return self._finished(floor), 0
        trials = good_enough(self._attempt, gap / (10 * self._exact.size), passes, self._exact)
        return next(
            (self._finished(trial), vetoes)
            for vetoes, trial in enumerate(trials)
            if trial is self._exact or passes(trial, held_out=True)
        )

    def result(self, found: Trial, limit: int | None, vetoes: int) -> Fitted:
        is_exact, judge = found.blob == self._new, self.judge
        model = whole(found.blob, self._graph).data
        return Fitted(
            found.blob,
            found.size,
            self._exact.size,
            self.model_size,
            limit,
            None if is_exact else self._candidates.guide,
            None if is_exact else self._candidates.obstacle,
            judge.quality(self._old_outputs, model) if judge else None,
            vetoes,
            not is_exact and self._candidates.is_retrained,
        )
