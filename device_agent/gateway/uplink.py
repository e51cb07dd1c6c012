"""What all of a gateway's devices share: the service, the journal, the downloads and the log."""

import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from blobtool.api.updates import Offer
from blobtool.client import Client, ServiceError
from blobtool.errors import BlobtoolError
from device_agent.gateway.config import DeviceConfig, GatewayConfig
from device_agent.gateway.downloads import Downloads
from device_agent.gateway.journal import Journal

_NOT_FINAL = 401, 409
"""A report is kept until there is a new token, or until a race in the service is over."""
_LONGEST_NAME = 100


class Stopping(BlobtoolError):
    """The gateway has been told to stop. A transfer resumes after its next start."""


class Uplink:
    def __init__(
        self,
        config: GatewayConfig,
        client: Client,
        name: str,
        state: Path,
        say: Callable[[str], None],
        stop: threading.Event,
    ) -> None:
        self.config = config
        self.client = client
        self.name = name
        self.say = say
        self.stop = stop
        self.journal = Journal(state / "journal.db", name)
        self._downloads = Downloads(state / "downloads", config.cache_size)
        self._ports = {device.name: device.port for device in config.devices if device.name}
        self._lock = threading.Lock()

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise Stopping("the gateway was stopped. The update resumes at its next start.")

    def download(self, offer: Offer) -> bytes:
        def fetch(offer: Offer, start: int) -> Iterator[bytes]:
            for chunk in self.client.device_api().download(offer, start):
                yield chunk
                self.check_stop()

        return self._downloads.get(offer, fetch)

    def deliver(self, device: str | None = None) -> None:
        """Send waiting reports in order. The service takes one twice, so threads may overlap."""
        for entry in self.journal.waiting(device):
            try:
                self.client.device_api(entry.device).report(entry.report)
            except ServiceError as refusal:
                if refusal.status in _NOT_FINAL:
                    raise
                self.say(f"{entry.device}: a report was dropped: {refusal}")
            self.journal.remove(entry)

    def claim_name(self, device: DeviceConfig, reported: str | None) -> str:
        """Two boards under one name would take turns at being that device."""
        if device.name:
            return device.name
        name = _as_name(reported or "") or _as_name(f"{self.name}-{_short(device.port)}")
        with self._lock:
            holder = self._ports.setdefault(name, device.port)
        if holder != device.port:
            raise BlobtoolError(
                f"the devices on {holder} and {device.port} are both called {name}. "
                "Give each a `name`."
            )
        return name

    def release_name(self, device: DeviceConfig, name: str | None) -> None:
        with self._lock:
            if name and not device.name and self._ports.get(name) == device.port:
                del self._ports[name]


def _short(port: str) -> str:
    return re.sub(r"^(\w+://|/dev/(serial/by-\w+/)?|\\\\\.\\|/)", "", port)


def _as_name(text: str) -> str:
    plain = "".join(c if c.isprintable() and c != "/" else "-" for c in text)
    return plain[-_LONGEST_NAME:].lstrip(" .").rstrip(" ")
