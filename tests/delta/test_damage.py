"""A patch is untrusted input."""

import pytest

from blobtool.delta import PatchError, WrongBase, apply, diff, is_patch
from tests.delta import fuzzer
from tests.delta.cases import cases


@pytest.fixture(scope="module")
def sample():
    old, new = cases()["depthwise"]
    return old.data, diff(old, new)


def test_every_flipped_bit_is_refused_or_harmless(sample):
    base, patch = sample
    # Less memory, or a window that the patch happens to keep to, still describe the same patch.
    for position in [*range(3), *range(5, len(patch))]:
        for bit in range(8):
            damaged = bytearray(patch)
            damaged[position] ^= 1 << bit
            with pytest.raises(PatchError):
                apply(base, bytes(damaged))


def test_every_cut_and_any_extra_byte_is_refused(sample):
    base, patch = sample
    for size in range(1, len(patch)):
        with pytest.raises(PatchError, match="cut off"):
            apply(base, patch[:size])
    with pytest.raises(PatchError, match="damaged"):
        apply(base, patch + b"\0")
    with pytest.raises(PatchError, match="empty"):
        apply(base, b"")


@pytest.mark.parametrize("base", [None, b"", b"another blob"])
def test_another_base_is_refused(sample, base):
    with pytest.raises(WrongBase, match=cases()["depthwise"][0].sha256[:12]):
        apply(base, sample[1])


@pytest.mark.parametrize(("position", "words"), [(2, "codec 200"), (3, "51200 bytes of memory")])
def test_a_newer_patch_is_refused_by_name(sample, position, words):
    base, patch = sample
    with pytest.raises(PatchError, match=f"{words}.*Upgrade"):
        apply(base, patch[:position] + bytes([200]) + patch[position + 1 :])


def test_a_blob_is_not_a_patch(sample):
    base, patch = sample
    assert is_patch(patch) and not is_patch(base)
    with pytest.raises(PatchError, match="not a patch"):
        apply(base, base)


@pytest.mark.long
def test_fuzzing_trips_no_sanitizer_and_restarts_change_nothing(tmp_path):
    fuzzer.build(tmp_path)
    assert fuzzer.fuzz(tmp_path, "-runs=3000") >= 3000
