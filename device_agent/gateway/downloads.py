"""Updates on the gateway's disk. Each is fetched once, however many devices are offered it."""

import hashlib
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from blobtool.api.updates import Offer
from blobtool.errors import BlobtoolError
from blobtool.files import MAX_FILE_SIZE

Fetch = Callable[[Offer, int], Iterator[bytes]]
"""Gives an offer's bytes from an offset on."""

_DIGEST = re.compile(r"[0-9a-f]{64}")


class Downloads:
    """A file is named by its SHA-256 and checked on every use, so a short one is resumed."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder = folder
        self._limit = limit
        self._locks: dict[str, threading.Lock] = {}

    def get(self, offer: Offer, fetch: Fetch) -> bytes:
        if not _DIGEST.fullmatch(offer.digest) or not 0 < offer.size <= MAX_FILE_SIZE:
            raise BlobtoolError("the service's offer is malformed. Check the server's address.")
        try:
            with self._locks.setdefault(offer.digest, threading.Lock()):
                data = self._obtain(self._folder / offer.digest, offer, fetch)
                self._trim()
        except OSError as error:
            raise BlobtoolError(
                f"cannot keep a download in {self._folder}: {error.strerror}. "
                "Check the folder and its free space."
            ) from error
        return data

    def _obtain(self, path: Path, offer: Offer, fetch: Fetch) -> bytes:
        self._folder.mkdir(parents=True, exist_ok=True)
        for _ in range(2):  # What was on the disk may be the damaged part.
            data = _complete(path, offer, fetch)
            if hashlib.sha256(data).hexdigest() == offer.digest:
                path.touch()
                return data
            path.unlink(missing_ok=True)
        raise BlobtoolError(
            f"the update to {offer.sha256[:12]} keeps arriving damaged. Check any proxy on the way."
        )

    def _trim(self) -> None:
        """Drop the files that were used longest ago, but none that is in use."""
        files = []
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if _DIGEST.fullmatch(path.name):
                    files.append(((status := path.stat()).st_mtime_ns, status.st_size, path))
        excess = sum(size for _, size, _ in files) - self._limit
        for _, size, path in sorted(files):
            lock = self._locks.setdefault(path.name, threading.Lock())
            if excess > 0 and lock.acquire(blocking=False):
                try:
                    path.unlink(missing_ok=True)
                finally:
                    lock.release()
                excess -= size


def _complete(path: Path, offer: Offer, fetch: Fetch) -> bytes:
    with path.open("a+b") as file:
        file.seek(0)
        data = bytearray(file.read())
        if len(data) < offer.size:
            for chunk in fetch(offer, len(data)):
                data += chunk
                if len(data) > offer.size:
                    break
                file.write(chunk)
    return bytes(data)
