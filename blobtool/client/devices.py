"""Devices as operators see them."""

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
