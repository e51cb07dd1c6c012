"""How two blobs differ in the application's keys and files."""

import hashlib
from typing import NamedTuple

from blobtool.blob.blob import Blob
from blobtool.blob.keys import Value


class KeyChange(NamedTuple):
    name: str
    change: str
    """One of "added", "removed" and "changed"."""
    old: Value
    new: Value
    """An attached file is given as its size and the start of its hash."""

    def __str__(self) -> str:
        if self.change == "changed":
            return f"{self.name}: {self.old!r} -> {self.new!r}"
        return f"{self.name}: {self.change} {self.new if self.change == 'added' else self.old!r}"


def key_changes(old: Blob, new: Blob) -> list[KeyChange]:
    """Sorted by name. A change of type, such as from 1 to 1.0, counts."""
    before, after = _settings(old), _settings(new)
    return [
        KeyChange(
            name,
            "added" if name not in before else "removed" if name not in after else "changed",
            before.get(name),
            after.get(name),
        )
        for name in sorted(before.keys() | after.keys())
        if name not in before or name not in after or repr(before[name]) != repr(after[name])
    ]


def _settings(blob: Blob) -> dict[str, Value]:
    return dict(blob.keys) | {
        name: f"file of {len(data):,} bytes, sha256 {hashlib.sha256(data).hexdigest()[:16]}"
        for name, data in blob.attachments.items()
    }
