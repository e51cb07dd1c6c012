"""The result of `eval` as lines for a terminal."""

from collections.abc import Iterator

from blobtool.evaluation.comparison import Evaluation
from blobtool.evaluation.figures import ERRORS
from blobtool.text import columns

_PLAIN_NUMBERS = ("auc", "score", *ERRORS)


def report_lines(result: Evaluation) -> Iterator[str]:
    yield f"{result.samples:,} samples in {result.runtime}. The output is taken as {result.task}."
    yield from range_lines(result.input_range)
    yield ""
    new, old = result.figures, result.old
    versions = [new, old] if old else [new]
    rows = [[name, *(_figure(name, v.metrics.get(name)) for v in versions)] for name in new.metrics]
    yield from columns([["", "new", "old"], *rows] if old else rows, right=(1, 2))
    if new.classes:
        yield ""
        titles = ["class", "samples", "recall", "precision"]
        table: list[list[object]] = [[*titles, *(["old recall", "old precision"] if old else [])]]
        for each in zip(*(version.classes for version in versions), strict=True):
            shares = (percent(share) for one in each for share in (one.recall, one.precision))
            table.append([each[0].name, each[0].samples, *shares])
        yield from columns(table, right=range(1, 6))
    if result.drops is not None and result.ok:
        yield ""
        yield "No figure got worse by more than is allowed."


def range_lines(found: tuple[float, float] | None) -> Iterator[str]:
    if found:
        yield f"x runs from {found[0]:.4g} to {found[1]:.4g}. It must be scaled as in training."


def failure(result: Evaluation) -> str:
    drops = [
        f"{name} from {_figure(name, old)} to {_figure(name, new)}"
        for name, old, new in result.drops or ()
    ]
    more = f", and {len(drops) - 3} more" if len(drops) > 3 else ""
    return f"the model got worse by more than is allowed: {', '.join(drops[:3])}{more}."


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _figure(name: str, value: float | None) -> str:
    return f"{value:.4g}" if name in _PLAIN_NUMBERS and value is not None else percent(value)
