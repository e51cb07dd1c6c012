"""Frames on a byte stream: a message and its CRC-32, COBS-encoded, ended by a zero byte."""

import zlib

DELIMITER = b"\0"
CRC_SIZE = 4
_LONGEST_RUN = 254
_LONGEST_FRAME = 4096
"""No device sends this much between two zeros, so a longer run is text or noise."""


def cobs_encode(data: bytes) -> bytes:
    encoded = bytearray()
    for run in data.split(DELIMITER):
        whole = len(run) - len(run) % _LONGEST_RUN
        for start in range(0, whole, _LONGEST_RUN):
            encoded += b"\xff" + run[start : start + _LONGEST_RUN]
        encoded += bytes([len(run) - whole + 1]) + run[whole:]
    return bytes(encoded)


def cobs_decode(encoded: bytes) -> bytes | None:
    """The bytes that were encoded, or None if the last run is cut short."""
    data = bytearray()
    position = 0
    while position < len(encoded):
        code = encoded[position]
        if code == 0 or position + code > len(encoded):
            return None
        data += encoded[position + 1 : position + code]
        position += code
        if code <= _LONGEST_RUN and position < len(encoded):
            data += DELIMITER
    return bytes(data)


def frame(message: bytes) -> bytes:
    return cobs_encode(message + _crc(message)) + DELIMITER


def largest_message(frame_size: int) -> int:
    """The longest message whose frame is sure to fit in `frame_size` bytes."""
    return frame_size - len(DELIMITER) - CRC_SIZE - 1 - frame_size // _LONGEST_RUN


def _crc(message: bytes) -> bytes:
    return zlib.crc32(message).to_bytes(CRC_SIZE, "little")


def _unframe(encoded: bytes) -> bytes | None:
    data = cobs_decode(encoded)
    if data is None or len(data) <= CRC_SIZE:
        return None
    message = data[:-CRC_SIZE]
    return message if data[-CRC_SIZE:] == _crc(message) else None


class FrameReader:
    """Picks messages out of a stream that may also carry log text and damaged frames."""

    def __init__(self) -> None:
        self._partial = b""
        self._rejected = b""

    def feed(self, data: bytes) -> list[bytes]:
        *whole, partial = (self._partial + data).split(DELIMITER)
        self._partial = partial[-_LONGEST_FRAME:]
        messages = []
        for encoded in whole:
            if (message := _unframe(encoded)) is not None:
                messages.append(message)
            else:
                self._rejected = (self._rejected + encoded)[-_LONGEST_FRAME:]
        return messages

    @property
    def noise(self) -> bytes:
        """The latest bytes that were not part of a good frame."""
        return self._rejected + self._partial
