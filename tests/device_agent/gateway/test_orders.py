"""Retiring a key and clearing a partition, as rollouts to the real C receiver."""

from blobtool.release import PrivateKey, Release, sign
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.client.live import as_json, refused, typed
from tests.service.harness import blob

SPARE = PrivateKey.generate()


def plug(site, name, keys):
    partition = PartitionSpec("model", 1 << 15, builtin=blob(1).data)
    spec = DeviceSpec(partitions=(partition,), keys=keys, device_id=name)
    site.devices[f"sim://{name}"] = SimDevice(spec)


def progress_after_a_visit(site, rollout):
    site.once()
    site.live.recount(rollout)
    found = site.admin.rollouts.get(rollout)
    return found.state, found.progress.confirmed


def test_a_key_is_retired_in_phases(site):
    key = site.live.key
    for number in range(4):
        plug(site, f"d{number}", (key, SPARE.public))
    plug(site, "no-spare", (key,))
    site.once()
    start = f"blobtool rollouts start --retire-key {key.id} --phases 25,100 --soak 0 --approval"
    assert "sign the order" in typed(f"{start} --dry-run").stdout
    product = site.admin.devices.get("d0").product
    order = Release(product, "model", 1, action="retire-key", retired_key=key.id)
    site.admin.releases.push(sign(order, SPARE).to_bytes())
    assert as_json(start)["progress"]["incompatible"] == 1
    assert progress_after_a_visit(site, 1) == ("awaiting_approval", 1)
    typed("blobtool rollouts approve 1")
    assert progress_after_a_visit(site, 1) == ("completed", 4)
    assert site.admin.devices.get("d3").abilities.key_ids == (SPARE.public.id,)
    refused("blobtool rollouts roll-back 1", "cannot be brought back")
    refused("blobtool rollouts start --retire-key 0123456789abcdef", "no device has the key")


def test_a_cleared_partition_stays_clear_until_the_order_is_rolled_back(site):
    device = site.plug("d")
    site.once()
    typed("blobtool rollouts start digits 2 --phases 100")
    assert progress_after_a_visit(site, 1) == ("completed", 1)
    typed("blobtool rollouts start --clear --phases 100")
    assert progress_after_a_visit(site, 2) == ("completed", 1)
    assert not site.once()[0].updates and device.model() == blob(1).data
    typed("blobtool rollouts roll-back 2")
    site.once()
    assert device.model() == blob(2).data


def test_a_roll_back_that_leaves_a_device_behind_fails(site):
    site.plug("d", runs=9)
    site.once()
    start = "blobtool rollouts start digits 2 --phases 100"
    assert "would have no way back" in typed(f"{start} --dry-run").stdout
    typed(start)
    site.once()
    refused("blobtool rollouts roll-back 1", "1 device cannot go back", "push it")
    typed("blobtool rollouts roll-back 1 --to 1")
