import random
import struct

import bincopy
import pytest

from blobtool.blob import PackOptions, derive, join_wof, load_blob, pack, weightless_graph
from blobtool.release import Release, release_of, sign, verify
from blobtool.update import FactoryLayout, factory_image
from tests.support import ROOT, assert_refused, run

V1, V2 = (ROOT / "examples" / f"digits-v{n}.circle" for n in (1, 2))
INT8 = ROOT / "examples" / "digits-int8-v1.tflite"
FACTORY = (
    "--factory --address 0x90000000 --slot-size 64k --state-address 0x90020000 --state-size 12k"
)


def segments(path):
    return [(part.address, bytes(part.data)) for part in bincopy.BinFile(str(path)).segments]


@pytest.mark.parametrize("output", ["m.hex", "m.srec"])
def test_the_extension_chooses_the_format(export, output):
    export(V1, f"--address 0x90000000 -o {output}")
    assert segments(output) == [(0x90000000, load_blob(V1).data)]


def test_only_changed_sectors(export, tmp_path):
    old = load_blob(V1)
    new = derive(old, {old.table[-1]: bytes(old.table[-1].data.size)})
    (tmp_path / "new.blob").write_bytes(new.data)
    export("new.blob", "--format hex --address 0x8000 --sector 4k -o m --since", V1)
    start = old.table[-1].data.offset // 4096 * 4096
    assert segments("m") == [(0x8000 + start, new.data[start:])]
    assert export(V1, "--address 0 --sector 4k -o same.hex --since", V1)["segments"] == []


def test_uf2_warns_without_a_family(export):
    assert "--family" in export(V1, "--address 0x10100000 -o m.uf2")["warnings"][0]
    assert export(V1, "--address 0x10100000 --family RP2040 -o m.uf2")["warnings"] == []


F4_SECTORS = [16, 16, 16, 16, 64, *[128] * 7] * 2


@pytest.mark.parametrize(
    ("family", "base", "sectors", "offset"),
    [
        ("stm32f4", 0x08000000, F4_SECTORS, 0x8000),
        ("stm32f4", 0x08000000, F4_SECTORS, 0xE0000),
        ("samd51", 0, [8] * 128, 0x42000),
        ("rp2040", 0x10000000, [4] * 512, 0x101000),
        ("0x12345678", 0, [4] * 512, 0x1000),
    ],
)
def test_changes_survive_a_bootloader_that_erases_whole_sectors(
    export, tmp_path, family, base, sectors, offset
):
    chance = random.Random(offset)
    data = bytearray(chance.randbytes(300_000))
    old = pack(bytes(data), PackOptions(raw=True)).data
    for at in 20_000, 135_000:
        data[at] ^= 1
    new = pack(bytes(data), PackOptions(raw=True)).data
    (tmp_path / "old").write_bytes(old), (tmp_path / "new").write_bytes(new)
    export(
        "new", f"--address {base + offset:#x} --family {family} --since old --sector 4k -o m.uf2"
    )
    image = (tmp_path / "m.uf2").read_bytes()
    firmware = chance.randbytes(offset)
    flash = bytearray((firmware + old).ljust(2 << 20, b"\xff"))
    blocks = {at - base: block for at, block in struct.iter_unpack("<12xI16x256s224x", image)}
    start = 0
    for size in (kib << 10 for kib in sectors):
        if any(start <= at < start + size for at in blocks):
            flash[start : start + size] = b"\xff" * size
        start += size
    for at, block in blocks.items():
        flash[at : at + 256] = block
    assert flash.startswith(firmware + new)
    assert len(blocks) * 256 < len(new)


def test_wof_by_the_old_spelling_and_from_weights_alone(export, tmp_path):
    assert len(export(V1, "--format wof --by_id 0-1 -o a.wof")["tensors"]) == 4
    files = [(tmp_path / name).read_bytes() for name in ("a.wof", "a.graph.circle")]
    assert join_wof(*files) == V1.read_bytes()
    (tmp_path / "b.blob").write_bytes(pack(V2.read_bytes(), PackOptions(weights_only=True)).data)
    (tmp_path / "b.graph.circle").write_bytes(weightless_graph(V2.read_bytes()))
    assert export("b.blob", "--graph b.graph.circle -o b.wof --since", V1)["warnings"] == []
    files = [(tmp_path / name).read_bytes() for name in ("b.wof", "b.graph.circle")]
    assert join_wof(*files) == V2.read_bytes()


