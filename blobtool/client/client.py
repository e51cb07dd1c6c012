"""The entry point: one attribute for each kind of resource."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from blobtool.api.access import Event, Identity
from blobtool.api.common import Page
from blobtool.api.devices import Fleet, Held, ModelChange
from blobtool.api.registry import Garbage, ModelInfo
from blobtool.client.access import Tokens, Webhooks
from blobtool.client.connection import Connection, route
from blobtool.client.devices import DeviceApi, Devices
from blobtool.client.registry import EncryptionKeys, Releases, Versions
from blobtool.client.rollouts import Rollouts


class Client:
    """Safe to share between threads. Lists are iterators that fetch pages as they go.

    `ca` is a private authority's certificate, and `certificate` a client certificate with its
    key. For `patience` seconds, a service that says it is busy is asked again.
    """

    def __init__(
        self,
        server: str,
        token: str,
        *,
        ca: Path | None = None,
        certificate: Path | None = None,
        patience: float = 10.0,
    ) -> None:
        self._connection = connection = Connection(server, token, ca, certificate, patience)
        self.server = connection.server
        self.versions = Versions(connection)
        self.releases = Releases(connection)
        self.encryption_keys = EncryptionKeys(connection)
        self.devices = Devices(connection)
        self.rollouts = Rollouts(connection)
        self.tokens = Tokens(connection)
        self.webhooks = Webhooks(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def device_api(self, name: str | None = None) -> DeviceApi:
        """Speak as the device whose token this is, or for the named one behind this gateway."""
        return DeviceApi(self._connection, name)

    def whoami(self) -> Identity:
        return self._connection.ask(Identity, "GET", route("whoami"))

    def models(self) -> Iterator[ModelInfo]:
        return self._connection.each(Page[ModelInfo], route("models"))

    def rename_model(self, name: str, new_name: str) -> ModelInfo:
        change = ModelChange(name=new_name)
        return self._connection.ask(ModelInfo, "PATCH", route("models", name), change)

    def remove_model(self, name: str) -> None:
        """With all its versions. It is refused if the fleet has a use for one of them."""
        self._connection.send("DELETE", route("models", name))

    def fleet(self) -> Fleet:
        return self._connection.ask(Fleet, "GET", route("fleet"))

    def resume_fleet(self) -> Held:
        """Let go of all that a restore has paused, and say what that was."""
        return self._connection.ask(Held, "POST", route("fleet", "resume"))

    def audit(
        self, action: str | None = None, subject: str | None = None, search: str | None = None
    ) -> Iterator[Event]:
        """Newest first."""
        wanted = {"action": action, "subject": subject, "search": search}
        return self._connection.each(Page[Event], route("audit"), **wanted)

    def collect_garbage(self, *, dry_run: bool = False) -> Garbage:
        return self._connection.ask(Garbage, "POST", route("gc"), dry_run=dry_run)
