from dataclasses import replace

import pytest

from blobtool.update import FactoryLayout, StatusCode, UpdateError, factory_image
from tests.receiver.rig import GEOMETRIES, Device
from tests.receiver.updates import KEY, release, update_for, version

V1, V2, V3 = (version(n, 3000) for n in (1, 2, 3))
LAYOUT = FactoryLayout(0x90010000, 0x10000, 0x90000000, 0x3000)


def _program(device, signed):
    """As a probe would: erase the sectors that the image touches, and write it."""
    slot, state, flash = device.layout.slots[0], device.layout.state, device.chip.flash
    areas = flash.address + slot.offset, slot.size, flash.address + state.offset, state.size
    for address, data in factory_image(
        V1.data, signed, FactoryLayout(*areas, device.chip.geometry.erased)
    ):
        start = at = address - flash.address
        while at < start + len(data):
            sector = device.lib.blob_sector_size(slot.flash, at)
            assert flash.erase(flash.user, at, sector) == 0
            at += sector
        assert flash.program(flash.user, start, data, len(data)) == 0
    assert device.boot() == StatusCode.OK


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_device_runs_the_image_whatever_it_held_and_updates_from_it(geometry, slots):
    device = Device(geometry, slots).trust(KEY)
    for sequence in 50, 51, 52:
        device.install(update_for(device, None, V3, sequence, KEY))
    _program(device, release(V1, 7, KEY))
    assert (device.model(), device.report().trial) == (V1.data, 0)
    assert device.refuses(update_for(device, V1, V2, 7, KEY)) == StatusCode.SEQUENCE
    device.install(update_for(device, V1, V2, 8, KEY)).boot()
    assert device.model() == V2.data


def test_an_unsigned_image_runs_only_without_a_key():
    device = Device()
    _program(device, release(V1))
    assert device.model() == V1.data
    assert device.trust(KEY).model() is None


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"slot_address": 0x90010010}, "whole sectors"),
        ({"slot_address": 0xFFFFF000}, "32-bit"),
        ({"slot_size": 4096}, "the slot holds 4,096"),
        ({"state_size": 8192}, "12 KiB"),
        ({"state_address": 0x9001F000}, "overlap"),
        ({"state_address": 0x9000E000}, "overlap"),
        ({"erased": 0x55}, "0xFF or 0x00"),
    ],
)
def test_a_bad_layout_is_refused(changes, words):
    with pytest.raises(UpdateError, match=words):
        factory_image(V1.data, release(V1), replace(LAYOUT, **changes))


def test_a_release_of_another_blob_is_refused():
    with pytest.raises(UpdateError, match="another blob"):
        factory_image(V1.data, release(V2), LAYOUT)
