"""Patches that were once written stay readable. The encoder plays no part here."""

import functools
import hashlib

import pytest

from blobtool.delta import apply
from tests.delta.reference import decode
from tests.delta.reference.golden import GOLDEN, INDEX, golden
from tests.delta.reference.modes import MODES


@functools.cache
def decoded(name):
    used = set()
    return decode(*golden(name), used), used


@pytest.mark.parametrize("name", INDEX)
def test_both_decoders_open_a_golden_patch(name):
    for result in apply(*golden(name)), decoded(name)[0]:
        assert hashlib.sha256(result).hexdigest() == INDEX[name]["result"]


def test_the_golden_patches_use_every_mode():
    assert set().union(*(decoded(name)[1] for name in INDEX)) == MODES


def test_every_golden_file_is_in_the_index():
    bases = {entry["base"] for entry in INDEX.values()} - {None}
    assert {path.name for path in GOLDEN.iterdir()} == {"index.json", *INDEX, *bases}
