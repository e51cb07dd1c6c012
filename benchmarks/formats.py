"""Patches for ONNX, ExecuTorch and raw files, beside the first release's and the peers'.

usage: python -m benchmarks.formats [PAIRS_FOLDER]
"""

import argparse
import json
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.patch_sizes import print_table
from benchmarks.peers import PEERS
from blobtool.blob import PackOptions, pack
from blobtool.delta import diff
from blobtool.formats import REARRANGED, format_of
from tests.delta.pairs import DEFAULT_PAIRS, Pair, find_pairs, geometric_mean
from tests.released import build as released

# The first pattern that a pair's name matches gives its group.
GROUPS = {
    "ONNX floats": r"-onnx-f32",
    "ExecuTorch floats": r"-pt[ed]-f32",
    "ONNX and ExecuTorch int8": r"-(onnx|pte)-",
    "raw: .ort and ESP-DL": r"",
}
RAW = PackOptions(raw=True)
RELEASED_SIZES = """
import json, sys
from blobtool.blob import PackOptions, load_blob
from blobtool.delta import diff
blobs = [load_blob(path, PackOptions(raw=True)) for path in sys.argv[1:]]
print(json.dumps([len(diff(old, new)) for old, new in zip(blobs[::2], blobs[1::2])]))
"""


class Sizes(NamedTuple):
    name: str
    model: int
    microcontroller: int
    best: int
    released: int
    ours: int

    @property
    def group(self) -> str:
        return next(group for group, pattern in GROUPS.items() if re.search(pattern, self.name))


def measure(pair: Pair, released_size: int) -> Sizes:
    files = pair.old.read_bytes(), pair.new.read_bytes()
    peers = {peer: len(peer.make(*files)) for peer in PEERS}
    small = min(size for peer, size in peers.items() if peer.fits_microcontroller)
    ours = len(diff(*pair.blobs(raw=format_of(files[1]) is None)))
    return Sizes(pair.name, len(files[1]), small, min(peers.values()), released_size, ours)


def group_line(group: str, rows: list[Sizes]) -> list[object]:
    means = (
        geometric_mean(getattr(row, other) / row.ours for row in rows)
        for other in ("microcontroller", "best", "released")
    )
    total = sum(row.released for row in rows) / sum(row.ours for row in rows)
    return [group, len(rows), *(f"{ratio:.2f}×" for ratio in (*means, total))]


def odd_offset_cost(pair: Pair) -> float:
    """The dearest of the three unaligned offsets, against the aligned one."""
    files = pair.old.read_bytes(), pair.new.read_bytes()
    sizes = [len(diff(*(pack(bytes(n) + file, RAW) for file in files))) for n in (4, 5, 6, 7)]
    return max(sizes[1:]) / sizes[0] - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, default=DEFAULT_PAIRS.with_name("formats"))
    found = find_pairs(parser.parse_args().pairs)
    pairs = [pair for pair in found if format_of(pair.new.read_bytes()) not in REARRANGED]
    paths = [path for pair in pairs for path in (pair.old, pair.new)]
    before = json.loads(released.python("-c", RELEASED_SIZES, *paths, check=True).stdout)
    rows = [measure(pair, size) for pair, size in zip(pairs, before, strict=True)]
    groups = {group: [row for row in rows if row.group == group] for group in GROUPS}
    peers = ["best for microcontrollers", "best of ten", "first release"]
    print_table(
        ["Group", "Pairs", *(f"vs {peer}" for peer in peers), "The same, by total bytes"],
        [group_line(group, members) for group, members in groups.items() if members],
    )
    print_table(["Pair", "New model", *map(str.capitalize, peers), "blobtool"], rows)
    for pair in (pair for pair in pairs if "-ort-f32" in pair.name):
        print(f"- {pair.name}, raw and moved to an odd offset: {odd_offset_cost(pair):+.2%}.")


if __name__ == "__main__":
    main()
