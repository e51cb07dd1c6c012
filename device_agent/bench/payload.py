"""What the user asked to flash: a model or blob, or an update that is ready to send."""

from dataclasses import dataclass
from pathlib import Path

from blobtool.blob import Blob, PackOptions, as_blob, is_blob
from blobtool.blob.inputs import read_input
from blobtool.errors import BlobtoolError
from blobtool.release import Release, is_release


@dataclass(frozen=True)
class Model:
    source: bytes
    plain: Blob
    """Packed with the defaults, unless it was a blob already."""

    def packed_like(self, base: Blob | None) -> Blob:
        if base is None or is_blob(self.source) or self._packs_the_same(base):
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


Payload = Model | ReadyUpdate


def load_payload(path: Path, *, raw: bool = False) -> Payload:
    data = read_input(path)
    try:
        if is_release(data):
            return _ready(data)
        return Model(data, as_blob(data, PackOptions(raw=raw)))
    except BlobtoolError as error:
        raise BlobtoolError(f"{path}: {error}") from error


def _ready(data: bytes) -> ReadyUpdate:
    release = Release.parse(data)
    if release.action == "install" and len(data) == len(release.to_bytes()):
        raise BlobtoolError("this release has no model in it. Flash the model with --release.")
    return ReadyUpdate(data, release)
