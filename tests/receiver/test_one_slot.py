"""Updating in place: staging, the dry run, the journal, and the destructive full image."""

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import ALLOW_OVERWRITE, Device, ffi, hex_of
from tests.receiver.updates import update, update_for, version

V0, V1, V2, V3 = (version(n) for n in range(4))


def _staged(device):
    assert device.send(update_for(device, V1, V2)) == StatusCode.OK


def _half_applied(device):
    _staged(device)
    assert device.call("activate", 0) == StatusCode.BUSY
    while device.config.memory[0].record.journal.copied < 8192:
        assert device.call("step", ffi.NULL) == StatusCode.BUSY


def test_the_old_model_runs_until_the_application_lets_go_and_activates(one_slot):
    model = one_slot.hold()
    address = model.data
    _staged(one_slot)
    assert one_slot.activate() == StatusCode.HELD
    one_slot.boot()
    assert (one_slot.model(), hex_of(one_slot.report().pending)) == (V1.data, V2.sha256)
    assert one_slot.call("activate", 0) == StatusCode.BUSY
    assert (one_slot.model(), one_slot.report().updating) == (None, 1)
    assert one_slot.finish() == StatusCode.OK
    assert (one_slot.model(), one_slot.hold().data) == (V2.data, address)


@pytest.mark.parametrize("unit", [2048, 9000, 26_000])
def test_a_blob_may_shrink_or_grow(one_slot, unit):
    other = version(2, unit)
    assert one_slot.install(update_for(one_slot, V1, other)).model() == other.data


def test_the_dry_run_keeps_a_damaged_patch_from_the_slot(one_slot):
    sent = update_for(one_slot, V1, V2)
    for at in 1000, len(sent) - 40:
        assert one_slot.send(sent[:at] + b"wrong" + sent[at + 5 :]) in (
            StatusCode.HASH,
            StatusCode.PATCH,
        )
        assert one_slot.activate() == StatusCode.NO_PENDING
        assert one_slot.model() == V1.data


def test_a_staged_patch_that_decayed_is_dropped_with_the_old_model_intact(one_slot):
    _staged(one_slot)
    one_slot.damage(one_slot.layout.staging, 5000)
    assert (one_slot.activate(), one_slot.model()) == (StatusCode.HASH, V1.data)
    one_slot.boot()
    report = one_slot.report()
    assert (report.reason, hex_of(report.dropped)) == (StatusCode.HASH, V2.sha256)


def test_a_patch_for_two_slots_or_a_wider_window_is_refused(one_slot):
    assert one_slot.report().window == 8192
    assert one_slot.refuses(update(V1, V2)) == StatusCode.PROFILE
    assert one_slot.refuses(update(V1, V2, window=16384)) == StatusCode.PROFILE
    assert one_slot.install(update(V1, V2, window=4096)).model() == V2.data


def test_a_patch_that_does_not_fit_is_refused_unless_the_firmware_allows_overwriting(one_slot):
    one_slot.layout.staging.size = 8192
    one_slot.boot()
    assert not one_slot.report().direct
    assert one_slot.refuses(update_for(one_slot, None, V2)) == StatusCode.STAGING
    one_slot.config.allow |= ALLOW_OVERWRITE
    assert one_slot.report().direct
    assert one_slot.refuses(update_for(one_slot, V1, V2)) == StatusCode.STAGING
    model = one_slot.hold()
    assert one_slot.refuses(update(None, V2)) == StatusCode.HELD
    one_slot.let_go(model)
    assert one_slot.install(update(None, V2)).model() == V2.data


def test_the_built_in_model_stands_in_while_the_slot_is_rewritten(one_slot):
    _half_applied(one_slot.build_in(V0))
    one_slot.boot()
    assert (one_slot.model(), one_slot.report().updating) == (V0.data, 1)
    assert one_slot.send(update(None, V3)) == StatusCode.APPLYING
    assert (one_slot.finish(), one_slot.model()) == (StatusCode.OK, V2.data)


def test_a_read_that_fails_for_a_while_only_delays_the_update(one_slot):
    _half_applied(one_slot)
    one_slot.chip.bad_offset, one_slot.chip.bad_size = one_slot.layout.staging.offset, 16384
    assert [one_slot.finish(), one_slot.activate(), one_slot.activate()] == [StatusCode.READ] * 3
    assert (one_slot.activate(), one_slot.report().reason) == (
        StatusCode.NO_PENDING,
        StatusCode.READ,
    )
    one_slot.chip.bad_size = 0
    one_slot.boot()
    assert (one_slot.finish(), one_slot.model()) == (StatusCode.OK, V2.data)


def test_an_update_that_cannot_be_finished_leaves_a_device_that_takes_a_full_image(one_slot):
    _half_applied(one_slot)
    one_slot.damage(one_slot.layout.staging, 5000)
    one_slot.boot()
    assert (one_slot.finish(), one_slot.model()) == (StatusCode.HASH, None)
    assert one_slot.install(update(None, V3)).model() == V3.data


def test_a_trial_outlasts_restarts_but_not_a_crash_loop(one_slot):
    _staged(one_slot.build_in(V0))
    one_slot.activate()
    for _ in range(7):
        one_slot.boot()
        assert (one_slot.model(), one_slot.report().trial) == (V2.data, 1)
    one_slot.boot()
    assert (one_slot.model(), one_slot.report().reason) == (V0.data, StatusCode.NOT_CONFIRMED)
    assert one_slot.install(update(V0, V3)).model() == V3.data


def test_activating_interrupts_another_partitions_transfer_and_says_so():
    device = Device(slots=1, partitions=2).install(update(None, V1))
    _staged(device)
    other = update(None, V3, partition="second")
    assert device.send(other[:9000]) == StatusCode.NEED_INPUT
    assert (device.activate(), device.model()) == (StatusCode.INTERRUPTED, V2.data)
    assert (device.send(other), device.activate(1), device.model(1)) == (0, 0, V3.data)


def test_small_updates_take_turns_on_the_scratch_sectors():
    small = [version(n, 1024) for n in range(2)]
    device = Device(slots=1).install(update(None, small[0]))
    wear = device.chip.wear = device.lend(len(device.flash) // 4096, "uint32_t[]")
    for n in range(30):
        device.install(update_for(device, small[n % 2], small[1 - n % 2]))
    first = device.layout.scratch.offset // 4096
    assert list(wear[first : first + 3]) == [20, 20, 20]
