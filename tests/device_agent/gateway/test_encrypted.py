"""Encrypted updates from the real service, through a gateway, into the real C receiver."""

from pathlib import Path

from blobtool.api.rollouts import Phase, RolloutPlan
from blobtool.update import load_encryption_key
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.client.live import as_json, typed
from tests.service.harness import blob, sha


def test_a_gateway_delivers_what_it_cannot_read_and_the_way_back_too(site):
    typed("blobtool keygen --encryption -o meter")
    key, devices = load_encryption_key(Path("meter.key")), []
    for name, slots, builtin in (
        ("two", 2, blob(1).data),
        ("one", 1, blob(1).data),
        ("new", 2, None),
    ):
        specs = (PartitionSpec("model", 1 << 15, builtin=builtin, slots=slots),)
        spec = DeviceSpec(
            partitions=specs, keys=(site.live.key,), device_id=name, encryption_key=key
        )
        devices.append(site.devices.setdefault(f"sim://{name}", SimDevice(spec)))
    keyless = site.plug("keyless")
    typed(f"blobtool encryption add meter.key --product {spec.product}")
    assert [found["key_id"] for found in as_json("blobtool encryption list")] == [key.id]
    plan = RolloutPlan(model="digits", version=sha(2), phases=[Phase(percent=100)])
    rollout = site.admin.rollouts.start(plan)
    site.once()
    assert [device.model() for device in devices] == [blob(2).data] * 3
    assert keyless.model() == blob(1).data
    site.admin.rollouts.roll_back(rollout.id)
    site.once()
    assert [device.model() for device in devices[:2]] == [blob(1).data] * 2
    kept = [path.read_bytes() for path in (site.live.folder / "state").rglob("*") if path.is_file()]
    patch = site.admin.versions.patch(None, sha(2))
    assert sum(data.startswith(b"BREL") for data in kept) >= 3
    assert not any(patch[-64:] in data or key.secret in data for data in kept)
