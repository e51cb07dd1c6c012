"""Finds the blobs that one partition holds or held: in the cache, or else on the device."""

import contextlib
import zlib
from collections.abc import Callable
from functools import partial

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from blobtool.gate import Outline
from blobtool.release import Partition
from device_agent.bench.cache import BlobCache
from device_agent.bench.file_port import FileDevice
from device_agent.link import LinkError, Session

OnStage = Callable[[str, int, int], None]
"""Called with what is going on, the bytes done, and the total or 0."""

_BEYOND_ZLIB = 0.9
"""About what a full image takes of the size that zlib gives."""


class ModelFinder:
    def __init__(
        self, device: Session | FileDevice, partition: str | None, cache: BlobCache, show: OnStage
    ) -> None:
        self.device, self.cache, self.show = device, cache, show
        self.status = device.status()
        self.partition = self.status.abilities.partition(partition)

    def outline(self) -> Outline | None:
        """What the device itself says about its confirmed model, if it has one."""
        running = self.status.running.get(self.partition.name)
        if self.partition.active is None or running is None:
            return None
        return Outline(running.needs, running.settings)

    def base_at_hand(self) -> Blob | None:
        """The confirmed model, if it need not be read over the link."""
        if isinstance(self.device, FileDevice):
            return self.device.blob()
        return self.cached(self.partition.active)

    def base_for(self, new: Blob, *, at_any_cost: bool = False) -> Blob | None:
        """The confirmed model, if it is at hand or costs less to read than a delta saves."""
        if self.partition.active == new.sha256:
            return new
        return self.base_at_hand() or self.read_base(new, at_any_cost=at_any_cost)

    def read_base(self, like: Blob | None, *, at_any_cost: bool = True) -> Blob | None:
        """The confirmed model, if the device lets it be read. What `like` shares is not read."""
        partition = self.partition
        if partition.trial or not partition.active or isinstance(self.device, FileDevice):
            return None
        with contextlib.suppress(LinkError):
            reader = self.device.reader(partition.name)
            is_cheap = like and _is_worth_reading(like, partition, reader.guess(like.data))
            if at_any_cost or is_cheap:
                return _parsed(reader.read(partial(self.show, "reading")))
        return None

    def cached(self, sha256: str | None) -> Blob | None:
        return _parsed(self.cache.get(sha256)) if sha256 else None

    def fetch(self, sha256: str) -> Blob | None:
        """A blob by its hash, at whatever cost."""
        data = self.cache.get(sha256) or self._read(sha256)
        return Blob.parse(data) if data else None

    def remember(self, new: Blob, base: Blob | None) -> None:
        for blob in filter(None, (base, new)):
            self.cache.put(blob.data)
        if self.partition.active not in (None, new.sha256):
            self.cache.note_previous(self._history_key(new.sha256), self.partition.active or "")

    def earlier_model(self, wanted: str | None) -> Blob:
        """The model before the running one, or the one whose hash starts with `wanted`."""
        if self.partition.trial:
            raise BlobtoolError(
                "a model is on trial. Restart the device, and it goes back by itself."
            )
        sha256 = self.cache.complete(wanted) if wanted else self._previous()
        if sha256 is None:
            raise BlobtoolError(
                "no earlier model is known for this device. Flash the one you want."
            )
        if (blob := self.fetch(sha256)) is None:
            raise BlobtoolError(
                f"the earlier model {sha256[:12]} is not in this computer's cache, and cannot be "
                "read from the device. Give its file to `blob-agent flash`."
            )
        return blob

    def _previous(self) -> str | None:
        """The hash of the model before the present one, leaving out one that was dropped."""
        partition = self.partition
        if partition.pending and partition.active not in (None, partition.pending):
            return partition.active
        dropped = partition.last_failure.sha256 if partition.last_failure else None
        noted = self.cache.previous(self._history_key(partition.active or ""))
        candidates = partition.spare, noted, partition.builtin
        return next((c for c in candidates if c not in (None, partition.active, dropped)), None)

    def _read(self, sha256: str) -> bytes | None:
        if isinstance(self.device, FileDevice) or not self.status.abilities.allows_read:
            return None
        running = self.partition.trial or self.partition.active
        if sha256 not in (running, self.partition.spare):
            return None
        reader = self.device.reader(self.partition.name, spare=sha256 != running)
        if similar := self.cache.get(running or ""):
            reader.guess(similar)
        return reader.read(partial(self.show, "reading"))

    def _history_key(self, sha256: str) -> tuple[str, ...]:
        file = str(self.device.path.resolve()) if isinstance(self.device, FileDevice) else ""
        device = self.status.device_id or file
        return self.status.abilities.product, device, self.partition.name, sha256


def _parsed(data: bytes | None) -> Blob | None:
    try:
        return Blob.parse(data) if data else None
    except BlobtoolError:
        return None  # Firmware can build in any bytes as its model.


def _is_worth_reading(new: Blob, partition: Partition, to_read: int) -> bool:
    """Whether to read the rest of the base back for a delta, or to send a full image.

    At worst, the delta costs as much as the same bytes would in the full image.
    """
    full = _BEYOND_ZLIB * len(zlib.compress(new.data, 1))
    if partition.slots == 1 and not partition.destructive and full > partition.staging_size:
        return True
    return to_read * (1 + full / len(new.data)) < full
