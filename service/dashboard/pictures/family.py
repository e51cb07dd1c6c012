"""A family tree drawn beside a list, newest first: each version is a dot on a vertical lane."""

from collections.abc import Iterable
from typing import NamedTuple

TOP, MIDDLE, BOTTOM = 0, 50, 100


class Stroke(NamedTuple):
    """From one lane and height in a row to another."""

    from_lane: int
    from_height: int
    to_lane: int
    to_height: int


class Row(NamedTuple):
    lane: int
    strokes: list[Stroke]


class Tree(NamedTuple):
    rows: list[Row]
    lanes: int


def lay_out(versions: Iterable[tuple[str, str | None]]) -> Tree:
    """Takes each version with its parent. Siblings share a lane, however many there are."""
    awaited: dict[str, int] = {}
    rows = [_row(awaited, version, parent) for version, parent in versions]
    used = [row.lane for row in rows] + [s.from_lane for row in rows for s in row.strokes]
    return Tree(rows, max(used, default=0) + 1)


def _row(awaited: dict[str, int], version: str, parent: str | None) -> Row:
    """`awaited` has the lane that leads down to each parent, and is updated."""
    strokes = []
    if version in awaited:
        lane = awaited.pop(version)
        strokes.append(Stroke(lane, TOP, lane, MIDDLE))
    else:
        lane = min(set(range(len(awaited) + 1)) - set(awaited.values()))
    before = dict(awaited)
    if parent:
        awaited[parent] = min(lane, awaited.get(parent, lane))
        strokes.append(Stroke(lane, MIDDLE, awaited[parent], BOTTOM))
    strokes += [Stroke(at, TOP, awaited[other], BOTTOM) for other, at in before.items()]
    return Row(lane, strokes)
