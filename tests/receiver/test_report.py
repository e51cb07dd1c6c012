"""What the report says of the running model, and copies of models in flash that is not mapped."""

import random

import pytest

from blobtool.blob import PackOptions, Probe, pack
from blobtool.blob.probe import Sample
from blobtool.release import Needs
from blobtool.update import StatusCode
from tests.receiver.rig import Device, ffi
from tests.receiver.updates import KEY, OTHER_KEY, release, update, update_for, version
from tests.support import ROOT

MODEL = (ROOT / "examples/digits-int8-v1.tflite").read_bytes()
NEEDS = Needs("tflite", None, None, "0123456789abcdef", None, None, ("ADD", "SOFTMAX"), 9000)
PROBE = Probe((Sample("int8", bytes(64)),), (Sample("int8", bytes(10), 1.0),))
RAW = PackOptions(raw=True)
ALL = ("keys", "attached files", "a self-test", "pack options")


@pytest.mark.parametrize("built_in", [False, True])
@pytest.mark.parametrize(
    ("options", "extras", "settings"),
    [
        (None, {}, ()),
        (RAW, {}, ()),
        (RAW, {"keys": {"threshold": 0.5}}, ("keys",)),
        (None, {"keys": {"labels": list("0123456789")}}, ("keys",)),
        (None, {"attachments": {"eight.ch": bytes(16)}}, ("attached files",)),
        (None, {"probe": PROBE}, ("a self-test",)),
        (PackOptions(weights_only=True), {}, ("pack options",)),
        (PackOptions(64), {"keys": {"a": "b"}, "attachments": {"c": b""}, "probe": PROBE}, ALL),
    ],
)
def test_the_report_says_which_settings_the_model_has(options, extras, settings, built_in):
    blob = pack(MODEL, options, **extras)
    device = Device().build_in(blob) if built_in else Device().install(update(None, blob))
    running = device.tell().running["model"]
    assert (running.settings, running.needs) == (settings, None if built_in else Needs())


@pytest.mark.parametrize("key", [None, KEY])
@pytest.mark.parametrize("geometry", ["mx25r6435f", "lpc55s69"])
def test_the_report_has_the_needs_of_the_running_model(geometry, key):
    device = Device(geometry).trust(key) if key else Device(geometry)
    device.install(update(None, version(1), 1, key, needs=NEEDS))
    assert device.send(update(None, version(2), 2, key)) == StatusCode.OK
    assert device.tell().running["model"].needs == NEEDS


def test_flash_that_fails_under_the_model_does_not_silence_the_device():
    device = Device().install(update(None, version(1), needs=NEEDS))
    end = device.layout.slots[0].offset + len(version(1).data)
    for at in range(end - 60, end + 95):
        device.chip.bad_offset, device.chip.bad_size = at, 1
        assert device.tell().abilities.partition().active == version(1).sha256


def test_no_blob_keeps_the_report_from_ending():
    good, chance = pack(bytes(range(64)), RAW, keys={"a": 1, "b": [2, 3]}).data, random.Random(0)
    device = Device().install(update(None, pack(good)))
    for _ in range(500):
        damaged = bytearray(good)
        at = 4 * chance.randrange(len(good) // 4)
        damaged[at : at + 4] = (-8 * chance.randrange(8) % 2**32).to_bytes(4, "little")
        start = device.layout.slots[0].offset
        device.flash[start : start + len(good)] = damaged
        assert device.tell().running["model"].size == len(good)


def test_a_retired_key_and_a_cleared_partition_show_in_the_report():
    device = Device().trust(OTHER_KEY, KEY).install(update(None, version(1), 1, KEY))
    retire = release(None, 2, KEY, action="retire-key", retired_key=OTHER_KEY.public.id)
    assert (
        device.send(retire) == device.send(release(None, 3, KEY, action="clear")) == StatusCode.OK
    )
    device.boot()
    abilities = device.tell().abilities
    assert abilities.key_ids == (KEY.public.id,)
    assert abilities.retired_key_ids == (OTHER_KEY.public.id,)
    partition = abilities.partition()
    assert (partition.active, partition.spare, partition.floors) == (None, None, {KEY.public.id: 3})


def _copy(device, size=1 << 16):
    """The status of blob_copy_model, and the bytes that the model then points at."""
    model, ram = device.hold(), device.lend(size)
    status = device.call("copy_model", model, ram, size)
    copy = ffi.buffer(ram, model.size)[:] if model.data == ram else None
    device.let_go(model)
    return status, copy


def _unmapped(slots):
    """The model's address is then no memory at all, so a read through it would crash."""
    device = Device(slots=slots)
    device.chip.flash.mapped, device.chip.flash.address = ffi.NULL, 0
    assert device.boot() == StatusCode.OK
    return device.install(update(None, version(1)))


@pytest.mark.parametrize("slots", [1, 2])
def test_unmapped_flash_takes_a_delta_while_its_model_is_copied_between_any_two_steps(slots):
    device = _unmapped(slots)
    sent = update_for(device, version(1), version(2))
    rest, seen = ffi.new("blob_input *", (device.lend(sent), len(sent), 0)), set()
    device.call("begin")
    while (status := device.call("step", rest)) == StatusCode.BUSY:
        seen.add(_copy(device))
    assert seen == {(StatusCode.OK, version(1).data), (StatusCode.BUSY, None)}
    assert (status, device.activate()) == (StatusCode.OK, StatusCode.OK)
    assert _copy(device) == (StatusCode.OK, version(2).data)
    assert device.tell().running["model"].settings == ()


def test_a_copy_is_checked_where_it_will_run():
    device = _unmapped(2)
    assert _copy(device, len(version(1).data) - 1) == (StatusCode.TOO_LARGE, None)
    device.damage(device.layout.slots[0], 5000)
    assert _copy(device) == (StatusCode.HASH, None)
    assert _copy(Device()) == (StatusCode.NO_MODEL, None)


def test_a_mapping_may_move_from_one_boot_to_the_next(device):
    window = device.lend(device.flash[:])
    device.chip.flash.mapped = window
    assert device.boot() == StatusCode.OK
    assert device.hold().data == window + device.layout.slots[0].offset
    assert device.tell().running["model"].address == 0x90000000 + device.layout.slots[0].offset
