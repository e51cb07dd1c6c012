"""The release's devices and gateways, which may never be upgraded, and the flash they left."""

import json
import shlex

import pytest

from blobtool.blob import load_blob
from blobtool.errors import BlobtoolError
from blobtool.release import PrivateKey
from device_agent.link import Session
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.client.live import as_json
from tests.released import build as released
from tests.released.fleet import PACE, VERSIONS, Fleet, Http
from tests.service.servers import wait_until
from tests.support import ROOT
from tests.system.processes import Api, Process, clean_environment

PAIRS = [
    [ROOT / "examples" / name.format(number) for number in (1, 2)]
    for name in ("digits-int8-v{}.tflite", "digits-v{}.tflite", "digits-v{}.circle")
]
OLD, NEW = (load_blob(path) for path in PAIRS[1])
SLOT_SIZE = 1 << 17

# Run by the release. It leaves a flash file for a power cut at each step of an update.
CUT_POWER = """
import sys
from itertools import count
from pathlib import Path
from blobtool.blob import load_blob
from blobtool.delta import Profile, diff
from blobtool.release import load_private_key, release_of, sign
from blobtool.update import build_update
from device_agent.sim import DeviceSpec, PartitionSpec, PowerCut, SimDevice

old, new = map(load_blob, map(Path, sys.argv[1:3]))
geometry, slots, size = sys.argv[3], int(sys.argv[4]), int(sys.argv[5])
key = load_private_key(Path("key.pem"))
spec = DeviceSpec("sim", (PartitionSpec(slot_size=size, slots=slots),), geometry, (key.public,))
profile = Profile(window=4096 if slots == 1 else 0)

def update(base, blob, sequence):
    release = sign(release_of(blob, "sim", "model", sequence=sequence), key)
    return build_update(release.to_bytes(), diff(base, blob, profile))

first, second = update(None, old, 1), update(old, new, 2)
Path("first.update").write_bytes(first)
Path("second.update").write_bytes(second)
for cut in count(1):
    device = SimDevice(spec)
    device.install(first)
    device.save_local(b"trained")
    device.cut_power_after(cut, seed=cut)
    try:
        device.install(second)
    except PowerCut:
        Path(f"cut-{cut}.flash").write_bytes(device.flash)
    else:
        Path("whole.flash").write_bytes(device.flash)
        break
"""


def typed(*arguments, code=0):
    return as_json(shlex.join(map(str, arguments)), code)


def released_sim(folder, name, *options):
    place = "--flash", folder / f"{name}.flash", "--listen", "tcp://127.0.0.1:0"
    arguments = "sim", *place, "--device-id", name, *options
    return Process(folder / "sim.log", "blob-agent", *arguments, released=True)


@pytest.mark.parametrize(("geometry", "slots"), [("mx25r6435f", 2), ("stm32l4", 2), ("rp2040", 1)])
@pytest.mark.long
def test_flash_that_lost_power_at_any_step_boots_and_finishes_its_update(tmp_path, geometry, slots):
    key = PrivateKey.generate()
    (tmp_path / "key.pem").write_bytes(key.to_pem())
    cut = released.python("-c", CUT_POWER, *PAIRS[1], geometry, slots, SLOT_SIZE, cwd=tmp_path)
    assert cut.returncode == 0, cut.stderr
    partition = PartitionSpec(slot_size=SLOT_SIZE, slots=slots)
    spec = DeviceSpec(partitions=(partition,), geometry=geometry, keys=(key.public,))
    first, second = ((tmp_path / f"{name}.update").read_bytes() for name in ("first", "second"))

    whole = SimDevice(spec, tmp_path / "whole.flash")
    assert whole.model() == NEW.data
    with pytest.raises(BlobtoolError, match="sequence"):  # The floor has survived.
        whole.install(first)
    cuts = list(tmp_path.glob("cut-*.flash"))
    assert len(cuts) > 10
    for path in cuts:
        device = SimDevice(spec, path)
        assert device.model() in (OLD.data, NEW.data), path.name
        if device.model() == OLD.data:
            assert Session(device.connect()).local().size == len(b"trained")
            device.install(second)
        assert (device.model(), device.chip.violation) == (NEW.data, None), path.name
        path.unlink()


@pytest.mark.parametrize("options", [(), ("--one-slot", "--geometry", "stm32l4")])
def test_the_released_receiver_takes_todays_updates(tmp_path, monkeypatch, options):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    typed("blobtool", "keygen", "-o", tmp_path / "key")
    with released_sim(tmp_path, "board", "--trust", tmp_path / "key.pub", *options) as sim:
        port, key = ("--port", sim.first_line()), ("--key", tmp_path / "key.pem")
        for old, new in PAIRS:
            typed("blob-agent", "flash", old, *port, *key, "--full", "--force")
            assert typed("blob-agent", "flash", new, *port, *key)["kind"] == "delta"
            assert typed("blob-agent", "status", *port)["active"] == load_blob(new).sha256
            assert load_blob(new).data in (tmp_path / "board.flash").read_bytes()


@pytest.mark.long
def test_the_released_gateway_serves_todays_service_and_todays_takes_over_its_state(tmp_path):
    token, data = tmp_path / "gateway.token", tmp_path / "data"
    trust = "--trust", data / "signing.pub"
    with (
        Api(data, **PACE) as api,
        released_sim(tmp_path, "two-slots", *trust) as first,
        released_sim(tmp_path, "one-slot", *trust, "--one-slot") as second,
    ):
        fleet = Fleet(admin := Http(api.url, api.token_file.read_text().strip()))
        issued = admin("POST", "/v1/tokens", {"name": "hall", "role": "gateway"})
        token.write_text(issued["token"])
        gateway = ["blob-agent", "gateway", "--server", api.url, "--token-file", token, "--once"]
        gateway += ["--state", tmp_path / "state", "--port", first.first_line()]
        gateway += ["--port", second.first_line()]

        def released_gateway():
            visit = released.run(*gateway, "--json", env=clean_environment())
            assert visit.returncode == 0, visit.stdout + visit.stderr
            return json.loads(visit.stdout)

        def assert_installs(visit, kind, version):
            updates = [update for device in visit["devices"] for update in device["updates"]]
            wanted = kind, "confirmed", VERSIONS[version].sha256
            assert [(u["kind"], u["state"], u["sha256"]) for u in updates] == [wanted] * 2

        released_gateway()
        for version, kind in (1, "full"), (2, "delta"):
            fleet.push(version)
            plan = {"model": "digits", "version": f"v{version}", "phases": [{"percent": 100}]}
            number = admin("POST", "/v1/rollouts", plan)["id"]
            assert_installs(released_gateway(), kind, version)
            wait_until(lambda number=number: admin.rollout_is(number, "completed"))
        admin("POST", "/v1/rollouts/2/roll-back")
        assert_installs(released_gateway(), "delta", 1)
        fleet.push(3)
        for name in "two-slots", "one-slot":
            fleet.pin(name, 3)
        assert_installs(typed(*gateway), "delta", 3)
