"""Patch sizes on the corpus: ahead of the peers by the promised margins, and never growing.

After a change that shrinks patches, record the new sizes: python -m tests.delta.test_sizes
"""

import json
import lzma
from pathlib import Path

import pytest

from blobtool.delta import Profile, diff
from tests.delta.pairs import GROUPS, find_pairs, geometric_mean
from tests.support import corpus

RECORDED = Path(__file__).with_name("sizes.json")
# The best peer's size over ours: of those for microcontrollers, and of all ten.
MARGINS = {
    "integer fine-tune": (1.85, 1.40),
    "float fine-tune": (1.58, 1.21),
    "recalibrated": (9, 8),
    "grown": (1.4, 1.2),
    "retrained": (1.33, 1.08),
}


def pairs():
    return find_pairs(corpus("pairs"))


def sizes(pair):
    old, new = pair.blobs()
    return {
        "two slots": len(diff(old, new)),
        "one slot": len(diff(old, new, Profile(window=8192))),
        "full": len(diff(None, new)),
    }


@pytest.mark.parametrize("group", [group for group in GROUPS if group != "other"])
@pytest.mark.long
def test_sizes_keep_their_lead(group):
    members = [pair for pair in pairs() if pair.group == group]
    peers = json.loads((corpus().parent / "bench" / "peers.json").read_text())
    ours, recorded = {p.name: sizes(p) for p in members}, json.loads(RECORDED.read_text())

    def mean(ratio):
        return geometric_mean(ratio(peers[name], size) for name, size in ours.items())

    for name, size in ours.items():
        assert size["two slots"] <= min(peers[name]["tools"].values()) + 96, name
        for kind, count in size.items():
            # The planner uses floating point, so another BLAS can choose a little differently.
            assert count <= recorded[name][kind] * 1.005 + 4, (name, kind)
    if group in MARGINS:
        for_microcontrollers, of_all = MARGINS[group]
        assert mean(lambda peer, size: peer["mcu"] / size["two slots"]) >= for_microcontrollers
        assert mean(lambda peer, size: min(peer["tools"].values()) / size["two slots"]) >= of_all
    assert mean(lambda _, size: size["one slot"] / size["two slots"]) <= 1.15
    xz = {pair.name: len(lzma.compress(pair.blobs()[1].data, preset=9)) for pair in members}
    assert geometric_mean(xz[name] / size["full"] for name, size in ours.items()) > 1


@pytest.mark.parametrize(("name", "most"), [("kws-int8-full", 10338), ("field-resnet-int8", 2627)])
def test_raw_patches_do_not_grow(name, most):
    (pair,) = (pair for pair in pairs() if pair.name == name)
    assert len(diff(*pair.blobs(raw=True))) <= most * 1.005


if __name__ == "__main__":
    lines = [f" {json.dumps(pair.name)}: {json.dumps(sizes(pair))}" for pair in pairs()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
