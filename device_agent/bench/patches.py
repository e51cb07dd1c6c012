"""Makes each patch once, however many ports want it at the same time."""

import threading

from blobtool.blob import Blob
from blobtool.delta import Profile, diff


class Patches:
    def __init__(self) -> None:
        self._made: dict[tuple[Blob | None, Blob, Profile], bytes] = {}
        self._lock = threading.Lock()

    def get(self, base: Blob | None, blob: Blob, profile: Profile) -> bytes:
        with self._lock:
            if (key := (base, blob, profile)) not in self._made:
                self._made[key] = diff(*key)
            return self._made[key]
