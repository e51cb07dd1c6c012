"""What the user asked to flash, and how. The payload is a model, or an update that is ready."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from blobtool.blob import Blob, PackOptions, as_blob, is_blob
from blobtool.blob.inputs import read_input
from blobtool.errors import BlobtoolError
from blobtool.release import Partition, PrivateKey, Release, is_release, sign
from blobtool.update import EncryptionKey, decrypt_update, is_encrypted

_WATCH_INTERVAL = 0.2

_Stamp = tuple[tuple[int, int, int], ...]


@dataclass(frozen=True)
class FlashRequest:
    partition: str | None = None
    key: PrivateKey | None = None
    release: Release | None = None
    """One that was signed elsewhere."""
    encryption_key: EncryptionKey | None = None
    product: str | None = None
    sequence: int | None = None
    full: bool = False
    force: bool = False
    dry_run: bool = False
    wait: float = 30.0

    def signed(self, release: Release, partition: Partition) -> Release:
        """Number the gate's release, and sign it if there is a key."""
        release = replace(release, product=self.product or release.product)
        if self.key is None:
            return release
        next_number = partition.floor_for(self.key.public.id) + 1
        sequence = next_number if self.sequence is None else self.sequence
        return sign(replace(release, sequence=sequence), self.key)


@dataclass(frozen=True)
class ModelFile:
    source: bytes
    plain: Blob
    """Packed with the defaults, unless it was a blob already."""

    @classmethod
    def of(cls, blob: Blob) -> "ModelFile":
        return cls(blob.data, blob)

    @property
    def is_bare(self) -> bool:
        """Whether it has no settings of its own, and so takes those of the blob that it meets."""
        return not is_blob(self.source)

    def packed_like(self, base: Blob | None) -> Blob:
        if base is None or not self.is_bare or self._packs_the_same(base):
            return self.plain
        return as_blob(self.source, base)

    def _packs_the_same(self, base: Blob) -> bool:
        if self.plain.options.raw and not base.options.raw:
            return True
        inherited = base.keys or base.attachments or base.probe
        return not inherited and base.options == self.plain.options


@dataclass(frozen=True)
class ReadyUpdate:
    data: bytes
    release: Release


Payload = ModelFile | ReadyUpdate


def load_payload(path: Path, *, raw: bool = False, key: EncryptionKey | None = None) -> Payload:
    """With its key, an encrypted update is opened, so that the gate can see the model."""
    data = read_input(path)
    try:
        if is_release(data):
            return _ready(decrypt_update(data, key) if key and is_encrypted(data) else data)
        return ModelFile(data, as_blob(data, PackOptions(raw=raw)))
    except BlobtoolError as error:
        raise BlobtoolError(f"{path}: {error}") from error


def _ready(data: bytes) -> ReadyUpdate:
    release = Release.parse(data)
    if release.action == "install" and len(data) == len(release.to_bytes()):
        raise BlobtoolError("this release has no model in it. Flash the model with --release.")
    return ReadyUpdate(data, release)


def saves(path: Path) -> Iterator[None]:
    """Yield at once, then whenever the file or folder has changed and has stopped changing."""
    handled = previous = _stamp(path)
    yield
    while True:
        time.sleep(_WATCH_INTERVAL)
        current = _stamp(path)
        if current and current == previous and current != handled:
            handled = current
            yield
        previous = current


def _stamp(path: Path) -> _Stamp:
    try:
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        return tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in map(Path.stat, files))
    except OSError:
        return ()
