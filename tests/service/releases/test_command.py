"""Signing through a command, with the key in SoftHSM."""

import shlex
import subprocess
from pathlib import Path
from zipfile import ZipFile

import pytest

from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey
from service.registry import signing_queue
from service.upkeep.saving import save_backup
from tests.service.harness import sha
from tests.service.servers import wait_until
from tests.support import lacking, need_program, run

MODULE = Path("/usr/lib/softhsm/libsofthsm2.so")
KEY = PrivateKey.generate()


@pytest.fixture
def hsm(tmp_path, monkeypatch):
    """The settings for a key that was made in the HSM, and cannot leave it."""
    for program in "softhsm2-util", "pkcs11-tool", "openssl":
        need_program(program)
    if not MODULE.exists():
        lacking(f"needs {MODULE}")
    (tmp_path / "tokens").mkdir()
    (tmp_path / "softhsm.conf").write_text(f"directories.tokendir = {tmp_path / 'tokens'}\n")
    monkeypatch.setenv("SOFTHSM2_CONF", str(tmp_path / "softhsm.conf"))
    tool = f"pkcs11-tool --module {MODULE} --token-label fleet --pin 1234 --id 01"
    for line in (
        "softhsm2-util --init-token --free --label fleet --pin 1234 --so-pin 5678",
        f"{tool} --keypairgen --key-type EC:prime256v1",
        f"{tool} --read-object --type pubkey -o hsm.pub",
    ):
        subprocess.run(line.split(), cwd=tmp_path, check=True, capture_output=True)
    command = f"sh -c 'openssl dgst -sha256 -binary | {tool} --sign --mechanism ECDSA'"
    return {"signing_command": command, "signing_public_key": tmp_path / "hsm.pub"}


@pytest.fixture
def scripted(start, tmp_path):
    """A service whose command is sign.sh, which works until a test rewrites it."""
    need_program("openssl")
    (tmp_path / "kms.pem").write_bytes(KEY.to_pem())
    (tmp_path / "kms.pub").write_bytes(KEY.public.to_pem())
    script = tmp_path / "sign.sh"
    script.write_text(f"openssl dgst -sha256 -sign {shlex.quote(str(tmp_path / 'kms.pem'))}")
    settings = {"signing_command": shlex.join(["sh", str(script)])}

    def started(**more):
        service = start(signing_public_key=tmp_path / "kms.pub", **settings, **more)
        service.push(1, 2)
        return service, script

    return started


def events(service, action):
    return service.get("/v1/audit", action=action)["items"]


def test_a_rollout_and_its_way_back_are_signed_in_the_hsm(start, new_backend, hsm, tmp_path):
    service = start(**hsm, **new_backend())
    service.push(1, 2)
    first, second = service.fleet(2)
    rollout = service.roll_out(phases=[50, 100])
    assert wait_until(first.update)["sha256"] == sha(2)
    assert second.poll() is None
    service.post(f"{rollout}/roll-back")
    assert wait_until(first.update)["sha256"] == sha(1) and first.floor == 2
    assert not list(tmp_path.rglob("*.pem"))
    save_backup(service.context, tmp_path / "backup.zip")
    assert "signing.pem" not in ZipFile(tmp_path / "backup.zip").namelist()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("echo the KMS is down >&2; exit 3", "exited with 3: the KMS is down"),
        ("echo nonsense", "printed no signature"),
        ("sleep 600 | cat", "took over 2 s"),
    ],
)
def test_a_failing_command_is_reported_and_polls_go_on(scripted, monkeypatch, fault, words):
    service, script = scripted(signing_timeout_seconds=2)
    working, device = script.read_text(), service.device()
    script.write_text(fault)
    rollout = service.roll_out()
    assert device.poll() is None
    assert words in wait_until(lambda: events(service, "signing.failed"))[0]["detail"]["error"]
    assert device.api.get("/v1/d/poll") == {"poll_after": 60, "update": None, "preparing": False}
    assert "signing command fails" in service.get(rollout)["reason"]
    script.write_text(working)
    monkeypatch.setattr(signing_queue, "REST_AFTER_FAILURE", 0)
    assert wait_until(device.update)["sha256"] == sha(2)
    assert [len(events(service, f"signing.{end}")) for end in ("failed", "recovered")] == [1, 1]
    assert "signing" not in service.get(rollout)["reason"]


def test_a_slow_command_holds_no_lock_and_runs_once_for_all(scripted, tmp_path):
    service, script = scripted()
    runs, gate = (shlex.quote(str(tmp_path / name)) for name in ("runs", "gate"))
    wait = f"echo >> {runs}; until [ -e {gate} ]; do sleep 0.05; done"
    script.write_text(f"{wait}; {script.read_text()}")
    devices = service.fleet(3)
    service.roll_out()
    assert all(device.api.get("/v1/d/poll")["preparing"] for device in devices * 2)
    service.push(3)
    (tmp_path / "gate").touch()
    assert all(wait_until(device.update) for device in devices)
    assert (tmp_path / "runs").read_text() == "\n"


def test_half_of_the_settings_is_refused(start):
    with pytest.raises(BlobtoolError, match="SIGNING_PUBLIC_KEY"):
        start(signing_command="sign")


def test_a_restored_service_asks_for_its_command(scripted, start, tmp_path):
    save_backup(scripted()[0].context, tmp_path / "backup.zip")
    restored = run("blob-service", "restore", tmp_path / "backup.zip", "--data", tmp_path / "new")
    assert "SIGNING_COMMAND" in restored.stderr
    with pytest.raises(BlobtoolError, match="SIGNING_COMMAND"):
        start(data=tmp_path / "new")
