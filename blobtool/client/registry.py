"""Versions, their bytes, and releases."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from blobtool.api.common import Page
from blobtool.api.registry import (
    EncryptionKeyInfo,
    Merge,
    NewEncryptionKey,
    ReleaseInfo,
    SigningKey,
    Version,
    VersionChange,
    VersionComparison,
)
from blobtool.client.connection import Connection, ServiceError, Unavailable, retry_after, route
from blobtool.errors import BlobtoolError


@dataclass(frozen=True)
class Versions:
    """A `ref` is a hash or its first 8 digits or more, a label, a number, `latest` or `fleet`."""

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
        variant: str | None = None,
        inherit: bool = True,
        commit: str | None = None,
        run_url: str | None = None,
        fitted_from: str | None = None,
    ) -> Version:
        """Upload a model or a blob. The same bytes again give the same version.

        A model gets its parent's keys, files and self-test, unless `inherit` is false. Renewing a
        self-test runs the model, so that is done here and not in the service.
        """
        lineage = {"label": label, "parent": parent, "variant": variant}
        about = {
            "metric": [f"{name}={value}" for name, value in (metrics or {}).items()],
            "inherit": inherit,
            "notes": notes,
            "commit": commit,
            "run_url": run_url,
            "fitted_from": fitted_from,
        }
        ask, path = self._connection.ask, route("models", model, "versions")
        try:
            return ask(Version, "POST", path, data, **lineage, **about)
        except ServiceError as refusal:
            if refusal.code != "pack_first":
                raise
        like = ask(Version, "GET", route("models", model, "parent"), None, **lineage).sha256
        lineage["parent"] = like
        return ask(Version, "POST", path, _packed(data, self.blob(like)), **lineage, **about)

    def list(
        self, model: str, *, parent: str | None = None, origin: str | None = None
    ) -> Iterator[Version]:
        """Newest first."""
        path = route("models", model, "versions")
        return self._connection.each(Page[Version], path, parent=parent, origin=origin)

    def get(self, model: str, ref: str = "latest", *, variant: str | None = None) -> Version:
        path = route("models", model, "versions", ref)
        return self._connection.ask(Version, "GET", path, variant=variant)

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
        self,
        base: str | None,
        result: str,
        *,
        window: int = 0,
        codec: int = 1,
        timeout: float = 600.0,
    ) -> bytes:
        """Waits while it is being made. Without a base it is the full image."""
        path, deadline = route("deltas", base or "none", result), time.monotonic() + timeout
        kind = {"window": window, "codec": codec}
        while (response := self._connection.send("GET", path, None, **kind)).status_code == 202:
            if time.monotonic() >= deadline:
                raise Unavailable("the patch is not made yet. Check that a worker is running.")
            time.sleep(retry_after(response))
        return response.content


def _packed(model: bytes, parent: bytes) -> bytes:
    from blobtool.blob import Blob, as_blob

    try:
        return as_blob(model, Blob.parse(parent)).data
    except BlobtoolError as error:
        raise BlobtoolError(
            f"cannot pack it like its parent: {error} With --no-inherit it is packed afresh."
        ) from error


@dataclass(frozen=True)
class Releases:
    _connection: Connection

    def push(self, release: bytes) -> ReleaseInfo:
        """Upload a release that was signed offline."""
        return self._connection.ask(ReleaseInfo, "POST", route("releases"), release)

    def list(self, sha256: str | None = None) -> Iterator[ReleaseInfo]:
        return self._connection.each(Page[ReleaseInfo], route("releases"), sha256=sha256)

    def withdraw(self, id: int) -> ReleaseInfo:
        """Stop serving it. Its sequence number stays taken."""
        return self._connection.ask(ReleaseInfo, "POST", route("releases", id, "withdraw"))

    def signing_key(self) -> SigningKey:
        return self._connection.ask(SigningKey, "GET", route("signing-key"))


@dataclass(frozen=True)
class EncryptionKeys:
    _connection: Connection

    def add(self, product: str, secret: bytes) -> EncryptionKeyInfo:
        key = NewEncryptionKey(product=product, secret=secret.hex())
        return self._connection.ask(EncryptionKeyInfo, "POST", route("encryption-keys"), key)

    def list(self) -> Iterator[EncryptionKeyInfo]:
        return self._connection.each(Page[EncryptionKeyInfo], route("encryption-keys"))

    def remove(self, product: str, key_id: str, *, allow_plain: bool = False) -> None:
        """A product's last key goes only with `allow_plain`."""
        path = route("encryption-keys", key_id)
        self._connection.send("DELETE", path, product=product, allow_plain=allow_plain)
