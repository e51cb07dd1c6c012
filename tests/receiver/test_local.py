"""The local area, for weights that were trained on the device."""

import zlib

import pytest

from blobtool.update import StatusCode
from tests.receiver.rig import GEOMETRIES, Device, ffi
from tests.receiver.updates import release, update, version

V1, V2 = version(1), version(2)


def _save(device, *parts, steps=5, samples=80):
    pieces = ffi.new("blob_piece[]", [(device.lend(part), len(part)) for part in parts])
    return device.call("local_save", 0, pieces, len(parts), steps, samples)


def _open(device):
    local = ffi.new("blob_local *")
    return device.call("local_open", 0, local), local


def _content(device):
    status, local = _open(device)
    assert status == StatusCode.OK
    return bytes(ffi.buffer(local.data, local.size))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_pieces_are_joined_tagged_and_kept(geometry):
    device = Device(geometry).install(update(None, V1))
    assert _open(device)[0] == StatusCode.NO_LOCAL
    parts = V2.data[:1001], b"", V2.data[:3], V2.data[2000:3500]
    assert _save(device, *parts) == StatusCode.OK
    device.boot()
    _, local = _open(device)
    assert _content(device) == b"".join(parts)
    assert (local.steps, local.samples, local.crc) == (5, 80, zlib.crc32(b"".join(parts)))
    assert (bytes(local.base).hex(), local.fits) == (V1.sha256, 1)


def test_it_survives_updates_and_tells_whether_it_still_fits(device):
    _save(device, b"weights")
    for sent, fits in (update(V1, V2), 0), (update(V2, V1), 1):
        device.install(sent).boot()
        assert (_content(device), _open(device)[1].fits) == (b"weights", fits)
    assert device.send(release(None, action="clear")) == StatusCode.OK
    assert (_content(device), _open(device)[1].fits) == (b"weights", 0)
    assert _save(device, b"more") == StatusCode.NO_MODEL


def test_a_piece_may_lie_in_mapped_flash_even_in_the_last_save(device):
    _save(device, V2.data[:3000])
    _, last = _open(device)
    pieces = ffi.new("blob_piece[]", [(last.data, 2000), (device.hold().data, 1000)])
    assert device.call("local_save", 0, pieces, 2, 6, 96) == StatusCode.OK
    assert _content(device) == V2.data[:2000] + V1.data[:1000]


def test_too_much_is_refused_and_the_last_save_stays(device):
    full = V2.data[: 4096 - 64]
    assert _save(device, full) == StatusCode.OK
    assert _save(device, full, b"!") == StatusCode.TOO_LARGE
    assert _content(device) == full


def test_a_link_reads_it_by_offset(device):
    _save(device, b"0123456789")
    to = ffi.new("uint8_t[]", 4)
    assert (device.call("local_read", 0, 6, to, 4), bytes(to)) == (StatusCode.OK, b"6789")
    assert device.call("local_read", 0, 7, to, 4) == StatusCode.RANGE


@pytest.mark.parametrize("offset", [8, 70])
def test_decay_is_noticed(device, offset):
    _save(device, b"0123456789")
    device.damage(device.layout.local, offset)
    assert _open(device)[0] == StatusCode.HASH


def test_a_partition_need_not_have_one(device):
    device.layout.local.size = 0
    device.boot()
    assert (_save(device, b"weights"), _open(device)[0]) == (
        StatusCode.NO_LOCAL,
        StatusCode.NO_LOCAL,
    )
