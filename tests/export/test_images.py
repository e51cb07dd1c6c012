import random
import struct
import subprocess

import pytest

from blobtool.export import (
    ExportError,
    Segment,
    changed_sectors,
    family_id,
    to_bin,
    to_hex,
    to_srec,
    to_uf2,
)
from tests.support import need_program

DATA = random.Random(0).randbytes(70_001)


def uf2_blocks(image):
    """Read as the format's README describes it."""
    blocks = [struct.unpack("<8I476sI", image[at : at + 512]) for at in range(0, len(image), 512)]
    for number, (first, second, _, _, size, index, count, _, _, last) in enumerate(blocks):
        assert (first, second, last) == (0x0A324655, 0x9E5D5157, 0x0AB16F30)
        assert (size, index, count) == (256, number, len(blocks))
    return blocks


@pytest.mark.parametrize(("write", "kind"), [(to_hex, "ihex"), (to_srec, "srec")])
@pytest.mark.parametrize("address", [0, 0x0800FFF3, 0x90000000, 2**32 - len(DATA) - 1])
def test_objcopy_reads_the_same_bytes_at_the_same_address(write, kind, address, tmp_path):
    (tmp_path / "image").write_bytes(write([Segment(address, DATA)]))
    convert = [need_program("objcopy"), "-I", kind, "-O", "binary", "image", "bin"]
    subprocess.run(convert, cwd=tmp_path, check=True)
    assert (tmp_path / "bin").read_bytes() == DATA
    dump = [need_program("objdump"), "-b", kind, "-h", "image"]
    assert f"{address:08x}" in subprocess.check_output(dump, cwd=tmp_path, text=True)


def test_srec_has_a_header_and_a_terminator():
    records = to_srec([Segment(0, b"x")]).split()
    assert [record[:2] for record in records] == [b"S0", b"S3", b"S5", b"S7"]


def test_uf2_pages():
    blocks = uf2_blocks(to_uf2([Segment(0x26000, DATA)], family_id("nRF52840")))
    assert {(block[2], block[7]) for block in blocks} == {(0x2000, 0xADA52840)}
    assert [block[3] for block in blocks] == list(range(0x26000, 0x26000 + len(DATA), 256))
    assert b"".join(block[8][:256] for block in blocks) == DATA + b"\xff" * (-len(DATA) % 256)


def test_uf2_for_an_rp2040_fills_every_sector_but_the_last():
    segments = [Segment(0x10100000, b"a"), Segment(0x10200000, b"b")]
    assert len(uf2_blocks(to_uf2(segments, family_id("0xe48bff56")))) == 16 + 1


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: to_hex([Segment(2**32 - 1, b"ab")]), "32-bit"),
        (lambda: to_uf2([Segment(0x80, b"a")], None), "multiple of 0x100"),
        (lambda: to_uf2([Segment(0x10000100, b"a")], family_id("rp2040")), "of 0x1000"),
        (lambda: family_id("pico"), "rp2040"),
        (lambda: changed_sectors(b"", b"a", 0x800, 4096), "inside a sector"),
    ],
)
def test_an_image_that_would_do_harm_is_refused(attempt, words):
    with pytest.raises(ExportError, match=words):
        attempt()


@pytest.mark.parametrize("seed", range(20))
def test_changed_sectors_turn_the_old_flash_into_the_new(seed):
    chance = random.Random(seed)
    old, new = DATA[: chance.randrange(1, 9000)], bytearray(DATA[: chance.randrange(1, 9000)])
    for _ in range(chance.randrange(3)):
        new[chance.randrange(len(new))] ^= 1
    flash = bytearray(old.ljust(10240, b"\0"))
    for address, data in changed_sectors(old, bytes(new), 0x8000, 1024):
        at = address - 0x8000
        assert old[at : at + len(data)] != data
        flash[at : at + 1024] = data.ljust(1024, b"\xff")
    assert flash.startswith(new)


def test_bin_fills_gaps_as_erased():
    assert to_bin([Segment(14, b"c"), Segment(10, b"ab")]) == b"ab\xff\xffc"
