"""The patches in tests/golden/patch, which every release must open."""

import json

from tests.support import ROOT

GOLDEN = ROOT / "tests/golden/patch"
GOLDEN_CODEC_2 = ROOT / "tests/golden/patch-ethos-u"
INDEX = json.loads((GOLDEN / "index.json").read_text())


def golden(name):
    """The base and the patch."""
    base = INDEX[name]["base"]
    return (GOLDEN / base).read_bytes() if base else b"", (GOLDEN / name).read_bytes()
