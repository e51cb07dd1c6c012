"""The log of state records: wear, worn and unreadable sectors, and newer formats."""

import itertools
import struct
import zlib

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import Device, ffi
from tests.receiver.updates import update, update_for, version

SMALL = [version(n, 1024) for n in range(2)]


def _resealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize("reboots", [False, True])
def test_wear_is_spread_over_the_whole_state_area(reboots):
    device = Device()
    device.layout.state.offset = device.layout.slots[0].offset + 4096
    device.layout.state.size, device.layout.slots[0].size = 8 * 4096, 4096
    assert device.boot() == StatusCode.OK
    wear = device.chip.wear = device.lend(len(device.flash) // 4096, "uint32_t[]")
    for n in range(200):
        assert device.install(update(None, SMALL[n % 2])).model() == SMALL[n % 2].data
        if reboots:
            device.boot()
    first = device.layout.state.offset // 4096
    counts = list(wear[first : first + 8])
    assert max(counts) - min(counts) <= 1
    assert sum(counts) <= (400 if reboots else 205)


@pytest.mark.parametrize("bank", range(3))
def test_a_worn_out_bank_is_passed_over(device, bank):
    device.chip.worn_offset, device.chip.worn_size = device.layout.state.offset + bank * 4096, 4096
    for n in range(8):
        device.install(update(None, SMALL[n % 2])).boot()
        assert device.model() == SMALL[n % 2].data


def test_when_no_record_can_be_written_the_model_runs_on(device):
    assert device.send(update(None, SMALL[0])) == StatusCode.OK
    device.chip.worn_offset, device.chip.worn_size = device.layout.state.offset, 3 * 4096
    assert device.activate() == StatusCode.WRITE
    assert device.send(update(None, SMALL[1])) == StatusCode.WRITE
    assert device.model() == version(1).data
    device.boot()
    assert device.model() == version(1).data


def test_a_worn_slot_fails_the_update_and_not_the_device(device):
    device.chip.worn_offset, device.chip.worn_size = device.layout.slots[1].offset + 9000, 1
    assert device.send(update(None, version(2))) == StatusCode.WRITE
    device.boot()
    assert device.model() == version(1).data


def test_state_of_a_newer_format_is_named_and_left_alone(device):
    at = device.record_offset()
    device.flash[at : at + 128] = _resealed(b"BST\2" + device.flash[at + 4 : at + 124])
    device.build_in(SMALL[0])
    assert (device.model(), device.report().reason) == (SMALL[0].data, StatusCode.STATE_NEWER)
    assert device.refuses(update(None, SMALL[1])) == StatusCode.STATE_NEWER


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
        if device.lib.rig_install(device.c, sent, len(sent)) == StatusCode.OK:
            break
        device.chip.off = 0
        if not device.report().trial:
            assert device.report().pending or device.send(sent) == StatusCode.OK
            assert device.activate() == StatusCode.OK
        assert device.call("confirm", 0) == StatusCode.OK
        device.boot()
        assert (device.model(), device.report().trial) == (new.data, 0)
    assert cut > 70


def test_a_confirm_that_one_boot_saw_is_not_taken_back_by_the_next(device):
    device.boot()
    device.install(update(None, SMALL[0]))
    repeat = device.record_offset()
    device.flash[repeat : repeat + 128] = b"\xff" * 128
    device.boot()
    device.damage(device.layout.state, repeat - 128)
    device.boot()
    assert (device.model(), device.report().reason) == (SMALL[0].data, StatusCode.OK)


def test_a_write_that_fails_silently_is_noticed(device):
    lie = ffi.callback("int(void *, uint32_t, uint8_t *, uint32_t)", lambda *_: 0)
    device.chip.flash.program = lie
    assert device.send(update(None, SMALL[0])) == StatusCode.WRITE
    assert device.model() == version(1).data


def _checkpointed(slots):
    """A device whose newest record has a checkpoint, and the update that it is in."""
    device = Device(slots=slots).install(update(None, version(1)))
    sent = update_for(device, version(1), version(2))
    if slots == 2:
        assert device.send(sent[:-500]) == StatusCode.NEED_INPUT
    else:
        assert (device.send(sent), device.call("activate", 0)) == (StatusCode.OK, StatusCode.BUSY)
        while device.config.memory[0].record.journal.made < 20_480:
            device.call("step", ffi.NULL)
    return device, sent


def test_a_lone_record_whose_checkpoint_is_half_erased_is_passed_over():
    device, _ = _checkpointed(1)
    second = device.record_offset()
    assert second % 4096 == 3072 + 128
    device.damage(device.layout.state, second)
    device.damage(device.layout.state, second - 2000)
    assert (device.boot(), device.finish()) == (StatusCode.OK, StatusCode.OK)
    assert device.model() == version(2).data


@pytest.mark.parametrize(("slots", "saving"), [(2, StatusCode.OK), (1, StatusCode.WRITE)])
def test_an_unreadable_checkpoint_is_given_up_only_if_the_update_can_start_again(slots, saving):
    device, sent = _checkpointed(slots)
    at = device.record_offset()
    device.flash[at : at + 128] = _resealed(device.flash[at : at + 114] + bytes(10))  # no repeat
    device.chip.bad_offset, device.chip.bad_size = at - 2000, 1
    device.build_in(SMALL[0])
    assert device.call("local_save", 0, ffi.NULL, 0, 1, 1) == saving
    device.chip.bad_size = 0
    assert (device.boot(), device.finish()) == (StatusCode.OK, StatusCode.OK)
    assert (device.install(sent) if slots == 2 else device).model() == version(2).data


def test_a_new_bank_outranks_a_torn_record_that_boot_could_not_see(device):
    last = device.config.memory[0].record.serial
    device.boot()
    assert device.send(update(None, SMALL[0])[:-10]) == StatusCode.NEED_INPUT
    second = device.record_offset()
    assert struct.unpack("<I", device.flash[second - 124 : second - 120]) == (last + 2,)


def test_boot_reads_only_the_records_again_that_could_be_its_anchor(device):
    for n in range(11):
        device.install(update(None, SMALL[n % 2]))
    read, state, reads = device.chip.flash.read, device.layout.state, []

    @ffi.callback("int(void *, uint32_t, uint8_t *, uint32_t)")
    def counting(user, offset, to, size):
        reads.append(offset - state.offset in range(state.size))
        return read(user, offset, to, size)

    device.chip.flash.read = counting
    assert device.boot() == StatusCode.OK
    assert 24 + 32 <= sum(reads) <= 24 + 2 * 32
