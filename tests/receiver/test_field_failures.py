"""Twelve failures that other updaters had in the field, numbered as the tests are.

1. MCUboot issue 1966: a torn marker in a revert matches no rule.
2. MCUboot issue 2217: a resumed swap uses a length of all ones.
3. MCUboot pull request 2832: an ECC error in the spare slot stops every boot.
4. MCUboot issue 713: a second write spoils ECC.
5. Zephyr issue 55965: an image is refused on every other try.
6. idf-extra-components issue 297: a patch names another base.
7. idf-extra-components issue 330: a misleading error comes a dozen bytes in.
8. idf-extra-components issue 605: the patch maker writes bad patches.
9. tflite-micro issue 418: an unaligned model faults.
10. sdk-nrf pull request 14684: one broken transfer blocks all later ones.
11. mbed-os-example-lorawan-fuota issue 4: a good signature covers a bad patch.
12. Seeed_Grove_Vision_AI_Module_V2 issue 63: models that are packed back to back fail.
"""

import random

import pytest

from blobtool.delta import apply
from blobtool.update import StatusCode, build_update, describe_status
from tests.receiver.rig import GEOMETRIES, Device, ffi, hex_of
from tests.receiver.updates import KEY, patch, release, update, update_for, version

V0, V1, V2, V3 = (version(n) for n in range(4))
SMALL = [version(n, 3000) for n in range(5)]


def test_1_any_bits_in_a_torn_record_of_a_revert_give_a_safe_state():
    device = Device().install(update(None, SMALL[0]))
    assert (device.send(update(None, SMALL[1])), device.activate()) == (0, 0)
    device.call("revert", 0, StatusCode.REJECTED, 0)
    at, chance = device.record_offset(), random.Random(1)
    whole = device.flash[at : at + 128]
    device.lib.rig_save(device.c)
    torn = [whole[:n].ljust(128, b"\xff") for n in range(128)]
    torn += [bytes(byte | chance.getrandbits(8) for byte in whole) for _ in range(100)]
    for record in [*torn, bytes(128)]:
        device.lib.rig_restore(device.c)
        device.flash[at : at + 128] = record
        device.boot()
        assert (device.model(), device.report().trial) == (SMALL[0].data, 0)


@pytest.mark.parametrize("slots", [1, 2])
def test_2_progress_survives_cuts_with_state_and_slots_on_unlike_flashes(slots):
    device, internal = Device(slots=slots), Device("stm32l4")
    device.layout.state = internal.layout.state
    device.boot()
    device.install(update(None, V1))
    sent = update_for(device, V1, V2)
    for each in device, internal:
        each.lib.rig_save(each.c)
    for cut in range(1, 60 if slots == 2 else 200, 4):
        for each in device, internal:
            each.lib.rig_restore(each.c)
        device.boot()
        internal.chip.cut_in = cut
        device.lib.rig_install(device.c, sent, len(sent))
        internal.chip.off = internal.chip.cut_in = 0
        assert (device.boot(), device.finish()) == (StatusCode.OK, StatusCode.OK)
        if device.model() != V2.data:
            assert device.model() == V1.data
            assert device.install(sent).model() == V2.data
    assert not internal.chip.violation


