"""`keygen`, `sign` and `verify`."""

import hashlib
import json
import shutil
import stat
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from blobtool.blob import load_blob
from blobtool.cli.frame import build_app
from blobtool.delta import diff
from blobtool.errors import BlobtoolError
from blobtool.release import Release, load_private_key, load_public_key
from blobtool.update import build_update
from tests.support import ROOT, assert_refused, run

FOR = "--product doorbell --sequence 2"


def blobtool(line):
    arguments = line.split()
    app = build_app("blobtool", "blobtool.cli.commands", "", arguments)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def report(line):
    return json.loads(blobtool(f"{line} --json").stdout)


@pytest.fixture(autouse=True)
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for version in "v1", "v2":
        shutil.copy(ROOT / f"examples/digits-{version}.tflite", f"{version}.tflite")
    blobtool("keygen -o k")


def test_keygen_writes_a_pair_and_never_replaces_one():
    made = report("keygen -o site.2026")
    assert load_private_key(Path("site.2026.pem")).public.id == made["key_id"]
    assert load_public_key(Path("site.2026.pub")).id == made["key_id"]
    if sys.platform != "win32":
        assert stat.S_IMODE(Path("site.2026.pem").stat().st_mode) == 0o600
    assert_refused(run("blobtool", "keygen", "-o", "site.2026.pem"), "site.2026.pem exists")
    assert load_private_key(Path("site.2026.pem")).public.id == made["key_id"]


def test_sign_then_verify():
    signed = report(f"sign v2.tflite --key k.pem {FOR} --arena 9k -o r")
    assert signed["sha256"] == load_blob("v2.tflite").sha256
    assert (signed["partition"], signed["needs"]["arena"]) == ("model", 9216)
    assert report("verify r --key k.pub --blob v2.tflite") == signed | {"patch_checked": None}
    assert "FULLY_CONNECTED SOFTMAX" in blobtool("verify r --key k.pub").stdout


def test_verify_refuses():
    blobtool(f"sign v2.tflite --key k.pem {FOR} -o r")
    blobtool("keygen -o other")
    data = Path("r").read_bytes()
    Path("cut").write_bytes(data[:-1])
    Path("changed").write_bytes(data.replace(b"doorbell", b"dumbbell"))
    for line, words in {
        "r --key other.pub": "signed by key",
        "r --key k.pub --blob v1.tflite": "does not install",
        "cut --key k.pub": "damaged",
        "changed --key k.pub": "changed after",
        "v1.tflite --key k.pub": "not a release",
        "r --key v1.tflite": "not a public key",
    }.items():
        with pytest.raises(BlobtoolError, match=words):
            blobtool(f"verify {line}")


def test_signing_elsewhere():
    prepared = report(f"sign v2.tflite --key k.pub {FOR} --prepare -o message")
    message = Path("message").read_bytes()
    assert prepared["digest"] == hashlib.sha256(message).hexdigest()
    Path("s").write_bytes(load_private_key(Path("k.pem")).sign(message))
    blobtool(f"sign v2.tflite --key k.pub {FOR} --signature s -o r")
    assert report("verify r --key k.pub")["sequence"] == 2
    with pytest.raises(BlobtoolError, match="same model and options"):
        blobtool(f"sign v1.tflite --key k.pub {FOR} --signature s -o wrong")
    assert not Path("wrong").exists()


def test_clear_and_retire():
    old = report("keygen -o old")["key_id"]
    blobtool(f"sign --clear --key k.pem {FOR} -o clear")
    blobtool(f"sign --retire old.pub --key k.pem {FOR} -o retire")
    assert Release.parse(Path("clear").read_bytes()).action == "clear"
    assert report("verify retire --key old.pub --key k.pub")["retired_key"] == old


@pytest.mark.parametrize(
    "options", ["", "v1.tflite --clear", "--clear --arena 1", "v1.tflite --prepare --signature s"]
)
def test_wrong_usage(options):
    assert blobtool(f"sign {options} --key k.pem {FOR} -o r").exit_code == 2


def test_sign_never_overwrites_its_key():
    with pytest.raises(BlobtoolError, match="also an input"):
        blobtool(f"sign v1.tflite --key k.pem {FOR} -o ./k.pem")
    assert load_private_key(Path("k.pem"))


def test_verify_applies_the_patch_of_an_update():
    blobtool(f"sign v2.tflite --key k.pem {FOR} -o r")
    release, old, new = Path("r").read_bytes(), load_blob("v1.tflite"), load_blob("v2.tflite")
    delta = diff(old, new)
    spoilt = delta[:-99] + bytes([delta[-99] ^ 1]) + delta[-98:]
    patches = {"delta": delta, "full": diff(None, new), "other": diff(new, old), "spoilt": spoilt}
    for name, patch in patches.items():
        Path(name).write_bytes(build_update(release, patch))
    assert report("verify full --key k.pub")["patch_checked"] is True
    assert report("verify delta --key k.pub")["patch_checked"] is False
    assert report("verify delta --key k.pub --base v1.tflite")["patch_checked"] is True
    for name, words in ("other", "not a patch for it"), ("spoilt", "damaged"):
        with pytest.raises(BlobtoolError, match=words):
            blobtool(f"verify {name} --key k.pub --base v1.tflite")
