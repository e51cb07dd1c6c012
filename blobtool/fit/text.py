"""The result of a fit as lines for a terminal."""

from collections.abc import Iterator

from blobtool.evaluation.text import percent, range_lines
from blobtool.fit.fitting import Fitted
from blobtool.fit.quality import Quality, VersionScore, least_share
from blobtool.fit.refusals import FEWEST_OF_A_CLASS
from blobtool.text import columns

UNMEASURED = "Quality was not measured. Give --eval DATA.npz before shipping this."


def report_lines(fitted: Fitted) -> Iterator[str]:
    size, whole = fitted.patch_size, fitted.model_size
    budget = "" if fitted.budget is None else f", within the budget of {fitted.budget:,}"
    yield f"Patch:    {size:,} bytes, {size / whole:.1%} of the new model{budget}"
    if fitted.guide is None:
        yield "Nothing was lost: this is the new version exactly."
        if fitted.budget is None:
            yield "No smaller patch agreed enough. Ask for less, or give --overall or more samples."
    else:
        yield f"Lossless: {fitted.lossless_size:,} bytes, {fitted.lossless_size / whole:.1%}"
    if fitted.is_retrained:
        yield "The old weights were of no use, so the new ones were rounded more coarsely."
    if fitted.obstacle:
        yield f"fit cannot follow {fitted.obstacle}, so from there it went by the weights alone."
    if fitted.quality:
        yield from _quality_lines(fitted.quality)
    elif fitted.guide:
        yield UNMEASURED
    if fitted.vetoes:
        yield f"Smaller candidates that the held-out samples turned down: {fitted.vetoes}."


def _quality_lines(quality: Quality) -> Iterator[str]:
    held_out, overall = quality.held_out, quality.overall
    yield ""
    yield f"Against the new version, in {quality.runtime}. The output is taken as {quality.task}."
    yield from range_lines(quality.input_range)
    rows: list[list[object]] = [
        ["", "", "samples", "agreement", "worst class", "output error", "accuracy"]
    ]
    for title, scores in ("held out", held_out), ("all", overall):
        for name, score in scores.versions.items():
            rows.append([title if name == "old" else "", name, scores.samples, *_cells(score)])
    yield from columns(rows, right=range(2, 7))
    least = least_share(held_out.fitted.agreement, held_out.samples)
    yield f"Allowing for chance (95%), the agreement is at least {least:.1%}."
    if (worst := overall.fitted.worst) and worst.agreement < 1:
        yield f"The worst class is '{worst.name}', with {worst.samples:,} samples."
    counts = {each.name: each.samples for each in overall.fitted.classes}
    if rare := [name for name, count in counts.items() if count < FEWEST_OF_A_CLASS]:
        yield f"Classes with too few samples to judge: {', '.join(rare[:10])}."


def _cells(score: VersionScore | None) -> list[str]:
    if not score:
        return ["does not run", "-", "-", "-"]
    worst = score.worst.agreement if score.worst else None
    return list(map(percent, (score.agreement, worst, score.output_error, score.accuracy)))
