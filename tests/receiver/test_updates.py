"""Taking an update's bytes: any transport, kept sectors, resuming, and refusals."""

import pytest

from blobtool.update import StatusCode, build_update, update_prefix
from tests.receiver.rig import ALLOW_READ, GEOMETRIES, Device, ffi, hex_of, library
from tests.receiver.updates import KEY, patch, release, update, update_for, version

V0, V1, V2, V3 = (version(n) for n in range(4))


@pytest.mark.parametrize("piece", [1, 7, 4096, 10**6])
def test_bytes_may_come_in_pieces_of_any_size(device, piece):
    device.c.piece = piece
    assert device.install(update(V1, V2) + b"trailing").model() == V2.data


def test_a_release_and_a_patch_need_no_plan(device):
    assert device.install(release(V2) + patch(V1, V2)).model() == V2.data


def test_input_from_past_the_wanted_offset_is_left_alone(device):
    data = device.lend(update(V1, V2))
    given = ffi.new("blob_input *", (data + 10, 100, 10))
    assert device.call("begin") == StatusCode.OK
    assert device.call("step", given) == StatusCode.NEED_INPUT
    assert (given.size, device.lib.blob_offset(device.c.receiver)) == (100, 0)


def test_a_finished_update_has_taken_all_its_bytes(device, one_slot):
    for each in device, one_slot:
        sent = update_for(each, V1, V2)
        assert each.send(sent) == StatusCode.OK
        assert each.lib.blob_offset(each.c.receiver) == len(sent)


@pytest.mark.parametrize("slots", [1, 2])
def test_a_step_is_bounded(slots):
    device = Device(slots=slots).install(update(None, V1))
    device.install(update_for(device, V1, V2))
    checkpoint = 1 + 3072 // 256 + 2
    assert device.c.most_work <= 2 + checkpoint


def _bad_updates():
    good, head = update(V1, V2), len(release(V2))
    return {
        StatusCode.FOREIGN: patch(V1, V2),
        StatusCode.PRODUCT: update(V1, V2, product="other"),
        StatusCode.PARTITION: update(V1, V2, partition="other"),
        StatusCode.TOO_LARGE: update(V1, V2, size=69_632 - head + 1),
        StatusCode.BASE: update(V0, V2),
        StatusCode.MISMATCH: release(V3) + patch(V1, V2),
        StatusCode.NOT_PATCH: release(V2) + V2.data,
        StatusCode.CODEC: good[: head + 4] + b"\2" + good[head + 5 :],
        StatusCode.PATCH: good[: head + 5] + b"\xff" + good[head + 6 :],
    }


def test_a_bad_head_is_refused_before_any_write(device):
    for status, sent in _bad_updates().items():
        assert device.refuses(sent) == status
        assert device.finish() == status
    assert device.model() == V1.data


def test_a_base_that_decayed_since_boot_is_refused_before_any_write(device):
    device.damage(device.layout.slots[0], 30_000)
    assert device.refuses(update(V1, V2)) == StatusCode.BASE
    assert device.install(update(None, V2)).model() == V2.data


def test_a_blob_may_fill_its_slot_up_to_the_release():
    size = len(V1.data) + len(release(V1))
    blob = version(1, 20_480 + 128)
    device = Device("stm32l0", room=size - 320)
    assert 0 <= device.layout.slots[0].size - size < 128
    assert device.install(update(None, V1)).model() == V1.data
    assert device.refuses(update(None, blob)) == StatusCode.TOO_LARGE


