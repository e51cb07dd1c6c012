"""The routes that devices use, and gateways on their behalf."""

from collections.abc import Iterator
from dataclasses import dataclass

from blobtool.api.devices import DeviceToken
from blobtool.api.registry import Version
from blobtool.api.updates import Enrolment, Offer, Poll, Readings, Registration, Report, Status
from blobtool.client.connection import Connection, route


@dataclass(frozen=True)
class DeviceApi:
    _connection: Connection
    _device: str | None

    def enrol(self, enrolment: Enrolment) -> DeviceToken:
        """Trade an enrolment token for the device's own."""
        return self._connection.ask(DeviceToken, "POST", route("enrol"), enrolment)

    def register(self, registration: Registration) -> None:
        """For a gateway. It includes the status, and is safe to repeat."""
        self._connection.send("POST", route("gateway", "devices"), registration)

    def send_status(self, status: Status) -> None:
        self._connection.send("PUT", route("d", "status"), status, device=self._device)

    def poll(self, active: str | None = None, partition: str | None = None) -> Poll:
        """`active` is the hash of what the partition runs, or `none`."""
        query = {"device": self._device, "active": active, "partition": partition}
        return self._connection.ask(Poll, "GET", route("d", "poll"), None, **query)

    def download(self, offer: Offer, start: int = 0) -> Iterator[bytes]:
        """Always from this client's own server: the token must not follow a link elsewhere."""
        return self._connection.stream(route("d", "u", offer.url.rpartition("/")[2]), start)

    def report(self, report: Report) -> None:
        self._connection.send("POST", route("d", "report"), report, device=self._device)

    def send_readings(self, readings: Readings) -> None:
        self._connection.send("POST", route("d", "readings"), readings, device=self._device)

    def send_trained(
        self, data: bytes, base: str, steps: int | None = None, samples: int | None = None
    ) -> Version:
        """Upload a checkpoint or a blob that the device has trained from `base`."""
        query = {"device": self._device, "base": base, "steps": steps, "samples": samples}
        return self._connection.ask(Version, "POST", route("d", "trained"), data, **query)
