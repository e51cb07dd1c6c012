"""The blobs that this computer has flashed, kept by hash to diff against next time."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from blobtool.errors import BlobtoolError
from blobtool.files import write_file

_LIMIT = 1 << 30


def default_folder() -> Path:
    """XDG_CACHE_HOME is honoured on every system; platformdirs alone does so only on some."""
    root = os.environ.get("XDG_CACHE_HOME")
    base = Path(root) / "blobtool" if root else platformdirs.user_cache_path("blobtool", False)
    return base / "blobs"


class BlobCache:
    """Losing it costs a larger update and nothing else."""

    def __init__(self, folder: Path | None = None, limit: int = _LIMIT) -> None:
        self._folder = folder or default_folder()
        self._limit = limit

    def get(self, sha256: str) -> bytes | None:
        path = self._path(sha256)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return data if hashlib.sha256(data).hexdigest() == sha256 else None

    def put(self, data: bytes) -> None:
        sha256 = hashlib.sha256(data).hexdigest()
        if self.get(sha256) is not None:
            return
        self._write(self._path(sha256), data)
        with contextlib.suppress(OSError):
            self._trim()

    def offer(self, data: bytes) -> None:
        """Keep the blob if that is possible."""
        with contextlib.suppress(BlobtoolError):
            self.put(data)

    def complete(self, start: str) -> str:
        """The one hash in the cache that starts so."""
        hashes = [path.stem for path in self._folder.glob("*.blob")]
        found = [sha256 for sha256 in hashes if sha256.startswith(start.strip().lower())]
        if len(found) != 1:
            raise BlobtoolError(
                f"{len(found) or 'no'} blobs in the cache have a hash that starts with {start}. "
                "Give more of the hash, or give the model's file to `blob-agent flash`."
            )
        return found[0]

    def note_previous(self, key: tuple[str, ...], sha256: str) -> None:
        """Remember what a model replaced, for devices that keep no second slot."""
        self._write(self._note(key), sha256.encode())

    def previous(self, key: tuple[str, ...]) -> str | None:
        with contextlib.suppress(OSError, ValueError):
            return bytes.fromhex(self._note(key).read_text()).hex()
        return None

    def _write(self, path: Path, data: bytes) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BlobtoolError(
                f"cannot make the cache {self._folder}: {error.strerror}. Set XDG_CACHE_HOME."
            ) from error
        write_file(path, data)

    def _note(self, key: tuple[str, ...]) -> Path:
        return self._folder / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.previous"

    def _path(self, sha256: str) -> Path:
        return self._folder / f"{sha256}.blob"

    def _trim(self) -> None:
        """Drop the blobs that were used longest ago, but never the last two."""
        files = [(path.stat(), path) for path in self._folder.glob("*.blob")]
        files.sort(key=lambda file: file[0].st_mtime_ns, reverse=True)
        total = 0
        for rank, (status, path) in enumerate(files):
            total += status.st_size
            if total > self._limit and rank >= 2:
                path.unlink()
