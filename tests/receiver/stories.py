"""The stories that the power-cut harness (firmware/tests/power_cuts.h) plays."""

from dataclasses import dataclass

from blobtool.blob import load_blob
from blobtool.update import encrypt_update
from tests.receiver.rig import ALLOW_OVERWRITE, Device, ffi, library
from tests.receiver.updates import KEY, SECRET, update, update_for, version
from tests.support import ROOT

# The number of slots, and what happens.
STORIES = {
    "confirm": (2, "a delta with kept sectors is confirmed"),
    "revert": (2, "a real model's delta against the built-in model fails its self-test"),
    "in-place": (1, "a staged delta with kept sectors is applied and confirmed"),
    "overwrite": (1, "a full image replaces the model"),
}


def trusting(flaw=None):
    """The receiver without its repeated reads, which hide most torn records from the rest of it."""
    return library("-DREREADS=0", flaw=flaw)


@dataclass(frozen=True)
class Tally:
    operations: int
    cuts: int
    cuts_in_recovery: int
    most_resent: int
    broken: str | None
    broken_at: int


def _tally(counted):
    broken = ffi.string(counted.broken).decode() if counted.broken else None
    numbers = counted.operations, counted.cuts, counted.cuts_in_recovery, counted.most_resent
    return Tally(*numbers, broken, counted.broken_at)


def _bytes(device, data):
    return device.lend(data), len(data)


def examples():
    return (load_blob(ROOT / f"examples/digits-int8-v{n}.tflite") for n in (1, 2))


def _stage(geometry, name, lib, blobs, encrypted):
    """A device at the start of the story, and the story."""
    slots = STORIES[name][0]
    sector = Device(geometry, lib=lib).chip.flash.sector_size
    unit = max(sector, 20_480)
    spare, old, new = blobs or (version(n, unit) for n in range(3))
    device = Device(geometry, slots, room=max(unit * 5 // 2, len(new.data)), lib=lib).trust(KEY)
    story = ffi.new("cut_story *", {"old_floor": 2, "next_floor": 3})
    if name == "revert":
        old, new = examples()
        device.build_in(old)
        story.reverts, story.old_floor = 1, 0
    else:
        if slots == 2:
            device.install(update(None, spare, 1, KEY))
        device.install(update(None, old, 2, KEY))
    if name == "overwrite":
        device.config.allow |= ALLOW_OVERWRITE
        story.overwrites = 1
        sent = update(None, new, 3, KEY)
    else:
        sent = update_for(device, old, new, 3, KEY, target=spare if slots == 2 else old)
    if encrypted:
        device.decrypt_with(SECRET)
        sent = encrypt_update(sent, SECRET)
    story.old, story.next = _bytes(device, old.data), _bytes(device, new.data)
    story.update = _bytes(device, sent)
    return device, story


def cut_through(geometry, name, *, cuts=None, seed=0, lib=None, blobs=None, encrypted=False):
    """Cut first in every operation, or in about `cuts` of them, evenly spread.

    `blobs` are three versions, to use in place of made-up ones.
    """
    device, story = _stage(geometry, name, lib, blobs, encrypted)
    counted = ffi.new("cut_tally *")
    device.lib.cut_through(device.c, story, cuts or 0, seed, counted)
    return _tally(counted)


def cut_storm(geometry, lives, *, seed=0, lib=None):
    model = version(0, 2048)
    device = Device(geometry, room=8192, lib=lib).install(update(None, model))
    counted = ffi.new("cut_tally *")
    blob = ffi.new("rig_bytes *", _bytes(device, model.data))
    device.lib.cut_storm(device.c, blob, lives, seed, counted)
    return _tally(counted)
