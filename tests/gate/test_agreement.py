"""The gate, the bench and the service agree with the C receiver on what a device takes.

Each seed makes a device with random firmware and flash, puts a model on it, and picks another.
"""

import random
from collections import Counter
from functools import cache

import pytest

from blobtool.blob import PackOptions, load_blob, pack
from blobtool.delta import Profile, diff, read_header
from blobtool.errors import BlobtoolError
from blobtool.gate import decide
from blobtool.release import PrivateKey, load_private_key, needs_of, release_of, sign
from blobtool.update import build_update
from device_agent.bench.cache import BlobCache
from device_agent.bench.finder import ModelFinder
from device_agent.bench.flashing import Flasher, SharedPatches
from device_agent.bench.request import FlashRequest, ModelFile
from device_agent.link import Refused, Session
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.service.harness import Caller, Service
from tests.support import ROOT

KEY, OTHER_KEY = PrivateKey.generate(), PrivateKey.generate()
FLOOR = 5
PATCHES = SharedPatches()


@cache
def models():
    v1, v2, floats = (
        load_blob(ROOT / f"examples/digits-{name}.tflite") for name in ("int8-v1", "int8-v2", "v2")
    )
    noise = random.Random(0).randbytes(9000)
    return [
        *(v1, v2, v1, v2, floats),
        pack(v2.data, keys={"interface": "b"}),
        pack(v2.data, keys={"arena": 50_000}),
        pack(v2.data, PackOptions(weights_only=True)),
        pack(noise, PackOptions(raw=True)),
        pack(noise[:8000] + bytes(50), PackOptions(raw=True)),
    ]


def random_case(seed, key=KEY):
    """Returns a function that makes the device afresh, the model on it, and a new model."""
    chance = random.Random(seed)

    def mostly(usual, *others):
        return chance.choice(others) if chance.random() < 0.15 else usual

    while True:
        old, new = chance.sample(models(), 2)
        partition = PartitionSpec(
            slot_size=mostly(64 << 10, 12 << 10, 16 << 10),
            slots=chance.choice([1, 2]),
            staging_size=chance.choice([4096, 8192, 32768]),
            local_size=0,
            builtin=chance.choice([None, old.data]),
            interface=mostly("*", None, "b"),
            io=mostly(None, needs_of(old).io, needs_of(new).io),
            graph=mostly("*", None),
        )
        spec = DeviceSpec(
            partitions=(partition,),
            keys=(key.public,) if chance.random() < 0.7 else (),
            allow_overwrite=chance.random() < 0.3,
            format=mostly(None, "tflite", "circle"),
            operators=mostly(None, ("FULLY_CONNECTED",), ("FULLY_CONNECTED", "SOFTMAX")),
            arena=mostly(0, 100, 10_000),
        )
        flashed = partition.builtin is None or chance.random() < 0.3

        def make(spec=spec, old=old, flashed=flashed):
            device = SimDevice(spec)
            if flashed:
                release = sign(release_of(old, "sim", "model", FLOOR), key)
                device.install(build_update(release.to_bytes(), PATCHES.get(None, old, Profile())))
            return device

        if old != new and outcome(make) is None:
            return make, old, new


def outcome(action, *arguments):
    """The refusal, or None."""
    try:
        action(*arguments)
    except BlobtoolError as error:
        return error
    return None


def abilities_of(device):
    return Session(device.connect()).status().abilities


def test_the_gate_predicts_the_receivers_verdict_on_any_update():
    seen = Counter()
    for seed in range(400):
        make, old, new = random_case(seed)
        device, chance = make(), random.Random(-seed)

        def mostly(usual, *others, chance=chance):
            return chance.choice(others) if chance.random() < 0.1 else usual

        abilities = abilities_of(device)
        address = mostly("sim", "other"), mostly("model", "other"), mostly(FLOOR + 1, FLOOR - 1)
        release, key = release_of(new, *address), mostly(KEY, OTHER_KEY, None)
        release = sign(release, key) if key else release
        profile = mostly(abilities.profile(), Profile(), Profile(window=1 << 20))
        patch = PATCHES.get(mostly(chance.choice([old, None]), models()[4]), new, profile)
        decision = decide(
            new, abilities, running=old, force=True, release=release, patch=read_header(patch)
        )
        refusal = outcome(device.install, build_update(release.to_bytes(), patch))
        assert bool(decision.blocking) == bool(refusal), (seed, decision.reason, refusal)
        assert device.model() == (old if refusal else new).data
        seen.update([finding.code for finding in decision.blocking] or ["taken"])
    codes = "taken need arena slot staging window base product partition sequence key unsigned"
    assert set(seen) == set(codes.split())


