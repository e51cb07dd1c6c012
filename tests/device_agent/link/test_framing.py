import random
import zlib

import pytest

from device_agent.link.framing import (
    FrameReader,
    cobs_decode,
    cobs_encode,
    frame,
    largest_message,
)


@pytest.mark.parametrize(
    ("plain", "encoded"),
    [
        ("00", "0101"),
        ("0000", "010101"),
        ("11220033", "0311220233"),
        ("11000000", "0211010101"),
        ("01" * 255, "ff" + "01" * 254 + "0201"),
    ],
)
def test_cobs_gives_the_known_encodings(plain, encoded):
    assert cobs_encode(bytes.fromhex(plain)).hex() == encoded
    assert cobs_decode(bytes.fromhex(encoded)).hex() == plain


@pytest.mark.parametrize("size", [1, 253, 254, 255, 507, 508, 509, 1000])
@pytest.mark.parametrize("alphabet", [b"\0", b"\1", b"\0\1\xff"])
def test_cobs_round_trips_without_zeros(size, alphabet):
    data = bytes(random.Random(size).choices(alphabet, k=size))
    assert 0 not in cobs_encode(data)
    assert cobs_decode(cobs_encode(data)) == data


def test_a_frame_ends_with_the_crc_of_its_message():
    assert cobs_decode(frame(b"abc")[:-1]) == b"abc" + zlib.crc32(b"abc").to_bytes(4, "little")


def test_the_largest_message_always_fits():
    for size in range(16, 1100):
        assert len(frame(b"\1" * largest_message(size))) <= size


@pytest.mark.parametrize("piece", [1, 7, 10_000])
def test_messages_are_found_among_log_text_however_the_stream_is_split(piece):
    stream = b"boot: ok\r\n\0" + frame(b"one\0") + b"[3.2] tick\r\n\0" + frame(b"two") + b"tail"
    reader = FrameReader()
    found = [m for at in range(0, len(stream), piece) for m in reader.feed(stream[at : at + piece])]
    assert found == [b"one\0", b"two"]
    assert reader.noise == b"boot: ok\r\n[3.2] tick\r\ntail"


def test_no_wrong_bit_gets_through():
    good = frame(b"a message\0with a zero")
    for bit in range(8 * len(good)):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        assert FrameReader().feed(bytes(damaged)) == []


def test_endless_text_does_not_grow_the_reader():
    reader = FrameReader()
    for _ in range(100):
        reader.feed(b"x" * 10_000)
    assert len(reader.noise) < 100_000
    assert reader.feed(b"\0" + frame(b"still here")) == [b"still here"]
