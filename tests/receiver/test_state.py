"""The log of state records: wear, worn and unreadable sectors, and newer formats."""

import itertools
import struct
import zlib

import pytest

from blobtool.update import Status
from tests.receiver.rig import Device
from tests.receiver.updates import update, update_for, version

SMALL = [version(n, 1024) for n in range(2)]


@pytest.mark.parametrize("reboots", [False, True])
def test_wear_is_spread_over_the_whole_state_area(reboots):
    device = Device()
    device.layout.state.offset = device.layout.slots[0].offset + 4096
    device.layout.state.size, device.layout.slots[0].size = 8 * 4096, 4096
    assert device.boot() == Status.OK
    wear = device.chip.wear = device.lend(len(device.flash) // 4096, "uint32_t[]")
    for n in range(200):
        assert device.install(update(None, SMALL[n % 2])).model() == SMALL[n % 2].data
        if reboots:
            device.boot()
    first = device.layout.state.offset // 4096
    counts = list(wear[first : first + 8])
    assert max(counts) - min(counts) <= 1
    assert sum(counts) <= (200 if reboots else 115)


@pytest.mark.parametrize("bank", range(3))
def test_a_worn_out_bank_is_passed_over(device, bank):
    device.chip.worn_offset, device.chip.worn_size = device.layout.state.offset + bank * 4096, 4096
    for n in range(8):
        device.install(update(None, SMALL[n % 2])).boot()
        assert device.model() == SMALL[n % 2].data


def test_when_no_record_can_be_written_the_model_runs_on(device):
    assert device.send(update(None, SMALL[0])) == Status.OK
    device.chip.worn_offset, device.chip.worn_size = device.layout.state.offset, 3 * 4096
    assert device.activate() == Status.WRITE
    assert device.send(update(None, SMALL[1])) == Status.WRITE
    assert device.model() == version(1).data
    device.boot()
    assert device.model() == version(1).data


def test_a_worn_slot_fails_the_update_and_not_the_device(device):
    device.chip.worn_offset, device.chip.worn_size = device.layout.slots[1].offset + 9000, 1
    assert device.send(update(None, version(2))) == Status.WRITE
    device.boot()
    assert device.model() == version(1).data


def test_state_of_a_newer_format_is_named_and_left_alone(device):
    at = device.record_offset()
    body = b"BST\2" + device.flash[at + 4 : at + 124]
    device.flash[at : at + 128] = body + struct.pack("<I", zlib.crc32(body))
    device.build_in(SMALL[0])
    assert (device.model(), device.report().reason) == (SMALL[0].data, Status.STATE_NEWER)
    assert device.refuses(update(None, SMALL[1])) == Status.STATE_NEWER


@pytest.mark.parametrize("slots", [1, 2])
def test_flash_that_drops_out_for_a_moment_needs_no_restart(slots):
    """The chip loses power in each operation in turn, while the processor runs on."""
    old, new = version(1, 8400), version(2, 8400)
    device = Device("stm32l4", slots, room=20_000).install(update(None, old))
    sent = update_for(device, old, new)
    device.lib.rig_save(device.c)
    for cut in itertools.count(1):
        device.lib.rig_restore(device.c)
        device.boot()
        device.chip.cut_in = device.chip.random = cut
        if device.lib.rig_install(device.c, sent, len(sent)) == Status.OK:
            break
        device.chip.off = 0
        if not device.report().trial:
            assert device.report().pending or device.send(sent) == Status.OK
            assert device.activate() == Status.OK
        assert device.call("confirm", 0) == Status.OK
        device.boot()
        assert (device.model(), device.report().trial) == (new.data, 0)
    assert cut > 70
