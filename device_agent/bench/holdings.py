"""The blobs that one partition holds or held: from the cache, or else read from the device."""

import contextlib
from collections.abc import Callable
from functools import partial

from blobtool.blob import Blob
from blobtool.errors import BlobtoolError
from device_agent.bench.cache import BlobCache
from device_agent.bench.devices import Device
from device_agent.bench.file_port import FileDevice
from device_agent.bench.planning import is_worth_reading
from device_agent.link import LinkError

OnStage = Callable[[str, int, int], None]
"""Called with what is going on, the bytes done, and the total or 0."""


class Holdings:
    def __init__(
        self, device: Device, partition: str | None, cache: BlobCache, show: OnStage
    ) -> None:
        self.device, self.cache, self.show = device, cache, show
        self.status = device.status()
        self.place = self.status.abilities.partition(partition)

    def base_for(self, new: Blob) -> Blob | None:
        """The confirmed model, if it is at hand or costs less to read than a delta saves."""
        active = self.place.active
        if isinstance(self.device, FileDevice):
            return self.device.blob()
        if active is None or active == new.sha256:
            return new if active else None
        data = self.cache.get(active)
        if data is None and not self.place.trial:
            with contextlib.suppress(LinkError):
                reader = self.device.reader(self.place.name)
                if is_worth_reading(new, self.place, reader.guess(new.data)):
                    data = reader.read(partial(self.show, "reading"))
        try:
            return Blob.parse(data) if data else None
        except BlobtoolError:
            return None  # Firmware can build in any bytes as its model.

    def fetch(self, sha256: str) -> Blob | None:
        """A blob by its hash, at whatever cost."""
        data = self.cache.get(sha256) or self._read(sha256)
        return Blob.parse(data) if data else None

    def remember(self, new: Blob, base: Blob | None) -> None:
        for blob in filter(None, (base, new)):
            self.cache.put(blob.data)
        if self.place.active not in (None, new.sha256):
            self.cache.note_previous(self._history_key(new.sha256), self.place.active or "")

    def previous(self) -> str | None:
        """The hash of the model before the present one, leaving out one that was dropped."""
        place = self.place
        if place.pending and place.active not in (None, place.pending):
            return place.active
        dropped = place.last_failure.sha256 if place.last_failure else None
        noted = self.cache.previous(self._history_key(place.active or ""))
        candidates = place.spare, noted, place.builtin
        return next((c for c in candidates if c not in (None, place.active, dropped)), None)

    def _read(self, sha256: str) -> bytes | None:
        if isinstance(self.device, FileDevice) or not self.status.abilities.allows_read:
            return None
        running = self.place.trial or self.place.active
        if sha256 not in (running, self.place.spare):
            return None
        reader = self.device.reader(self.place.name, spare=sha256 != running)
        if similar := self.cache.get(running or ""):
            reader.guess(similar)
        return reader.read(partial(self.show, "reading"))

    def _history_key(self, sha256: str) -> tuple[str, ...]:
        file = str(self.device.path.resolve()) if isinstance(self.device, FileDevice) else ""
        return self.status.abilities.product, self.status.device_id or file, self.place.name, sha256
