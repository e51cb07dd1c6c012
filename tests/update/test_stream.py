import hashlib
import random

import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import Release
from blobtool.update import UpdateError, build_update, split_update, update_prefix

INSTALL = Release("bell", "model", 1, "ab" * 32, 100).to_bytes()
CLEAR = Release("bell", "model", 2, action="clear").to_bytes()
PATCH = b"\xb7P any patch"
DIGEST = hashlib.sha256(PATCH).digest()


def _marks(target, result, **options):
    """The granule's size, and the granules that the plan marks, read as the document says."""
    plan = build_update(INSTALL, PATCH, target=target, result=result, **options)[len(INSTALL) :]
    plan = plan[: plan[5]]
    if len(plan) == 14:
        return None
    assert plan[14:22] == hashlib.sha256(target).digest()[:8]
    assert len(plan) <= 56
    bits = plan[23:]
    return 1 << plan[22], [n for n in range(8 * len(bits)) if bits[n // 8] >> n % 8 & 1]


def test_an_update_is_release_plan_and_patch():
    update = build_update(INSTALL, PATCH)
    assert update == INSTALL + b"BPLN\1\x0e" + DIGEST[:8] + PATCH
    assert update == update_prefix(INSTALL, DIGEST.hex()) + PATCH


@pytest.mark.parametrize(
    ("update", "parts"),
    [
        (build_update(INSTALL, PATCH, target=bytes(999), result=bytes(999)), (INSTALL, PATCH)),
        (INSTALL + PATCH, (INSTALL, PATCH)),
        (build_update(CLEAR), (CLEAR, b"")),
    ],
    ids=["plan", "no plan", "clear"],
)
def test_splitting_gives_the_parts_back(update, parts):
    assert split_update(update) == parts


@pytest.mark.parametrize("size", [128, 5000, 264 * 4096, 265 * 4096, 9_000_000])
def test_exactly_the_whole_granules_that_are_alike_are_marked(size):
    chance = random.Random(size)
    target = chance.randbytes(size)
    result = bytearray(target + b"longer")
    changed = chance.sample(range(size), 3) if size > 128 else []
    for at in changed:
        result[at] ^= 1
    granule, marked = _marks(target, bytes(result))
    assert marked == sorted(set(range(size // granule)) - {at // granule for at in changed})
    assert granule == 128 or size // (granule // 2) > 264


def test_no_marks_are_sent_where_no_sector_could_be_kept():
    target, result = bytes(8192), bytes(4095) + b"!!" + bytes(4095)
    assert _marks(target, result, sector_size=4096) is None
    assert _marks(target, result, sector_size=2048) == (2048, [0, 3])


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ((INSTALL,), "needs a patch"),
        ((CLEAR, PATCH), "without"),
        ((INSTALL + b"x", PATCH), "alone"),
    ],
)
def test_parts_that_do_not_belong_together_are_refused(parts, words):
    with pytest.raises(UpdateError, match=words):
        build_update(*parts)


def test_a_cut_off_or_newer_update_is_refused():
    update = build_update(INSTALL, PATCH)
    for size in [*range(len(INSTALL)), *range(len(INSTALL) + 4, len(update))]:
        with pytest.raises(BlobtoolError):
            split_update(update[:size])
    with pytest.raises(UpdateError, match="version 2"):
        split_update(update.replace(b"BPLN\1", b"BPLN\2"))
