"""Encrypted updates, on the real receiver."""

import random

import pytest

from blobtool.blob import PackOptions, pack
from blobtool.update import EncryptionKey, StatusCode, encrypt_update
from tests.receiver.rig import Device, ffi, library
from tests.receiver.updates import KEY, SECRET, patch, release, update, update_for, version
from tests.released import build as released

V1, V2, V3 = (version(n) for n in (1, 2, 3))
RELEASE = len(release(V2))
FIRST_PIECE, SEALED = RELEASE + 30, 1024 + 16


def _device(slots=2):
    return Device(slots=slots).install(update(None, V1)).decrypt_with(SECRET)


def _sealed(*arguments, **options):
    return encrypt_update(update(*arguments, **options), SECRET)


def _piece(number):
    return slice(FIRST_PIECE + number * SEALED, FIRST_PIECE + (number + 1) * SEALED)


def _flipped(sent, at):
    return sent[:at] + bytes([sent[at] ^ 1]) + sent[at + 1 :]


@pytest.mark.parametrize("piece", [1, 7, 1040, 100_000])
@pytest.mark.parametrize("slots", [1, 2])
def test_an_encrypted_delta_installs_however_the_transport_cuts_it(slots, piece):
    device = _device(slots)
    device.c.piece = piece
    sent = encrypt_update(update_for(device, V1, V2, target=V1), SECRET)
    assert device.install(sent + b"trailing").model() == V2.data
    assert device.tell().abilities.encryption_key_id == SECRET.id


def test_a_patch_may_end_anywhere_in_a_piece():
    device, ends = _device(), set()
    blob = pack(random.Random(0).randbytes(875), PackOptions(raw=True))
    for size in range(14, 57):
        plan = (b"BPLN\1" + bytes([size])).ljust(size, b"\0") + patch(None, blob)
        ends.add(len(plan) % 1024)
        assert device.install(encrypt_update(release(blob) + plan, SECRET)).model() == blob.data
    assert {1023, 0, 1} <= ends


def test_what_is_not_encrypted_for_its_key_is_refused_before_any_write():
    device, plain = _device(), update(V1, V2)
    assert device.refuses(plain) == StatusCode.NOT_ENCRYPTED
    assert device.refuses(release(V2) + patch(V1, V2)) == StatusCode.NOT_ENCRYPTED
    assert device.refuses(update(None, V2)) == StatusCode.NOT_ENCRYPTED
    assert (
        device.refuses(encrypt_update(plain, EncryptionKey.generate())) == StatusCode.ENCRYPTION_KEY
    )
    assert device.install(_sealed(V1, V2)).model() == V2.data


def test_a_device_without_a_key_refuses_an_encrypted_update(device):
    assert device.refuses(_sealed(V1, V2)) == StatusCode.CODEC
    assert device.tell().abilities.encryption_key_id is None


def test_no_byte_up_to_the_end_of_the_first_piece_can_change():
    device, sent = _device(), _sealed(V1, V2)
    for at in range(FIRST_PIECE + SEALED):
        assert device.refuses(_flipped(sent, at)) != StatusCode.OK


def test_the_pieces_belong_to_one_release():
    device, sent = _device().trust(KEY), _sealed(None, V2, 5, KEY)
    later = release(V2, 6, KEY)
    assert device.refuses(later + sent[len(later) :]) == StatusCode.DECRYPT


@pytest.mark.parametrize("slots", [1, 2])
@pytest.mark.parametrize("fault", ["flipped", "swapped", "repeated", "left out", "foreign"])
def test_a_bad_piece_is_never_used_and_the_good_update_then_resumes(fault, slots):
    device = _device(slots)
    sent, other = (encrypt_update(update_for(device, V1, new), SECRET) for new in (V2, V3))
    before, after = sent[: _piece(11).start], sent[_piece(12).stop :]
    middle = {
        "flipped": _flipped(sent[_piece(11)], 500) + sent[_piece(12)],
        "swapped": sent[_piece(12)] + sent[_piece(11)],
        "repeated": sent[_piece(10)] + sent[_piece(12)],
        "left out": sent[_piece(12)],
        "foreign": other[_piece(11)] + sent[_piece(12)],
    }[fault]
    assert device.send(before + middle + after) == StatusCode.DECRYPT
    assert device.call("step", ffi.NULL) == StatusCode.DECRYPT
    assert device.lib.blob_offset(device.c.receiver) - device.c.receiver.job.offset > SEALED
    assert device.model() == V1.data
    assert device.send(sent[: _piece(0).stop]) == StatusCode.NEED_INPUT
    assert device.lib.blob_offset(device.c.receiver) >= _piece(5).start
    assert device.install(sent).model() == V2.data


def test_an_update_that_is_cut_short_never_finishes():
    device, sent = _device(), _sealed(V1, V2)
    for end in RELEASE + 29, _piece(3).stop, len(sent) - 1:
        assert device.send(sent[:end]) == StatusCode.NEED_INPUT
    short = encrypt_update(update(V1, V2)[: RELEASE + 3 * 1024], SECRET)
    assert _device().send(short + sent[len(short) :]) == StatusCode.DECRYPT


def test_a_transport_that_cannot_seek_sends_everything_again():
    device, sent = _device(), _sealed(V1, V2)
    assert device.send(sent[:-100]) == StatusCode.NEED_INPUT
    device.boot()
    device.call("begin")
    for at in range(0, len(sent), 300):
        part = sent[at : at + 300]
        rest = ffi.new("blob_input *", (device.lend(part), len(part), at))
        while (status := device.call("step", rest)) == StatusCode.BUSY:
            pass
    assert (status, device.activate(), device.model()) == (StatusCode.OK, StatusCode.OK, V2.data)


def test_a_transfer_goes_on_under_the_key_of_new_firmware():
    device, new_key = _device(), EncryptionKey.generate()
    assert device.send(_sealed(V1, V2)[:-100]) == StatusCode.NEED_INPUT
    assert device.decrypt_with(new_key).refuses(_sealed(V1, V2)) == StatusCode.ENCRYPTION_KEY
    sent = encrypt_update(update(V1, V2), new_key)
    assert device.install(sent).model() == V2.data
    assert device.c.resent < len(sent) - 5 * SEALED


def test_a_release_without_a_patch_needs_no_key():
    device, clear = _device(), release(None, action="clear")
    assert encrypt_update(clear, SECRET) == clear
    assert (device.send(clear), device.model()) == (StatusCode.OK, None)


def test_firmware_that_cannot_decrypt_does_not_start_and_take_plain_updates():
    device = Device(lib=library("-O0", "-DBLOB_WITH_DECRYPTION=0"))
    device.lib.rig_decrypt(device.c, device.lend(SECRET.secret))
    assert device.boot() == StatusCode.COMPILED_OUT
    device, never_filled_in = Device(), ffi.new("blob_decryption *")
    device.config.decryption = never_filled_in
    status, device.config.decryption = device.boot(), ffi.NULL
    assert status == StatusCode.CONFIG


def test_the_released_receiver_refuses_an_encrypted_update_as_a_newer_format(tmp_path):
    (tmp_path / "sealed").write_bytes(_sealed(None, V1, product="sim"))
    script = """if True:
        from device_agent.sim import SimDevice
        device = SimDevice()
        try:
            device.install(open("sealed", "rb").read())
        except Exception as error:
            print(error.code, device.chip.writes + device.chip.erases)"""
    assert released.python("-c", script, cwd=tmp_path).stdout.split() == ["72", "0"]
    assert "encrypted" in StatusCode(72).words
