"""A folder of model pairs: one subfolder each, with files named old.* and new.*."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from blobtool.blob import Blob
from blobtool.delta.patch import load_pair

DEFAULT_PAIRS = Path(__file__).resolve().parents[3] / "shared" / "corpus" / "pairs"

# The first pattern that a pair's name matches gives its group.
GROUPS = {
    "integer fine-tune": r"(?!field).*-int\w+-(head|last3|full)",
    "float fine-tune": r"(?!field).*-f(16|32)-.*",
    "recalibrated": r".*-recal",
    "grown": r".*-grow",
    "re-exported": r"field-(ad-int8-io|resnet-int8|resnet-f32|micro-speech)",
    "retrained": r"field-.*",
    "other": r".*",
}


class Pair(NamedTuple):
    name: str
    old: Path
    new: Path

    @property
    def group(self) -> str:
        return next(group for group, form in GROUPS.items() if re.fullmatch(form, self.name, re.S))

    def blobs(self, raw: bool = False) -> tuple[Blob, Blob]:
        return load_pair(self.old, self.new, raw)


def find_pairs(folder: Path) -> list[Pair]:
    sides = [
        (path.name, sorted(path.glob("old.*")), sorted(path.glob("new.*")))
        for path in sorted(folder.glob("*"))
    ]
    pairs = [Pair(name, old[0], new[0]) for name, old, new in sides if old and new]
    if not pairs:
        raise SystemExit(f"{folder} has no subfolder with an old.* and a new.* model.")
    return pairs


def geometric_mean(values: Iterable[float]) -> float:
    logarithms = [math.log(value) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))
