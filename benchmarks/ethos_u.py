"""Patches for models that Vela compiled, in both codecs, beside ten general-purpose tools'.

usage: python -m benchmarks.ethos_u [PAIRS_FOLDER]
"""

import argparse
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.patch_sizes import WINDOW, print_table
from benchmarks.peers import PEERS
from blobtool.delta import Profile, diff
from tests.delta.pairs import DEFAULT_PAIRS, Pair, find_pairs, geometric_mean

GROUPS = {
    "U55 and U65, all layers trained": r".*-full-u[56]5-.*",
    "U55, last three layers": r".*-last3-u55-.*",
    "U85": r".*-u85-.*",
    "other": r".*",
}


class Sizes(NamedTuple):
    pair: str
    model: int
    microcontroller: int
    best: int
    codec_1: int
    codec_2: int
    one_slot: int

    @property
    def group(self) -> str:
        return next(group for group, form in GROUPS.items() if re.fullmatch(form, self.pair, re.S))


def measure(pair: Pair) -> Sizes:
    files = pair.old.read_bytes(), pair.new.read_bytes()
    peers = {peer: len(peer.make(*files)) for peer in PEERS}
    small = min(size for peer, size in peers.items() if peer.fits_microcontroller)
    profiles = Profile(1), Profile(2), Profile(2, window=WINDOW)
    ours = (len(diff(*pair.blobs(), profile)) for profile in profiles)
    return Sizes(pair.name, len(files[1]), small, min(peers.values()), *ours)


def group_line(name: str, rows: list[Sizes]) -> list[object]:
    ratios = [[size / row.codec_2 for size in row[2:]] for row in rows]
    *gains, _, one_slot = map(geometric_mean, zip(*ratios, strict=True))
    return [name, len(rows), *(f"{gain:.2f}×" for gain in gains), f"{one_slot - 1:+.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, default=DEFAULT_PAIRS.with_name("ethos-u"))
    rows = [measure(pair) for pair in find_pairs(parser.parse_args().pairs)]
    groups = {group: [row for row in rows if row.group == group] for group in GROUPS}
    others = ["best for microcontrollers", "best of ten", "codec 1"]
    print_table(
        ["Ethos-U, in codec 2", "Pairs", *(f"vs {other}" for other in others), "One slot"],
        [group_line(group, members) for group, members in groups.items() if members],
    )
    print_table(["Pair", "New model", *map(str.capitalize, others), "Codec 2", "One slot"], rows)


if __name__ == "__main__":
    main()