def test_wof_warns_of_scales_and_of_a_changed_graph(export):
    assert "scales" in export(INT8, "-o a.wof")["warnings"][0]
    assert export(V1, "-o b.wof")["warnings"] == export(V2, "-o b.wof")["warnings"] == []
    assert "building again" in export(V2, "-o b.wof --ops 0")["warnings"][0]


def test_a_header_for_tflite_micro(export, tmp_path):
    report = export(INT8, "--format tflite-micro --operators ADD,MEAN --arena 8k -o m.h")
    assert ({"ADD", "MEAN", "SOFTMAX"} < set(report["operators"]), report["arena"]) == (True, 8192)
    assert "AddMean" in (tmp_path / "m.h").read_text()


def test_a_header_is_named_after_its_file(export, tmp_path):
    export(V1, "-o Wake-Word.h")
    assert "wake_word_data_dense1_weights(" in (tmp_path / "Wake-Word.h").read_text()


def test_a_factory_image_with_a_release_signed_here_or_elsewhere(export, key, tmp_path):
    blob = load_blob(V1)
    report = export(V1, f"{FACTORY} --key k.pem --product bell --sequence 7 -o here.hex")
    assert (report["release"]["sequence"], report["warnings"]) == (7, [])
    assert verify(Release.parse(segments("here.hex")[0][1][len(blob.data) :]), [key.public])
    release = sign(release_of(blob, "bell", "model", 7), key).to_bytes()
    (tmp_path / "r").write_bytes(release)
    export(V1, f"{FACTORY} --release r -o there.srec")
    layout = FactoryLayout(0x90000000, 65536, 0x90020000, 12288)
    assert segments("there.srec") == factory_image(blob.data, release, layout)
    code, message = export(V2, f"{FACTORY} --release r -o other.hex")
    assert (code, "not for this blob" in message) == (1, True)


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ("-o m.txt", 2, "--format"),
        ("-o m.hex", 2, "--address"),
        ("-o m.hex --address 90000000h", 2, "0x1000"),
        ("-o m.hex --address 90000000", 2, "0x90000000"),
        ("-o m.hex --address 08000000", 2, "0x08000000"),
        ("-o m.update --product p --window 3000", 1, "power of two"),
        ("-o m.hex --address 0 --family rp2040", 2, "does not take --family"),
        ("-o m.hex --address 0 --sector 4k", 2, "--since"),
        ("-o m.hex --address 0 --key k.pem", 2, "--factory"),
        ("-o m.hex --address 0 --factory", 2, "--slot-size"),
        ("-o m.update", 2, "--product"),
        ("-o m.update --product p --key k.pem", 2, "--sequence"),
        ("-o m.update --release r --sequence 3", 2, "drop --sequence"),
        ("-o m.hex --address 0xffffff00", 1, "32-bit"),
        ("-o m.hex --address 0 --sector 0 --since v1", 1, "erase size"),
        ("-o m.uf2 --address 0 --family rp2040", 1, "only from 0x10000000"),
        ("-o m.uf2 --address 0x08021000 --family stm32f4", 1, "0x8040000"),
        ("-o m.uf2 --address 0x41000 --family samd51 --since v1", 1, "inside a sector"),
        ("-o m.uf2 --address 0x110000 --family esp32s3", 1, "overwrite the firmware"),
        ("-o m.uf2 --address 0x110000 --family 0xc47e5767 --sector 4k", 1, "esptool"),
        ("-o m.uf2 --address 0x08040000 --family stm32f7", 1, "--sector"),
        ("-o m.uf2 --address 0x08020000 --family stm32f7 --sector 256k", 1, "destroy"),
        ("-o m.wof --ops 9", 1, "no operator 9"),
        ("-o v1 --format c-header", 1, "also an input"),
        ("-o missing/m.h", 1, "cannot write"),
    ],
)
def test_a_refusal_leaves_nothing_behind(export, options, code, words, tmp_path):
    (tmp_path / "v1").write_bytes(V1.read_bytes())
    found, message = export("v1", options)
    assert (found, words in message) == (code, True), message
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("v1", V1.read_bytes())]


def test_the_installed_command(tmp_path):
    result = run("blobtool", "export", V1, "--address", "0x1000", "-o", tmp_path / "m.hex")
    assert "at 0x00001000" in result.stdout
    assert_refused(run("blobtool", "export", __file__, "-o", tmp_path / "m.h"))
