"""Adds golden patches, and replaces none: python -m tests.delta.reference.make_golden"""

import hashlib
import itertools
import json

from blobtool.blob import load_blob
from blobtool.delta import Profile, diff
from tests.delta.cases import cases
from tests.delta.npu_cases import npu_cases
from tests.delta.reference import Refused, decode
from tests.delta.reference.golden import GOLDEN, GOLDEN_CODEC_2
from tests.delta.reference.inventions import invent
from tests.delta.reference.modes import MODES
from tests.support import ROOT

# The others have large bases, and no mode of their own.
_LEFT_OUT = {"wide float rows", "hwio", "OIhw8o8i", "more rows", "narrower", "int32"}
_LEFT_OUT |= {"several", "pte", "weights only"}


def _encoded():
    for stem in "digits", "digits-int8":
        old, new = (load_blob(ROOT / f"examples/{stem}-v{n}.tflite") for n in (1, 2))
        yield stem, old.data, diff(old, new)
        yield f"{stem}-one-slot", old.data, diff(old, new, Profile(window=4096))
    yield "digits-int8-full", b"", diff(None, new)
    yield "float16-full-one-slot", b"", diff(None, cases()["float16"][1], Profile(window=256))
    for name, (old, new) in cases().items():
        if name not in _LEFT_OUT:
            yield name.lower().replace(" ", "-"), old.data, diff(old, new)


def _worth(news):
    return len(news & MODES), len(news)


def _invented(base, count=8):
    """Of many, those that add the most modes, then pairs of modes. No encoder writes these."""
    found = []
    for seed in range(1000):
        patch, used = invent(base, seed), set()
        try:
            decode(base, patch, used)
        except Refused:
            continue
        found.append((patch, {*used, *itertools.combinations(sorted(used), 2)}))
    seen = set()
    for n in range(count):
        patch, pairs = max(found, key=lambda entry: _worth(entry[1] - seen))
        seen |= pairs
        yield f"invented-{n}", base, patch


def _in_codec_2():
    for name, (old, new) in npu_cases().items():
        if name not in _LEFT_OUT:
            yield name.lower().replace(" ", "-"), old.data, diff(old, new, Profile(codec=2))


def add(folder, patches):
    folder.mkdir(exist_ok=True)
    path = folder / "index.json"
    index = json.loads(path.read_text()) if path.exists() else {}
    stored = {file.read_bytes(): file.name for file in folder.glob("*.blob")}
    for name, base, patch in patches:
        if f"{name}.patch" in index:
            continue
        if base and base not in stored:
            stored[base] = f"{name}.blob"
            (folder / stored[base]).write_bytes(base)
        (folder / f"{name}.patch").write_bytes(patch)
        result = hashlib.sha256(decode(base, patch)).hexdigest()
        index[f"{name}.patch"] = {"base": stored.get(base), "result": result}
    path.write_text(json.dumps(index, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    add(GOLDEN, [*_encoded(), *_invented(cases()["pruned floats"][0].data)])
    add(GOLDEN_CODEC_2, _in_codec_2())
