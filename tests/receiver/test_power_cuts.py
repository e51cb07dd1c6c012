"""A seeded part of the power-cut run. `python -m benchmarks.power_cuts` is all of it."""

from itertools import count

import pytest

from blobtool.blob import load_blob
from blobtool.update import StatusCode
from tests.receiver.rig import GEOMETRIES, Device, ffi
from tests.receiver.stories import STORIES, cut_storm, cut_through, trusting
from tests.receiver.updates import KEY, OTHER_KEY, release, update, version
from tests.support import corpus


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.long
def test_no_cut_loses_the_device(geometry, story):
    every = geometry in ("mx25r6435f", "lpc55s69")
    tally = cut_through(geometry, story, cuts=None if every else 25, seed=len(geometry))
    assert tally.broken is None, f"after a cut in operation {tally.broken_at}"
    assert tally.cuts - tally.cuts_in_recovery >= min(tally.operations, 20)
    assert tally.cuts_in_recovery > 0


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("geometry", ["mx25r6435f", "stm32l0", "stm32f4"])
def test_no_cut_loses_the_device_in_an_encrypted_update(geometry, story):
    tally = cut_through(geometry, story, cuts=20, encrypted=True)
    assert tally.broken is None, f"after a cut in operation {tally.broken_at}"
    assert tally.cuts_in_recovery > 0


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.long
def test_no_cut_loses_the_device_if_torn_records_pass_for_steady(story):
    assert cut_through("mx25r6435f", story, lib=trusting()).broken is None


@pytest.mark.parametrize("geometry", ["mx25r6435f", "stm32l4", "psoc6", "nrf54l", "stm32l0"])
def test_a_failing_supply_loses_no_record(geometry):
    tally = cut_storm(geometry, 1500)
    assert (tally.broken, tally.cuts) == (None, 1500)


@pytest.mark.parametrize("story", ["confirm", "in-place"])
def test_a_real_fine_tune_resumes_in_the_middle_of_its_tensors(story):
    old, new = (load_blob(corpus(f"pairs/resnet-int8-full/{n}.tflite")) for n in ("old", "new"))
    tally = cut_through("mx25r6435f", story, cuts=20, blobs=(old, old, new))
    assert tally.broken is None, f"after a cut in operation {tally.broken_at}"
    assert tally.most_resent > 4096


@pytest.mark.parametrize("action", ["clear", "retire-key"])
def test_a_release_without_a_patch_takes_effect_whole_or_not_at_all(action):
    model = version(1, 1024)
    device = Device("stm32l4").trust(OTHER_KEY, KEY).install(update(None, model, 1, KEY))
    sent = release(None, 2, KEY, action=action, retired_key=OTHER_KEY.public.id)
    after = (2, 0, None) if action == "clear" else (2, 1, model.data)
    device.lib.rig_save(device.c)
    seen = set()
    for seed in range(200):
        device.lib.rig_restore(device.c)
        device.boot()
        device.chip.cut_in, device.chip.random = 1 + seed % 4, seed
        assert device.send(sent) == StatusCode.WRITE
        device.boot()
        report = device.report()
        seen.add((report.keys[1].floor, report.keys[0].retired, device.model()))
    assert seen == {(1, 0, model.data), after}


# What a careless receiver would do: the story, and the file with its right and wrong text.
FLAWS = {
    "appends after a record that may be torn": (
        "confirm",
        ("records.c", "if (!p->settled ||", "if ((tries && !p->settled) ||"),
    ),
    "believes a record without its CRC": (
        "confirm",
        ("records.c", "blob_crc32(0, &record, RECORD_SIZE) != CRC_RESIDUE", "0"),
    ),
    "writes over the running model": (
        "confirm",
        (
            "models.c",
            "p->confirmed == slots + 1) return slots;",
            "p->confirmed == slots + 1) return slots + 1;",
        ),
    ),
    "does not record a trial": (
        "revert",
        ("models.c", "->index] = SLOT_TRIAL", "->index] = SLOT_CONFIRMED"),
    ),
    "resumes in a sector without erasing it again": (
        "confirm",
        ("resume.c", "return !into_sector(r, offset) ||", "return 1 ||"),
    ),
    "never takes a checkpoint": ("overwrite", ("resume.c", "return due &&", "return 0 &&")),
    "reuses a scratch bank before the journal lets go of it": (
        "in-place",
        ("one_slot.c", "if (job->made < end) {", "if (0) {"),
    ),
    "saves local weights over the last ones": (
        "revert",
        ("local.c", "if (number == 2)", "if (0)"),
    ),
}


@pytest.mark.parametrize("name", FLAWS)
def test_the_harness_catches_a_receiver_that(name):
    story, flaw = FLAWS[name]
    assert cut_through("mx25r6435f", story, lib=trusting(flaw)).broken


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("if (!anchor->serial) p->anchor = p->at;", "p->anchor = p->at; *anchor = p->record;"),
        ("if (!p->record.serial || p->record.repeat) return;", "return;"),
    ],
    ids=["spares only its bank", "reports it without writing it again"],
)
@pytest.mark.long
def test_a_storm_catches_a_receiver_that_reads_a_torn_record_and(right, wrong):
    tally = cut_storm("mx25r6435f", 200_000, lib=trusting(("records.c", right, wrong)))
    assert tally.broken
    assert cut_storm("mx25r6435f", tally.cuts, lib=trusting()).broken is None


@pytest.mark.long
def test_a_storm_catches_a_receiver_that_trusts_a_bank_whose_erase_was_cut():
    assert cut_storm("nrf52840", 1_000_000, lib=trusting()).broken


@pytest.mark.long
def test_a_long_storm_loses_neither_the_model_nor_a_finished_save():
    """Without the reads that test a record's steadiness, one cut in about 120,000 does."""
    assert cut_storm("rp2040", 200_000).broken is None


def test_a_glitch_in_reading_a_record_again_does_not_drop_it():
    device = Device().install(update(None, version(1, 1024)))
    newest, read, reads = device.config.memory.at, device.chip.flash.read, count()
    place = device.layout.state.offset + newest

    @ffi.callback("int(void *, uint32_t, uint8_t *, uint32_t)")
    def glitching(user, offset, to, size):
        return -1 if offset == place and next(reads) in (3, 9) else read(user, offset, to, size)

    device.chip.flash.read = glitching
    assert device.boot() == StatusCode.OK
    assert device.config.memory.at == newest and next(reads) > 9