def _slot_erases(device, sent):
    wear = device.chip.wear = device.lend(len(device.flash) // 128, "uint32_t[]")
    slot = device.layout.slots[device.report().target_slot]
    before = device.chip.erases
    assert device.send(sent) == StatusCode.OK
    assert device.lib.blob_erases(device.c.receiver) == device.chip.erases - before
    assert device.activate() == StatusCode.OK
    return [n for n in range(slot.size // 4096) if wear[slot.offset // 4096 + n]]


@pytest.mark.parametrize("slots", [1, 2])
def test_marked_sectors_are_not_erased(slots):
    device = (
        Device(slots=slots)
        .install(update(None, V0))
        .install(update(None, V1, window=8192 * (slots == 1)))
    )
    sent = update_for(device, V1, V2, target=V0 if slots == 2 else V1)
    assert _slot_erases(device, sent) == [0, 1, 2, 3, 4, 10, 11]
    assert device.model() == V2.data


@pytest.mark.parametrize("trouble", ["other blob", "unfinished", "decayed"])
def test_marks_count_only_against_the_recorded_complete_blob(device, trouble):
    device.install(update(V1, V2))
    if trouble == "unfinished":
        assert device.send(update(V2, V0)[:200]) == StatusCode.NEED_INPUT
    if trouble == "decayed":
        device.damage(device.layout.slots[0], 30_000)
    sent = update(V2, V3, target=V0 if trouble == "other blob" else V1)
    assert _slot_erases(device, sent) == list(range(12))
    assert device.model() == V3.data


@pytest.mark.parametrize("slots", [1, 2])
def test_false_marks_cost_only_the_attempt(slots):
    device = Device(slots=slots).install(update(None, V1))
    device.install(update_for(device, V1, V2))
    target = (V2 if slots == 1 else V1).data
    made = patch(V2, V3, device.report().window)
    lie = build_update(release(V3), made, target=target, result=target)
    assert device.send(lie) == StatusCode.HASH
    assert device.model() == V2.data
    assert device.install(update_for(device, V2, V3)).model() == V3.data


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_a_cut_link_resumes_within_16_kib(geometry, slots):
    device = Device(geometry, slots, room=131_072).install(update(None, V1))
    large = version(2, 40_960)
    sent = update_for(device, None, large)
    device.c.furthest = 0
    for end in range(3000, len(sent), 3000):
        assert device.send(sent[:end]) == StatusCode.NEED_INPUT
        assert device.report().updating
        assert device.c.resent <= 12_288
    assert device.install(sent).model() == large.data


def _interrupted(device, sent):
    device.c.furthest = 0
    assert device.send(sent[:-500]) == StatusCode.NEED_INPUT
    assert device.boot() == StatusCode.OK


def test_resuming_survives_a_new_signature():
    device = Device().trust(KEY).install(update(None, V1, 1, KEY))
    _interrupted(device, update(V1, V2, 2, KEY))
    sent = update(V1, V2, 3, KEY)
    assert device.install(sent).model() == V2.data
    assert device.c.resent < len(sent) - 7168


def test_resuming_is_bound_to_one_patch_even_under_the_same_header(device):
    _interrupted(device, update_prefix(release(V2), "ab" * 32) + patch(V1, V2))
    sent = update(V1, V2)
    assert device.install(sent).model() == V2.data
    assert device.c.resent == len(sent) - 500


def test_bytes_damaged_on_the_way_do_not_spoil_the_next_try(device):
    sent = update(V1, V2)
    assert device.send(sent[:3000] + b"wrong" + sent[3005:]) in (StatusCode.HASH, StatusCode.PATCH)
    assert not device.report().updating
    assert device.install(sent).model() == V2.data


def test_a_transport_that_cannot_seek_just_sends_everything_again(device):
    sent = update(V1, V2)
    _interrupted(device, sent)
    given = ffi.new("blob_input *", (device.lend(sent), len(sent), 0))
    device.call("begin")
    while (status := device.call("step", given)) == StatusCode.BUSY:
        pass
    assert (status, given.size) == (StatusCode.OK, 0)
    assert hex_of(device.report().pending) == V2.sha256


def test_a_damaged_checkpoint_only_costs_a_fresh_start(device):
    sent = update(V1, V2)
    _interrupted(device, sent)
    device.damage(device.layout.state, device.config.memory[0].at // 4096 * 4096 + 100)
    assert device.install(sent).model() == V2.data


def test_reading_back_is_off_until_allowed(device):
    to = ffi.new("uint8_t[]", 100)
    assert device.call("read", 0, 0, to, 100) == StatusCode.FORBIDDEN
    device.config.allow |= ALLOW_READ
    assert device.call("read", 0, 500, to, 100) == StatusCode.OK
    assert bytes(to) == V1.data[500:600]
    for offset in len(V1.data) - 99, 2**32 - 1:
        assert device.call("read", 0, offset, to, 100) == StatusCode.RANGE


def test_partitions_are_updated_apart_even_in_the_middle_of_each_other():
    device = Device(partitions=2).install(update(None, V1))
    assert device.send(update(None, V3, partition="second")) == StatusCode.OK
    sent = update(V1, V2)
    assert device.send(sent[:5001]) == StatusCode.NEED_INPUT
    assert (device.activate(1), device.call("confirm", 1)) == (StatusCode.OK, StatusCode.OK)
    rest = ffi.new("blob_input *", (device.lend(sent[5001:]), len(sent) - 5001, 5001))
    while (status := device.call("step", rest)) == StatusCode.BUSY:
        pass
    assert (status, device.activate(), device.call("confirm", 0)) == (StatusCode.OK,) * 3
    device.boot()
    assert (device.model(0), device.model(1)) == (V2.data, V3.data)
    assert device.call("confirm", 2) == StatusCode.RANGE


def test_every_feature_compiles_out():
    flags = [f"-DBLOB_WITH_{name}=0" for name in ("ONE_SLOT", "RESUME", "KEEP", "READ")]
    lib = library("-O0", *flags)
    assert Device(slots=1, lib=lib).booted == StatusCode.COMPILED_OUT
    device = Device(lib=lib).install(update(None, V1)).install(update(V1, V2))
    sent = update(V2, V3, target=V1)
    _interrupted(device, sent)
    assert _slot_erases(device, sent) == list(range(12))
    assert device.model() == V3.data
    device.config.allow |= ALLOW_READ
    assert device.call("read", 0, 0, device.lend(1), 1) == StatusCode.FORBIDDEN
