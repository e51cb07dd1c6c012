"""The whole of `fit`: refuse what cannot work, search, and measure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blobtool.blob import Blob, pack, unpack
from blobtool.blob.packing import pack_like
from blobtool.delta import Profile, diff
from blobtool.errors import BlobtoolError
from blobtool.explain import compare
from blobtool.fit.budget import Budget
from blobtool.fit.candidates import Candidates
from blobtool.fit.data import Dataset
from blobtool.fit.parts import units_of
from blobtool.fit.quality import Judge, Quality
from blobtool.fit.refusals import check_forms, check_related, over_budget
from blobtool.fit.search import Trial, good_enough, within_budget
from blobtool.runtimes import Runner

_TWO_SLOTS = Profile()
_FEWEST_SAMPLES = 20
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
            "vetoes": self.vetoes,
            "measured": self.quality is not None,
            "quality": self.quality.to_json() if self.quality else None,
        }


def fit(
    old: Blob,
    new: Blob,
    budget: Budget | None = None,
    *,
    data: Dataset | None = None,
    min_agreement: float | None = None,
    profile: Profile = _TWO_SLOTS,
    graph: bytes | None = None,
    runtime: str | None = None,
    progress: Callable[[int], None] = lambda size: None,
) -> Fitted:
    """The version nearest to `new` within a budget, or the cheapest that agrees well enough.

    Weights-only blobs need their `graph`. `progress` hears each trial's patch size.
    """
    if not budget and not min_agreement:
        raise BlobtoolError("there is nothing to aim for. Give a budget or a least agreement.")
    if min_agreement and (not data or not data.inputs[0].ndim or len(data) < _FEWEST_SAMPLES):
        raise BlobtoolError(
            f"agreement cannot be judged on fewer than {_FEWEST_SAMPLES} samples. Give hundreds."
        )
    with Runner(runtime) as runner, np.errstate(all="ignore"):
        job = _Job(old, new, profile, graph, progress)
        job.judge = Judge(runner, job.plain_new.data, data) if data is not None else None
        limit = budget.bytes_for(job.model_size) if budget else None
        found, vetoes = job.cheapest(min_agreement) if min_agreement else (job.nearest(limit), 0)
        if limit is not None and found.size > limit:
            raise BlobtoolError(
                f"{min_agreement or 0:.1%} agreement takes {found.size:,} bytes, and the budget "
                f"is {limit:,}. Raise the budget, or ask for less."
            )
        return job.result(found, limit, vetoes)


class _Job:
    """Works on whole blobs in the models' own layout, and prices them packed as they will ship."""

    judge: Judge | None = None

    def __init__(
        self,
        old: Blob,
        new: Blob,
        profile: Profile,
        graph: bytes | None,
        progress: Callable[[int], None],
    ) -> None:
        check_forms(old, new, graph)
        self._old, self._new, self._profile, self._progress = old, new, profile, progress
        self._graph = graph
        self.plain_old, self.plain_new = self._plain(old), self._plain(new)
        self._comparison = compare(self.plain_old, self.plain_new, profile)
        check_related(self._comparison)
        is_plain = (self.plain_old, self.plain_new) == (old, new)
        self._exact = Trial(
            new, len(self._comparison.patch if is_plain else diff(old, new, profile))
        )
        self.model_size = min(len(new.data), len(unpack(new, graph)))

    def _plain(self, blob: Blob) -> Blob:
        return blob if blob.model and not blob.probe else pack(unpack(blob, self._graph))

    @cached_property
    def _candidates(self) -> Candidates:
        changes = [change for layer in self._comparison.layers for change in layer.tensors]
        units = units_of(self.plain_old, self.plain_new, changes)
        samples = [x[self.judge.steering] for x in self.judge.data.inputs] if self.judge else []
        return Candidates(self.plain_old, self.plain_new, units, samples)

    def _attempt(self, price: float) -> Trial:
        """A probe keeps the new version's answer for now, because a runtime is slow to start."""
        (blob, has_moved), new = self._candidates.at(price), self._new
        if new != self.plain_new:
            blob = pack(
                unpack(blob),
                new.options,
                keys=new.keys,
                attachments=new.attachments,
                probe=new.probe,
            )
        return self._priced(blob, has_moved)

    def _finished(self, trial: Trial) -> Trial:
        if not self._new.probe or trial is self._exact:
            return trial
        return self._priced(pack_like(unpack(trial.blob, self._graph), self._new), trial.has_moved)

    def _priced(self, blob: Blob, has_moved: bool) -> Trial:
        size = len(diff(self._old, blob, self._profile))
        self._progress(size)
        return Trial(blob, size, has_moved)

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
        raise over_budget(limit, min(floor.size, self._exact.size), self._exact.size)

    def cheapest(self, wanted: float) -> tuple[Trial, int]:
        judge = self.judge
        assert judge

        def passes(trial: Trial, held_out: bool = False) -> bool:
            rows = judge.held_out if held_out else judge.steering
            return judge.agreement(self._plain(trial.blob).data, rows) >= wanted

        gap = self._candidates.gap
        floor = self._attempt(gap)
        if floor.size >= self._exact.size:
            return self._exact, 0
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
        return Fitted(
            found.blob,
            found.size,
            self._exact.size,
            self.model_size,
            limit,
            None if is_exact else self._candidates.guide,
            None if is_exact else self._candidates.obstacle,
            judge.quality(self.plain_old.data, self._plain(found.blob).data) if judge else None,
            vetoes,
        )
