"""What the encoder writes is what the format document describes."""

import functools
import re

import pytest

from blobtool.delta import Profile, apply, diff
from tests.delta.cases import cases
from tests.delta.reference import decode, fields, operations, residuals, symbols
from tests.delta.reference.modes import MODES
from tests.support import ROOT

# These cases do not lead the encoder there. Invented and golden patches cover them.
RARE = {"tap 5", "tap 6", "subnormal", "overflow"}


@functools.cache
def agreed_modes(name):
    (old, new), used = cases()[name], set()
    for base, window in (old, 0), (old, 256), (None, 0), (None, 256):
        patch, data = diff(base, new, Profile(window=window)), base.data if base else b""
        assert decode(data, patch, used) == apply(data, patch) == new.data
    return used


@pytest.mark.parametrize("name", cases())
def test_both_decoders_give_the_result_in_every_profile(name):
    assert agreed_modes(name) <= MODES


def test_the_cases_use_every_mode():
    assert MODES - RARE - set().union(*map(agreed_modes, cases())) == set()


def document():
    return (ROOT / "docs/formats/patch.md").read_text(encoding="utf-8")


def table(heading):
    """The rows of the document's table whose first columns are these."""
    lines = document().split(f"\n| {heading} |")[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def numbers(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


def test_the_reference_has_the_document_s_operations_and_types():
    assert tuple(row[1] for row in table("Code | Name")) == operations.OPERATIONS
    types = sorted(n for row in table("Type | Stored as") for n in numbers(row[0]))
    assert types == list(range(len(fields.TYPE_BITS)))


def test_the_reference_has_the_document_s_fields():
    *rows, lags = table("i | Field")
    assert [row[1] for row in rows] == list(fields.NAMES[: len(rows)])
    assert numbers(lags[0]) == [len(rows), len(fields.NAMES) - 1]
    starts = {row[1]: tuple(numbers(row[3]) * 4)[:4] for row in rows if row[3]}
    assert starts == fields.TEMPLATES
    spans = {row[1]: re.search(r"(−?\d+)…(\d+)", row[2]) for row in rows}
    found = {name: (int(m[1].replace("−", "-")), int(m[2])) for name, m in spans.items() if m}
    assert found == {name: span for name, span in fields.RANGES.items() if name != "origin"}


def test_the_reference_has_the_document_s_constants():
    assert tuple(numbers(re.search("RATE = (.*)", document())[1])) == symbols.RATE
    tables = re.findall(r"^    \d: ([\d\s]+?)\n(?=    \d:|\n)", document(), re.MULTILINE)
    assert [(numbers(text) + [0] * 49)[:49] for text in tables] == residuals.T
