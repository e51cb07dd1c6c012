"""Reading a device's model and its local area."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobtool.update import StatusCode, describe_status
from device_agent.link import messages
from device_agent.link.channel import Channel
from device_agent.link.errors import LinkError, forbidden, garbled
from device_agent.link.messages import Command, LinkAnswer, LocalInfo, ReadableArea
from device_agent.link.transfer import OnProgress

_BLOCK = 512
_CRC_SIZE = 4
_CHECKSUM_SPAN = 1 << 15
_DEPTH = 4
_LARGEST = 1 << 28


@dataclass(frozen=True)
class LocalData(LocalInfo):
    data: bytes


class AreaReader:
    """One area of one of a device's partitions."""

    def __init__(self, channel: Channel, index: int, area: ReadableArea, lockstep: bool) -> None:
        self._area = area
        self._channel = channel
        self._index = index
        self._depth = 1 if lockstep else _DEPTH

    def describe_local(self) -> LocalInfo | None:
        answer = self._channel.ask(Command.LOCAL, messages.range_body(self._index, self._area))
        if answer.status == StatusCode.FORBIDDEN:
            raise forbidden("pulling its local area", "BLOB_ALLOW_PULL")
        return None if answer.status == StatusCode.NO_LOCAL else messages.parse_local(_body(answer))

    def pull(self, progress: OnProgress | None) -> LocalData | None:
        if (info := self.describe_local()) is None:
            return None
        data = _blank(info.size)
        self.fill(data, range(0, info.size, _BLOCK), progress)
        if zlib.crc32(data) != info.crc:
            raise LinkError("the device saved new weights while they were read. Try again.")
        return LocalData(**vars(info), data=bytes(data))

    def fill(self, data: bytearray, offsets: Sequence[int], progress: OnProgress | None) -> None:
        """Replace the blocks of `data` that start at `offsets` with the device's."""
        sizes = [min(_BLOCK, len(data) - at) for at in offsets]
        done, total = 0, sum(sizes)
        for number, body in self._ask(offsets, sizes, 0):
            if len(body) != sizes[number]:
                raise garbled("answer to a read")
            data[offsets[number] : offsets[number] + len(body)] = body
            done += len(body)
            if progress:
                progress(done, total)

    def checksums(self, size: int) -> bytes:
        offsets = range(0, size, _CHECKSUM_SPAN)
        sizes = [min(_CHECKSUM_SPAN, size - at) for at in offsets]
        return b"".join(body for _, body in sorted(self._ask(offsets, sizes, _BLOCK)))

    def _ask(
        self, offsets: Sequence[int], sizes: list[int], block: int
    ) -> Iterator[tuple[int, bytes]]:
        bodies = [
            messages.range_body(self._index, self._area, at, size, block)
            for at, size in zip(offsets, sizes, strict=True)
        ]
        for number, answer in self._channel.ask_each(Command.READ, bodies, self._depth):
            yield number, _body(answer)


class ModelReader:
    """Reads a model, or just the blocks in which it differs from a guess."""

    def __init__(self, source: AreaReader, sha256: str, size: int) -> None:
        self._source = source
        self._sha256 = sha256
        self._data = _blank(size)
        self._unknown: Sequence[int] = range(0, size, _BLOCK)

    def guess(self, like: bytes) -> int:
        """Take the blocks of `like` that the device has too. Returns the bytes left to read."""
        theirs = self._source.checksums(len(self._data))
        self._data[: len(like)] = like[: len(self._data)]
        self._unknown = [at for at in self._unknown if not self._matches(at, theirs)]
        return len(self._unknown) * _BLOCK

    def read(self, progress: OnProgress | None = None) -> bytes:
        self._source.fill(self._data, self._unknown, progress)
        if hashlib.sha256(self._data).hexdigest() != self._sha256:
            raise LinkError("the model that was read does not have the device's hash. Try again.")
        return bytes(self._data)

    def _matches(self, at: int, checksums: bytes) -> bool:
        ours = zlib.crc32(self._data[at : at + _BLOCK]).to_bytes(_CRC_SIZE, "little")
        return checksums.startswith(ours, at // _BLOCK * _CRC_SIZE)


def _blank(size: int) -> bytearray:
    if size > _LARGEST:
        raise LinkError(f"the device offers {size:,} bytes, over the limit of {_LARGEST:,}.")
    return bytearray(size)


def _body(answer: LinkAnswer) -> bytes:
    if answer.status != StatusCode.OK:
        raise LinkError(f"the device cannot be read: {describe_status(answer.status)}")
    return answer.body
