"""Flash as the first release of the receiver left it. Every later one must take it from there."""

import hashlib
import json
import lzma
from types import SimpleNamespace

import pytest

from blobtool.release import load_public_key
from blobtool.update import EncryptionKey, StatusCode, split_update
from tests.receiver.rig import Device, ffi
from tests.support import ROOT

GOLDEN = ROOT / "tests/golden/receiver"
INDEX = json.loads((GOLDEN / "index.json").read_text())
UPDATE = (GOLDEN / "two-slots.update").read_bytes()


def _device(name):
    device = Device(slots=1, room=131_072)
    image = lzma.decompress((GOLDEN / f"{name}.flash.xz").read_bytes())
    device.flash[: len(image)] = image
    for field, (offset, size) in INDEX["images"][name].items():
        area = (
            device.layout.slots[int(field[-1])]
            if "slot" in field
            else getattr(device.layout, field)
        )
        area.flash, area.offset, area.size = ffi.addressof(device.chip.flash), offset, size
    return device.trust(SimpleNamespace(public=load_public_key(GOLDEN / "key.pub")))


def _runs(device):
    return hashlib.sha256(device.model()).hexdigest()


def test_a_factory_image_runs_and_takes_the_update():
    device = _device("factory")
    assert (_runs(device), device.report().keys[0].floor) == (INDEX["old"], 1)
    assert _runs(device.install(UPDATE)) == INDEX["new"]
    assert all(split_update(UPDATE))


def test_an_interrupted_transfer_resumes_and_the_local_area_opens():
    device, local = _device("interrupted"), ffi.new("blob_local *")
    assert device.call("local_open", 0, local) == StatusCode.OK
    assert bytes(ffi.buffer(local.data, local.size)) == b"trained weights"
    assert (local.steps, local.samples, local.fits) == (200, 6400, 1)
    assert device.send(UPDATE[:400]) == StatusCode.NEED_INPUT
    assert device.lib.blob_offset(device.c.receiver) > 7168
    assert _runs(device.install(UPDATE)) == INDEX["new"]


def test_firmware_that_gains_an_encryption_key_resumes_the_same_transfer():
    device = _device("interrupted").decrypt_with(EncryptionKey(bytes(range(32))))
    sealed = (GOLDEN / "encrypted.update").read_bytes()
    assert device.send(sealed[:1400]) == StatusCode.NEED_INPUT
    assert device.lib.blob_offset(device.c.receiver) > 7168
    assert _runs(device.install(sealed)) == INDEX["new"]


@pytest.mark.parametrize(
    ("name", "go_on"), [("staged", Device.activate), ("applying", Device.finish)]
)
def test_an_update_in_place_finishes(name, go_on):
    device = _device(name)
    assert go_on(device) == StatusCode.OK
    assert _runs(device) == INDEX["new"]
