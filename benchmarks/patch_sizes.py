"""Our patches beside ten general-purpose tools', on a folder of model pairs. Prints Markdown.

usage: python -m benchmarks.patch_sizes [PAIRS_FOLDER] [--chart FILE]
"""

import argparse
import lzma
import sys
import time
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import bsdiff4

from benchmarks.peers import PEERS
from blobtool.delta import Profile, diff
from blobtool.errors import BlobtoolError
from tests.delta.pairs import DEFAULT_PAIRS, GROUPS, Pair, find_pairs, geometric_mean

WINDOW = 8192


@dataclass(frozen=True)
class Sizes:
    pair: Pair
    model: int
    ours: int
    microcontroller: int
    best: int
    one_slot: int
    raw: int
    full: int
    xz: int
    pack_seconds: float
    diff_seconds: float
    bsdiff_seconds: float


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, "gc.enable()", time.process_time, number=1, repeat=3))


def measure(pair: Pair) -> Sizes:
    """Times are CPU time, and the best of three. That of `diff` includes applying the patch."""
    files = pair.old.read_bytes(), pair.new.read_bytes()
    peers = {peer.name: len(peer.make(*files)) for peer in PEERS}
    old, new = pair.blobs()
    return Sizes(
        pair,
        model=len(files[1]),
        ours=len(diff(old, new)),
        microcontroller=min(peers[peer.name] for peer in PEERS if peer.fits_microcontroller),
        best=min(peers.values()),
        one_slot=len(diff(old, new, Profile(window=WINDOW))),
        raw=len(diff(*pair.blobs(raw=True))),
        full=len(diff(None, new)),
        xz=len(lzma.compress(new.data, preset=9)),
        pack_seconds=seconds(pair.blobs),
        diff_seconds=seconds(lambda: diff(old, new)),
        bsdiff_seconds=seconds(lambda: bsdiff4.diff(*files)),
    )


def grouped(rows: Sequence[Sizes]) -> dict[str, list[Sizes]]:
    groups = {group: [row for row in rows if row.pair.group == group] for group in GROUPS}
    return {group: members for group, members in groups.items() if members}


def print_table(headings: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    for cells in headings, ["---"] + ["--:"] * (len(headings) - 1), *lines:
        print("|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|")
    print()


def group_line(name: str, rows: Sequence[Sizes]) -> list[object]:
    def mean(ratio: Callable[[Sizes], float]) -> float:
        return geometric_mean(map(ratio, rows))

    return [
        name,
        len(rows),
        f"{mean(lambda row: row.microcontroller / row.ours):.2f}×",
        f"{mean(lambda row: row.best / row.ours):.2f}×",
        f"{mean(lambda row: row.one_slot / row.ours) - 1:+.1%}",
        f"{mean(lambda row: row.microcontroller / row.raw):.2f}×",
    ]


def report(rows: Sequence[Sizes]) -> None:
    print_table(
        ["Group", "Pairs", "vs best for microcontrollers", "vs best of ten", "One slot", "`--raw`"],
        [group_line(*group) for group in grouped(rows).items()],
    )
    print_table(
        ["Pair", "New model", "Best for microcontrollers", "Best of ten", "blobtool", "One slot"],
        [[r.pair.name, r.model, r.microcontroller, r.best, r.ours, r.one_slot] for r in rows],
    )
    worst = max(rows, key=lambda row: row.ours - row.best)
    ours, bsdiff = sum(r.diff_seconds for r in rows), sum(r.bsdiff_seconds for r in rows)
    whole = ours + sum(r.pack_seconds for r in rows)
    print(
        f"- Worst against the best of ten: {worst.ours - worst.best:+,} bytes, {worst.pair.name}."
    )
    print(f"- `xz -9` is {geometric_mean(r.xz / r.full for r in rows):.2f}× our full images.")
    print(f"- `diff` took {ours:.1f} s and bsdiff {bsdiff:.1f} s: {ours / bsdiff:.2f}× its time.")
    print(f"- With packing both models first, it took {whole:.1f} s: {whole / bsdiff:.2f}×.")


def draw(rows: Sequence[Sizes], path: Path) -> None:
    from matplotlib.figure import Figure

    ordered = [row for members in grouped(rows).values() for row in members]
    figure = Figure((8, 1.2 + 0.2 * len(ordered)), layout="constrained")
    axes = figure.subplots()
    for label, marker, colour, sizes in (
        ("best tool for microcontrollers", "s", "#c98a2b", [r.microcontroller for r in ordered]),
        ("best of ten tools", "D", "#888888", [r.best for r in ordered]),
        ("blobtool", "o", "#1763c4", [r.ours for r in ordered]),
    ):
        shares = [100 * size / row.model for size, row in zip(sizes, ordered, strict=True)]
        axes.plot(shares, range(len(ordered)), marker, color=colour, label=label, markersize=4.5)
    for group, members in grouped(rows).items():
        first = ordered.index(members[0])
        axes.axhline(first - 0.5, color="#bbbbbb", linewidth=0.7)
        axes.text(1.01, first, group, transform=axes.get_yaxis_transform(), va="center")
    axes.set(xscale="log", xlabel="patch, in % of the new model", ylim=(len(ordered) - 0.5, -0.5))
    axes.set_yticks(range(len(ordered)), [r.pair.name for r in ordered], size=8, parse_math=False)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color="#eeeeee")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, default=DEFAULT_PAIRS)
    parser.add_argument("--chart", type=Path, help="a .png or .svg file to draw")
    options = parser.parse_args()
    try:
        rows = [measure(pair) for pair in find_pairs(options.pairs)]
    except BlobtoolError as error:
        sys.exit(f"error: {error}")
    report(rows)
    if options.chart:
        draw(rows, options.chart)


if __name__ == "__main__":
    main()
