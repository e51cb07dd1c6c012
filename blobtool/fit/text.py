"""The result of a fit as lines for a terminal."""

from collections.abc import Iterator

from blobtool.fit.fitting import Fitted
from blobtool.fit.quality import Quality

UNMEASURED = "Quality was not measured. Give --eval DATA.npz before shipping this."
_ROW = "{:6}{:>11}{:>10}{:>14}{:>15}{:>10}"


def report_lines(fitted: Fitted) -> Iterator[str]:
    size, whole = fitted.patch_size, fitted.model_size
    budget = "" if fitted.budget is None else f", within the budget of {fitted.budget:,}"
    yield f"Patch:    {size:,} bytes, {size / whole:.1%} of the new model{budget}"
    if fitted.guide is None:
        yield "Nothing was lost: this is the new version exactly."
    else:
        yield f"Lossless: {fitted.lossless_size:,} bytes, {fitted.lossless_size / whole:.1%}"
    if fitted.obstacle:
        yield f"fit cannot follow {fitted.obstacle}, so it went by the weights alone."
    if fitted.quality:
        yield from _quality_lines(fitted.quality, fitted.vetoes)
    elif fitted.guide:
        yield UNMEASURED


def _quality_lines(quality: Quality, vetoes: int) -> Iterator[str]:
    held_out, overall = quality.held_out, quality.overall
    yield ""
    yield f"In {quality.runtime}, against the new version:"
    titles = f"{held_out.samples:,} held-out samples", f"all {overall.samples:,} samples"
    yield f"{'':6}{titles[0]:>35}{titles[1]:>25}"
    yield _ROW.format("", "agreement", "accuracy", "output error", "agreement", "accuracy")
    for name, apart in held_out.versions.items():
        if apart and (whole := overall.versions[name]):
            shares = *apart, whole.agreement, whole.accuracy
            cells = ("-" if share is None else f"{share:.1%}" for share in shares)
            yield _ROW.format(name, *cells)
        else:
            yield f"{name:6}  does not run on these samples"
    yield f"Allowing for chance (95%), the agreement is at least {held_out.least_agreement:.1%}."
    if vetoes:
        yield f"Smaller candidates that the held-out samples turned down: {vetoes}."
