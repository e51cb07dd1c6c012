"""Signed updates from the real `blob-agent` to the example firmware on emulated Cortex-M boards."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache

import numpy as np
import pytest

from blobtool.blob import load_blob, make_probe, pack
from blobtool.delta import diff
from blobtool.release import PrivateKey, load_private_key, release_of, sign
from blobtool.runtimes import run_model
from blobtool.sources import receiver_files, write_folder
from blobtool.update import StatusCode, build_update
from device_agent.link import Refused, open_session
from examples.model_builder import dense_model
from tests.firmware.boards.emulator import Emulator
from tests.support import ROOT, assert_refused, lacking, need_module, need_program, run

pytestmark = pytest.mark.long

BOARDS = ROOT / "firmware/boards"
BEARSSL = ROOT / "build/bearssl"
V1, V2 = (ROOT / f"examples/digits-{version}.tflite" for version in ("v1", "v2"))
EXAMPLE = np.load(ROOT / "examples/digits-test.npz")["x"][91:92]
MOST_RESENT = 16 * 1024


def build(name, folder):
    """A folder with the firmware, built as the porting guide says, and the key that it trusts."""
    need_program("arm-none-eabi-gcc")
    if not BEARSSL.is_dir():
        lacking("needs BearSSL's sources: run .ci/bearssl-source")
    key = PrivateKey.generate()
    (folder / "key.pem").write_bytes(key.to_pem())
    write_folder(folder / "sources", receiver_files([key.public]))
    cmake, paths = need_program("cmake"), [f"-DRECEIVER={folder}/sources", f"-DBEARSSL={BEARSSL}"]
    # CFLAGS are for the host's compiler.
    environment = {name: value for name, value in os.environ.items() if name != "CFLAGS"}
    subprocess.run([cmake, "-S", BOARDS / name, "-B", folder, *paths], env=environment, check=True)
    subprocess.run([cmake, "--build", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build("ast1030", tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def board(built, tmp_path, monkeypatch):
    need_module("tflite_micro")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    emulator = Emulator(built / "digits.elf", tmp_path / "nor.bin")
    emulator.key = built / "key.pem"
    yield emulator
    emulator.close()


def agent(board, *arguments):
    return run("blob-agent", *arguments, "--port", board.port, "--timeout", 60)


def flash(board, file, *options):
    result = agent(board, "flash", file, "--key", board.key, "--json", *options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@cache
def answer_of(file):
    """What TFLite Micro makes of the firmware's example."""
    scores = run_model(file.read_bytes(), EXAMPLE, "tflite-micro")[0].reshape(-1)
    return scores.argmax(), pytest.approx(scores.max(), abs=0.001)


def widened(file):
    """The model with 192 more hidden units, so that its delta spans several restart points."""
    blob, random = load_blob(file), np.random.default_rng(0)
    w1, b1, w2, b2, w3, b3 = (
        np.frombuffer(tensor.data.of(blob.data), "<f4").reshape(tensor.shape)
        for tensor in blob.table
    )
    w1, b1 = np.vstack([w1, random.normal(0, 0.1, (192, 64))]), np.pad(b1, (0, 192))
    w2 = np.hstack([w2, random.normal(0, 0.01, (32, 192))])
    return dense_model([(w1, b1), (w2, b2), (w3, b3)])


def power_cycle(board, cut_after=None):
    """Restart between updates. QEMU writes its flash file a moment after the chip has finished."""
    board.answer()
    board.power_off()
    board.power_on(cut_after)


def test_a_signed_delta_resumes_after_qemu_is_killed(board, tmp_path):
    new = tmp_path / "wide.tflite"
    new.write_bytes(widened(V2))
    patch_size = len(diff(load_blob(V1), load_blob(new)))
    cut_after = patch_size * 2 // 3
    assert cut_after > 2 * MOST_RESENT
    assert (answer_of(V1)[0], answer_of(new)[0]) == (4, 6)

    board.power_on()
    assert flash(board, V1)["kind"] == "full"
    power_cycle(board, cut_after)
    with ThreadPoolExecutor() as pool:
        flashing = pool.submit(flash, board, new)
        board.wait_for_cut()
        board.power_on(offline_until_answer=True)
        assert board.answer(first=True) == answer_of(V1)
        report = flashing.result()

    assert (report["kind"], report["sha256"]) == ("delta", load_blob(new).sha256)
    assert report["resumed_from"] > 0
    framing = 1.05
    assert board.received <= (patch_size - cut_after + MOST_RESENT) * framing
    assert board.answer() == answer_of(new)
    power_cycle(board)
    assert board.answer() == answer_of(new)
    assert board.flash.read_bytes()[1 << 20 :].startswith(load_blob(new).data)


def test_the_board_keeps_its_model_until_a_good_one_comes(board, tmp_path):
    board.power_on()
    flash(board, V1, "--sequence", 5)
    # It expects version 1's answer of version 2.
    failing = pack(V2.read_bytes(), probe=make_probe(V1.read_bytes(), [EXAMPLE]))
    (tmp_path / "failing.blob").write_bytes(failing.data)
    result = agent(board, "flash", tmp_path / "failing.blob", "--key", board.key, "--force")
    assert result.returncode == 1 and "self-test" in result.stderr, result.stderr
    # These go past the host's own checks, so the refusals are the firmware's.
    key, other_io = load_private_key(board.key), ROOT / "examples/digits-int8-v2.tflite"
    with open_session(board.port, timeout=60) as session:
        for code, file, sequence, signer in (
            (StatusCode.UNSIGNED, V2, 9, None),
            (StatusCode.KEY, V2, 9, PrivateKey.generate()),
            (StatusCode.SEQUENCE, V2, 4, key),
            (StatusCode.IO, other_io, 9, key),
        ):
            release = release_of(blob := load_blob(file), "digits", "model", sequence)
            release = sign(release, signer) if signer else release
            with pytest.raises(Refused) as refusal:
                session.send(build_update(release.to_bytes(), diff(None, blob)))
            assert refusal.value.code == code
    assert_refused(agent(board, "read", "-o", tmp_path / "stolen.blob"))
    assert board.answer() == answer_of(V1)

    passing = pack(V2.read_bytes(), probe=make_probe(V2.read_bytes(), [EXAMPLE]))
    (tmp_path / "passing.blob").write_bytes(passing.data)
    assert flash(board, tmp_path / "passing.blob")["kind"] == "delta"
    assert board.answer() == answer_of(V2)


def test_a_cortex_m0_with_16_kib_of_ram_takes_a_signed_delta_into_its_own_flash(
    tmp_path, monkeypatch
):
    need_module("tflite_micro")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with closing(Emulator(build("microbit", tmp_path) / "digits.elf")) as board:
        board.key = tmp_path / "key.pem"
        board.power_on()
        for file, kind in (V1, "full"), (V2, "delta"):
            assert flash(board, file)["kind"] == kind
            assert board.answer() == answer_of(file)


def test_the_porting_guide_shows_this_firmware_in_under_100_lines():
    main = (BOARDS / "app/main.c").read_text()
    assert re.findall(r"```c\n(.*?)```", (ROOT / "docs/porting.md").read_text(), re.S)[0] == main
    assert len(main.splitlines()) < 100