def test_the_last_byte_that_can_be_staged():
    old, new = models()[-2:]
    device = SimDevice(DeviceSpec(partitions=(PartitionSpec(slots=1, staging_size=4096),)))
    device.install(build_update(release_of(old, "sim", "model").to_bytes(), diff(None, old)))
    abilities, noise, margins = abilities_of(device), random.Random(1).randbytes(4096), set()
    room = abilities.partition().staging_size
    for size in range(room - 60, room - 200, -1):
        new = pack(noise[:size], PackOptions(raw=True))
        patch, release = diff(None, new, abilities.profile()), release_of(new, "sim", "model")
        if abs(margin := room - read_header(patch).body_size) <= 2:
            margins.add(margin >= 0)
            refusal = outcome(device.install, build_update(release.to_bytes(), patch))
            plan = decide(new, abilities, release=release, patch=read_header(patch)).plan
            assert (plan is None) == bool(refusal) == (margin < 0)
            if margin >= 0:
                break
    assert margins == {False, True}


def bench_installs(device, old, new, folder, key=KEY, **options):
    blobs = BlobCache(folder)
    blobs.put(old.data)
    finder = ModelFinder(Session(device.connect()), None, blobs, lambda *_: None)
    flasher = Flasher(finder, FlashRequest(key=key, **options), PATCHES)
    refusal = outcome(flasher.flash, ModelFile.of(new))
    assert not isinstance(refusal, Refused), "the bench sent what the device refuses"
    assert device.model() == (old if refusal else new).data
    return refusal is None


def receiver_takes(device, old, new, key=KEY):
    """Whether a delta or else a full image installs, under a true release."""
    release = sign(release_of(new, "sim", "model", FLOOR + 1), key).to_bytes()
    patches = (PATCHES.get(base, new, abilities_of(device).profile()) for base in (old, None))
    return any(not outcome(device.install, build_update(release, patch)) for patch in patches)


def service_installs(service, name, device, old, new, force=False):
    """The device reports what its receiver says, is pinned, and installs what it is offered."""
    service.post("/v1/devices", {"name": name})
    api = Caller(service.http, service.post(f"/v1/devices/{name}/token")["token"])
    api.put("/v1/d/status", {"abilities": abilities_of(device).model_dump(mode="json")})
    pin = {"model": "m", "version": new.sha256, "force": force}
    assert service.send("PUT", f"/v1/devices/{name}/pin", pin).status_code in (200, 409)
    while (answer := api.get("/v1/d/poll"))["preparing"]:
        service.tick(0)
    if offer := answer["update"]:
        device.install(api.send("GET", offer["url"]).content)
    assert device.model() == (new if offer else old).data
    return offer is not None


@pytest.mark.long
def test_the_bench_and_the_service_send_what_the_receiver_takes_unless_it_is_harmful(tmp_path):
    seen = Counter()
    with Service({"data": tmp_path / "data"}) as service:
        key = load_private_key(tmp_path / "data/signing.pem")
        for blob in dict.fromkeys(models()):
            service.post("/v1/models/m/versions", content=blob.data)
        for seed in range(100):
            make, old, new = random_case(seed, key)
            harmful = bool(decide(new, abilities_of(make()), running=old, force=True).overridden)
            takes = receiver_takes(make(), old, new, key)
            bench = bench_installs(make(), old, new, tmp_path, key)
            fleet = service_installs(service, f"d{seed}", make(), old, new)
            assert bench == fleet == (takes and not harmful), seed
            if harmful:
                assert service_installs(service, f"f{seed}", make(), old, new, True) == takes, seed
            if harmful and takes:
                assert bench_installs(make(), old, new, tmp_path, key, force=True), seed
            seen[takes, harmful] += 1
    assert len(seen) == 4
