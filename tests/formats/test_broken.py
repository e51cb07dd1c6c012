"""What can be seen to be broken is refused, whether it is read or shipped raw."""

import random

import pytest

from blobtool.blob import Blob, PackOptions, as_blob, manifest_of, pack, unpack
from blobtool.blob.report import manifest_lines
from blobtool.blob.trailer import write_raw
from blobtool.delta import diff
from blobtool.errors import BlobtoolError
from tests.formats.models import new_model, pair
from tests.model.tables import example
from tests.support import corpus

RAW = PackOptions(raw=True)
READ = [
    "kws-onnx-qdq-full",
    "kws-pte-xnnpack-int8-full",
    "kws-pte-cortexm-int8-full",
    "kws-ptd-f32-full",
]
UNREAD = ["kws-espdl-int8-full", "kws-ort-f32-full"]
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"5" * 64 + b"\nsize 35632\n"


@pytest.mark.parametrize("name", [*READ, *UNREAD, "kws-tflite-int8-full"])
def test_a_cut_off_file_is_refused_on_a_raw_parent(name):
    old, new = (path.read_bytes() for path in pair(name))
    parent = pack(old, RAW)
    assert unpack(as_blob(new, parent)) == new
    sizes = [*range(0, 48, 3), *range(50, len(new) - 8, len(new) // 19), len(new) - 8]
    for size in sizes:
        with pytest.raises(BlobtoolError):
            as_blob(new[:size], parent)


def test_a_program_without_segments_is_refused_wherever_it_is_cut():
    program = corpus("formats/kws-ptd-f32-full/program.pte").read_bytes()
    for size in range(8, len(program.rstrip(b"\0")), 197):
        with pytest.raises(BlobtoolError, match="cut off"):
            as_blob(program[:size])


@pytest.mark.parametrize(
    "like", [None, RAW, pack(b"any bytes", RAW)], ids=["plain", "raw", "parent"]
)
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (LFS, "git lfs pull"),
        (LFS.decode().replace("\n", "\r\n").encode("utf-16"), "git lfs pull"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "HTML page"),
        (b"PK\x03\x04" + bytes(100), "cut off"),
        (example()[:-40], "cut off"),
    ],
    ids=["lfs", "lfs-utf-16", "page", "zip", "tflite"],
)
def test_stand_ins_are_refused(like, data, words):
    with pytest.raises(BlobtoolError, match=words):
        as_blob(data, like)


def test_bytes_that_only_start_like_a_model_are_taken_raw():
    for data in b"ET12" * 300, b"TFL3" * 300, b"ORTM" * 300, b"EDL2" * 300:
        assert unpack(as_blob(data + b"new", pack(data, RAW))) == data + b"new"


def test_a_raw_successor_must_resemble_its_parent():
    parent = pack(new_model("kws-espdl-int8-full"), RAW)
    with pytest.raises(BlobtoolError, match="version before is an ESP-DL model, and this is not"):
        as_blob(b'{"error": "not found"}', parent)
    with pytest.raises(BlobtoolError, match="cut off at byte 4"):
        as_blob(b"some", pack(b"some format", RAW))
    assert unpack(as_blob(pack(b"meant", RAW).data, parent)) == b"meant"


@pytest.mark.parametrize("name", READ)
def test_a_blob_that_lost_its_end_is_not_taken_for_a_model_without_keys(name):
    data = pack(new_model(name), keys={"threshold": 0.5}).data
    for lost in 1, 32, 50:
        with pytest.raises(BlobtoolError, match="cut off"):
            as_blob(data[:-lost])


def test_a_broken_file_that_was_stored_raw_still_opens():
    cut, options = new_model("kws-onnx-qdq-full")[:9999], pack(b"x", RAW).data[16:-32]
    stored = Blob.parse(write_raw(cut, options))
    assert (unpack(as_blob(stored.data)), stored.graph, stored.tensors) == (cut, None, ())


@pytest.mark.parametrize("name", READ)
def test_damage_gives_a_refusal_or_a_blob_that_works(name):
    model, chance = new_model(name), random.Random(name)
    base = pack(model)
    weights = {at for t in base.table for at in range(t.data.offset, t.data.end)}
    structure = [at for at in range(len(model)) if at not in weights and model[at]]
    opened = []
    for _ in range(60):
        damaged = bytearray(model)
        for at in chance.sample(structure, 2):
            damaged[at] = chance.choice([0, 255, 128, damaged[at] ^ 4, chance.randrange(256)])
        try:
            opened.append(as_blob(bytes(damaged)))
        except BlobtoolError:
            continue
        assert unpack(opened[-1]) == damaged
        assert list(manifest_lines(manifest_of(opened[-1])))
    assert 0 < len(opened) < 60
    for blob in opened[:5]:
        assert len(diff(base, blob)) < len(model) / 4
