"""The receiver with codec 2: power cuts, one slot, kept sectors and encryption."""

import functools

import pytest

from blobtool.blob import pack
from blobtool.delta import read_header
from blobtool.delta.patch import load_pair
from blobtool.update import StatusCode
from tests.delta.npu_cases import fine_tuned, program, sides, tflite
from tests.receiver.rig import Device, library
from tests.receiver.stories import cut_through
from tests.receiver.updates import patch, update, update_for, version
from tests.support import corpus


def with_codec_2():
    return library("-DBLOB_WITH_ETHOS_U=1")


@functools.cache
def made_up():
    """Frozen layers, a layer that is nearly all zeros, and enough change for checkpoints."""
    frozen = [fine_tuned(64, 200, seed=9)[0]] * 2
    layers = sides(frozen, fine_tuned(64, 400, kept=0.0002), fine_tuned(128, 320, seed=1))
    return tuple(pack(tflite(program(side))) for side in layers)


@pytest.mark.parametrize("encrypted", [False, True])
@pytest.mark.parametrize("story", ["confirm", "in-place", "overwrite"])
@pytest.mark.parametrize("geometry", ["mx25r6435f", "lpc55s69"])
@pytest.mark.long
def test_no_cut_loses_the_device(geometry, story, encrypted):
    old, new = made_up()
    assert read_header(patch(None if story == "overwrite" else old, new)).codec == 2
    options = {"cuts": 12, "lib": with_codec_2(), "encrypted": encrypted}
    tally = cut_through(geometry, story, blobs=(old, old, new), **options)
    assert tally.broken is None, f"after a cut in operation {tally.broken_at}"
    assert tally.cuts >= 12


@pytest.mark.parametrize("story", ["confirm", "in-place"])
@pytest.mark.long
def test_vela_s_own_streams_resume_in_their_middle(story):
    old, new = load_pair(
        *(corpus(f"ethos-u/resnet-int8-full-u55-128/{n}.tflite") for n in ("old", "new"))
    )
    tally = cut_through("mx25r6435f", story, cuts=15, lib=with_codec_2(), blobs=(old, old, new))
    assert tally.broken is None, f"after a cut in operation {tally.broken_at}"
    assert 4096 < tally.most_resent < len(patch(old, new))


@pytest.mark.parametrize("slots", [1, 2])
def test_the_sectors_of_frozen_layers_are_kept(slots):
    old, new = made_up()

    def erases(**options):
        device = Device(slots=slots, lib=with_codec_2())
        for sequence in range(1, slots + 1):
            device.install(update(None, old, sequence))
        before = device.chip.erases
        assert device.install(update_for(device, old, new, 3, **options)).model() == new.data
        return device.chip.erases - before

    assert erases(target=old) < erases()


def test_a_device_reports_its_codec_and_refuses_a_higher_one():
    new = made_up()[1]
    plain = Device().install(update(None, version(1, 1024)))
    assert plain.refuses(update(None, new, 2)) == StatusCode.CODEC
    devices = plain, Device(lib=with_codec_2())
    assert [device.tell().abilities.formats.codec for device in devices] == [1, 2]


def test_firmware_with_codec_2_takes_codec_1():
    old, new = version(1, 1024), version(2, 1024)
    device = Device(lib=with_codec_2()).install(update(None, old)).install(update(old, new, 2))
    assert device.model() == new.data


def test_firmware_that_lost_codec_2_does_not_start_on_a_staged_patch():
    old, new = made_up()
    before, after = Device(slots=1, lib=with_codec_2()), Device(slots=1)
    before.install(update(None, old))
    assert before.send(update_for(before, old, new, 2)) == StatusCode.OK
    after.flash[:] = before.flash[:]
    assert (after.boot(), after.activate(), after.model()) == (
        StatusCode.OK,
        StatusCode.CODEC,
        old.data,
    )
