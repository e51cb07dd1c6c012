"""Versions, their bytes, and releases."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blobtool.api.common import Page
from blobtool.api.registry import (
    Merge,
    ReleaseInfo,
    SigningKey,
    Version,
    VersionChange,
    VersionComparison,
)
from blobtool.client.connection import Connection, retry_after, route
from blobtool.client.errors import Unavailable


@dataclass(frozen=True)
class Versions:
    """A `ref` is a hash or its first 8 digits or more, a label, a number, or `latest`."""

    _connection: Connection

    def push(
        self,
        model: str,
        data: bytes,
        *,
        label: str | None = None,
        notes: str | None = None,
        parent: str | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> Version:
        """Upload a model or a blob. The same bytes again give the same version."""
        pairs = [f"{name}={value}" for name, value in (metrics or {}).items()]
        about = {"label": label, "notes": notes, "parent": parent, "metric": pairs}
        path = route("models", model, "versions")
        return self._connection.ask(Version, "POST", path, data, **about)

    def list(
        self, model: str, *, parent: str | None = None, origin: str | None = None
    ) -> Iterator[Version]:
        """Newest first."""
        path = route("models", model, "versions")
        return self._connection.each(Page[Version], path, parent=parent, origin=origin)

    def get(self, model: str, ref: str = "latest") -> Version:
        return self._connection.ask(Version, "GET", route("models", model, "versions", ref))

    def change(self, model: str, ref: str, change: VersionChange) -> Version:
        path = route("models", model, "versions", ref)
        return self._connection.ask(Version, "PATCH", path, change)

    def compare(self, model: str, old: str, new: str) -> VersionComparison:
        path = route("models", model, "compare", old, new)
        return self._connection.ask(VersionComparison, "GET", path)

    def merge(self, model: str, merge: Merge) -> Version:
        return self._connection.ask(Version, "POST", route("models", model, "merges"), merge)

    def blob(self, sha256: str) -> bytes:
        """Checked against its hash."""
        data = self._connection.send("GET", route("blobs", sha256)).content
        if hashlib.sha256(data).hexdigest() != sha256:
            raise Unavailable(f"the blob {sha256[:12]} arrived damaged. Try again.")
        return data

    def patch(
        self, base: str | None, result: str, *, window: int = 0, timeout: float = 600.0
    ) -> bytes:
        """Waits while it is being made. Without a base it is the full image."""
        path, deadline = route("deltas", base or "none", result), time.monotonic() + timeout
        while (response := self._connection.send("GET", path, window=window)).status_code == 202:
            if time.monotonic() >= deadline:
                raise Unavailable("the patch is not made yet. Check that a worker is running.")
            time.sleep(retry_after(response))
        return response.content


@dataclass(frozen=True)
class Releases:
    _connection: Connection

    def push(self, release: bytes) -> ReleaseInfo:
        """Upload a release that was signed offline."""
        return self._connection.ask(ReleaseInfo, "POST", route("releases"), release)

    def list(self, sha256: str | None = None) -> Iterator[ReleaseInfo]:
        return self._connection.each(Page[ReleaseInfo], route("releases"), sha256=sha256)

    def signing_key(self) -> SigningKey:
        return self._connection.ask(SigningKey, "GET", route("signing-key"))
