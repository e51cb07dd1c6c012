"""The geometry of the pictures, and the wording of figures."""

import random
from itertools import pairwise

import pytest

from blobtool.blob import PackOptions, pack
from service.dashboard import words
from service.dashboard.pictures.family import BOTTOM, MIDDLE, TOP, lay_out
from service.dashboard.pictures.flash_map import flash_map, regions_of
from tests.formats.models import onnx_layer
from tests.service.harness import MODEL


def dot_reached_from(rows, start):
    """Follow the line that leaves a row's dot downwards."""
    lanes = {s.to_lane for s in rows[start].strokes if s.from_height == MIDDLE}
    for number, row in enumerate(rows[start + 1 :], start + 1):
        entering = [s for s in row.strokes if s.from_height == TOP and s.from_lane in lanes]
        assert len(entering) == len(lanes)
        if any(stroke.to_height == MIDDLE for stroke in entering):
            return number
        assert all(s.from_lane != row.lane and s.to_height == BOTTOM for s in entering)
        lanes = {stroke.to_lane for stroke in entering}
    return None


def test_every_line_of_a_family_leads_to_the_parent_and_through_no_other_dot():
    chance = random.Random(1)
    for _ in range(200):
        parents = [chance.choice([None, *range(row + 1, 12)]) for row in range(12)]
        rows = lay_out((str(n), p and str(p)) for n, p in enumerate(parents)).rows
        assert [dot_reached_from(rows, row) for row in range(12)] == parents


def test_many_children_of_one_version_need_two_lanes():
    assert lay_out([*((f"child{n}", "base") for n in range(49)), ("base", None)]).lanes == 2


@pytest.mark.parametrize(
    "options", [{}, {"align": 256}, {"raw": True}, {"weights_only": True}, "onnx"]
)
def test_a_flash_map_has_every_byte_once(options):
    model, options = (
        (onnx_layer().SerializeToString(), {}) if options == "onnx" else (MODEL, options)
    )
    blob = pack(model, PackOptions(**options), keys={"labels": "0123456789"})
    regions, picture = list(regions_of(blob)), flash_map(blob)
    assert regions[0].offset == 0 and sum(picture.totals.values()) == len(blob.data)
    assert all(a.offset + a.size == b.offset for a, b in pairwise(regions))
    weights = {(r.name, r.offset, r.size) for r in regions if r.kind == "weights"}
    assert weights == {(tensor.name, *tensor.data) for tensor in blob.tensors}
    assert {sum(piece.size for piece in row) for row in picture.rows[:-1]} == {picture.row_size}


def test_figures_never_round_to_all_or_nothing():
    shares = [words.percent(part, 100_000) for part in (0, 1, 12_340, 99_999, 100_000)]
    assert shares == ["0%", "<0.1%", "12.3%", ">99.9%", "100%"]
    assert [*map(words.size, (0, 1023, 1536, 3 << 30))] == ["0 B", "1,023 B", "1.5 KiB", "3.0 GiB"]


def test_a_sentence_keeps_the_case_of_a_name():
    assert words.sentence("the slot is small") == "The slot is small."
    assert words.sentence("meter-7 cannot run it.") == "meter-7 cannot run it."