@pytest.mark.parametrize("place", ["spare slot", "its release", "old records"])
def test_3_what_cannot_be_read_counts_as_empty(device, place):
    device.install(update(V1, V2)).boot()
    spare = device.layout.slots[0].offset
    device.chip.bad_offset, device.chip.bad_size = {
        "spare slot": (spare + 25_000, 8),
        "its release": (spare + len(V1.data), 8),
        "old records": ((device.record_offset() // 4096 + 1) % 3 * 4096, 4096),
    }[place]
    assert (device.boot(), device.model()) == (StatusCode.OK, V2.data)
    assert device.install(update(V2, V3, target=V1)).model() == V3.data


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("write_size", [2**n for n in range(10)])
def test_4_every_write_unit_works_and_is_programmed_once(write_size, slots):
    """The model refuses a second write to a unit, and a write of part of one."""
    device = Device("lpc55s69", slots)
    geometry = device.lend(device.chip.geometry[0], "nor_geometry *")
    geometry.write_size = device.chip.flash.write_size = write_size
    device.chip.geometry = geometry
    device.boot()
    device.install(update(None, V1)).install(update_for(device, V1, V2)).boot()
    assert device.model() == V2.data


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_5_no_update_depends_on_what_the_last_attempt_left(geometry, slots):
    device = Device(geometry, slots).install(update(None, SMALL[0]))
    chance, blobs, now = random.Random(5), {blob.sha256: blob for blob in SMALL}, SMALL[0]
    for _ in range(25):
        new, other = chance.choice(SMALL), update_for(device, now, chance.choice(SMALL))
        if chance.random() < 0.4:
            device.send(other[: chance.randrange(len(other) + 1)])
        if chance.random() < 0.3:
            device.boot()
        target = blobs.get(hex_of(device.report().target))
        assert device.install(update_for(device, now, new, target=target)).model() == new.data
        now = new


def test_6_the_device_says_what_it_holds_and_refuses_another_base(device):
    device.install(update(V1, V2))
    assert device.refuses(update(V1, V3)) == StatusCode.BASE
    assert hex_of(device.report().active) == V2.sha256
    assert device.install(update(V2, V3)).model() == V3.data


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (lambda: V2.data, "does not start with a release"),
        (lambda: release(V2) + V2.data, "is not a patch"),
        (lambda: release(V2) + patch(V1, V2)[:2] + b"\x7f" + patch(V1, V2)[3:], "newer format"),
    ],
)
def test_7_a_wrong_stream_is_named_before_flash_is_touched(device, sent, words):
    assert words in describe_status(device.refuses(sent()))


def test_8_the_host_checks_a_patch_with_the_devices_own_decoder(device):
    made = patch(V1, V2)
    assert apply(V1.data, made) == device.install(release(V2) + made).model() == V2.data


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_9_nothing_precedes_a_blob_so_it_is_aligned(geometry):
    device = Device(geometry)
    device.chip.flash.mapped = ffi.NULL
    device.boot()
    for slot in device.layout.slots:
        model = device.install(update(None, SMALL[0])).hold()
        address = int(ffi.cast("uintptr_t", model.data))
        assert address == device.chip.flash.address + slot.offset
        assert address % 128 == 0


@pytest.mark.parametrize("slots", [1, 2])
def test_10_a_new_update_begins_from_any_point_of_an_interrupted_one(slots):
    device = Device(slots=slots).install(update(None, SMALL[0]))
    first, second = (update_for(device, SMALL[0], new) for new in SMALL[1:3])
    data = device.lend(first)
    for steps in range(100):
        given = ffi.new("blob_input *", (data, len(first) if steps % 2 else steps * 3, 0))
        device.call("begin")
        for _ in range(steps):
            device.call("step", given)
        assert device.send(second) == StatusCode.OK
        assert hex_of(device.report().pending) == SMALL[2].sha256


@pytest.mark.parametrize("slots", [1, 2])
def test_11_a_good_signature_does_not_save_a_patch_that_makes_other_bytes(slots):
    device = Device(slots=slots).trust(KEY).install(update(None, V1, 1, KEY))
    twin = version(7)
    assert len(twin.data) == len(V2.data)
    made = patch(V1, twin, device.report().window)
    made = made.replace(bytes.fromhex(twin.sha256), bytes.fromhex(V2.sha256))
    assert device.send(build_update(release(V2, 2, KEY), made)) == StatusCode.HASH
    assert (device.activate(), device.model()) == (StatusCode.NO_PENDING, V1.data)


def test_12_models_packed_back_to_back_off_sector_boundaries_are_refused():
    device = Device()
    first, second = device.layout.slots
    first.size = 50_000
    second.offset = first.offset + 50_000
    assert device.boot() == StatusCode.ALIGNMENT
