"""Devices as operators see them, and the routes that devices use themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from blobtool.api.common import Page
from blobtool.api.devices import (
    Attempt,
    Device,
    DeviceChange,
    DeviceDetail,
    DeviceToken,
    Imported,
    NewDevice,
    Pin,
)
from blobtool.api.registry import Version
from blobtool.api.updates import Enrolment, Offer, Poll, Readings, Registration, Report, Status
from blobtool.client.connection import Connection, route


@dataclass(frozen=True)
class Devices:
    _connection: Connection

    def list(
        self,
        *,
        search: str | None = None,
        tags: Sequence[str] = (),
        active: str | None = None,
        health: str | None = None,
    ) -> Iterator[Device]:
        """By name. `active` is a version's hash, and `health` a word such as `failing`."""
        wanted = {"search": search, "tag": tuple(tags), "active": active, "health": health}
        return self._connection.each(Page[Device], route("devices"), **wanted)

    def get(self, name: str) -> DeviceDetail:
        return self._connection.ask(DeviceDetail, "GET", route("devices", name))

    def add(self, device: NewDevice) -> DeviceDetail:
        return self._connection.ask(DeviceDetail, "POST", route("devices"), device)

    def change(self, name: str, change: DeviceChange) -> DeviceDetail:
        return self._connection.ask(DeviceDetail, "PATCH", route("devices", name), change)

    def remove(self, name: str) -> None:
        self._connection.send("DELETE", route("devices", name))

    def history(self, name: str) -> Iterator[Attempt]:
        """Newest first."""
        return self._connection.each(Page[Attempt], route("devices", name, "history"))

    def pin(self, name: str, pin: Pin) -> DeviceDetail:
        """Assign a version, above any rollout."""
        return self._connection.ask(DeviceDetail, "PUT", route("devices", name, "pin"), pin)

    def unpin(self, name: str, partition: str | None = None) -> DeviceDetail:
        path = route("devices", name, "pin")
        return self._connection.ask(DeviceDetail, "DELETE", path, partition=partition)

    def issue_token(self, name: str) -> DeviceToken:
        """It replaces the device's old token."""
        return self._connection.ask(DeviceToken, "POST", route("devices", name, "token"))

    def revoke(self, name: str) -> DeviceDetail:
        return self._connection.ask(DeviceDetail, "POST", route("devices", name, "revoke"))

    def reinstate(self, name: str) -> DeviceDetail:
        return self._connection.ask(DeviceDetail, "POST", route("devices", name, "reinstate"))

    def import_csv(self, data: bytes) -> Imported:
        return self._connection.ask(Imported, "POST", route("devices.csv"), data)

    def export_csv(self) -> bytes:
        return self._connection.send("GET", route("devices.csv")).content


@dataclass(frozen=True)
class DeviceApi:
    """The routes that devices use, and gateways on their behalf."""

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
