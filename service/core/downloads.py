"""Bytes that never change and can be read in ranges."""

from collections.abc import Iterator
from dataclasses import dataclass

from service.core.store import Store

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Download:
    """`prefix`, then the stored file `key`. `size` and `digest` are of both together."""

    key: str
    size: int
    digest: str
    prefix: bytes = b""

    def chunks(self, store: Store, wanted: range) -> Iterator[bytes]:
        skip = len(self.prefix)
        for start in wanted[::_CHUNK]:
            end = min(start + _CHUNK, wanted.stop)
            rest = b""
            if end > skip:
                rest = store.get_range(self.key, max(start - skip, 0), end - skip)
            yield self.prefix[start:end] + rest
