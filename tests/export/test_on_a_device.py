"""Exported updates and factory images, given to the real receiver."""

import bincopy
import pytest

from blobtool.blob import load_blob
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice
from tests.support import ROOT

V1, V2 = (ROOT / "examples" / f"digits-int8-v{n}.tflite" for n in (1, 2))
SIGNED = "--key k.pem --product sim --sequence"
FLASH = 0x90000000


def device_with(key, slots=2):
    partition = PartitionSpec(slot_size=65536, slots=slots)
    return SimDevice(DeviceSpec(partitions=(partition,), keys=(key.public,)))


@pytest.mark.parametrize(("slots", "window"), [(2, ""), (1, "--window 4k")])
def test_a_factory_image_boots_and_takes_a_delta(export, key, tmp_path, slots, window):
    device = device_with(key, slots)
    slot, state = device.layouts[0].first_slot, device.layouts[0].state
    areas = f"--address {FLASH + slot.offset} --slot-size {slot.size} "
    areas += f"--state-address {FLASH + state.offset} --state-size {state.size}"
    export(V1, f"--factory {areas} {SIGNED} 1 -o factory.hex")
    for part in bincopy.BinFile("factory.hex").segments:
        device.flash[part.minimum_address - FLASH : part.maximum_address - FLASH] = part.data
    device.reboot()
    assert device.model() == load_blob(V1).data

    assert export(V2, f"{SIGNED} 2 {window} -o v2.update --base", V1)["kind"] == "delta"
    device.install((tmp_path / "v2.update").read_bytes())
    assert device.model() == load_blob(V2).data


def test_a_known_spare_slot_saves_erases(export, key, tmp_path):
    def erases(*spare):
        device = device_with(key)
        for number, model in enumerate((V1, V2, V1), 1):
            export(model, f"{SIGNED} {number} -o m.update", *(spare if number == 3 else ()))
            device.install((tmp_path / "m.update").read_bytes())
            assert device.model() == load_blob(model).data
        return device.chip.erases

    assert erases("--spare", V1) < erases()


def test_an_unsigned_full_image(export, tmp_path):
    assert "unsigned" in export(V1, "--product sim -o m.update")["warnings"][0]
    device = SimDevice()
    device.install((tmp_path / "m.update").read_bytes())
    assert device.model() == load_blob(V1).data
