"""The application's typed keys: how they are stored, inherited and compared."""

import hashlib
import json
import struct
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from blobtool.blob.header import DamagedBlob
from blobtool.blob.records import Record, RecordType
from blobtool.errors import BlobtoolError

if TYPE_CHECKING:
    from blobtool.blob.blob import Blob

Value: TypeAlias = str | bool | int | float | list[Any] | dict[str, Any] | None

MAX_NAME_SIZE = 255
MAX_KEYS = 4096
"""Keys and attachments together."""
MAX_DEPTH = 32

# ESPHome's manifest for a wake word has {"micro": {"tensor_arena_size": 26080, ...}, ...}.
_ARENA, _ESPHOME_SETTINGS, _ESPHOME_ARENA = "arena", "micro", "tensor_arena_size"

_LISTS: dict[Any, RecordType] = {
    str: RecordType.TEXT_LIST,
    int: RecordType.INT_LIST,
    float: RecordType.FLOAT_LIST,
}
_SINGLES: dict[Any, RecordType] = {
    str: RecordType.TEXT,
    int: RecordType.INT,
    float: RecordType.FLOAT,
    bool: RecordType.BOOL,
}
_NUMBERS = {
    RecordType.INT: "q",
    RecordType.BOOL: "q",
    RecordType.INT_LIST: "q",
    RecordType.FLOAT: "d",
    RecordType.FLOAT_LIST: "d",
}


def measured_arena(keys: Mapping[str, Value]) -> Value:
    esphome = keys.get(_ESPHOME_SETTINGS)
    nested = esphome.get(_ESPHOME_ARENA) if isinstance(esphome, dict) else None
    return keys.get(_ARENA, keys.get(_ESPHOME_ARENA, nested))


def inheritable(keys: Mapping[str, Value]) -> dict[str, Value]:
    """The keys that pass to another model: all but those that were measured on this one."""
    kept = {name: value for name, value in keys.items() if name not in (_ARENA, _ESPHOME_ARENA)}
    if isinstance(esphome := kept.get(_ESPHOME_SETTINGS), dict):
        kept[_ESPHOME_SETTINGS] = {k: v for k, v in esphome.items() if k != _ESPHOME_ARENA}
    return kept


def key_records(keys: Mapping[str, Value], attachments: Mapping[str, bytes]) -> list[Record]:
    """Sorted by name, so that the order in which they were given does not change the hash."""
    if both := keys.keys() & attachments.keys():
        raise BlobtoolError(f"{min(both)} is both a key and an attached file. Rename one of them.")
    if len(keys) + len(attachments) > MAX_KEYS:
        raise BlobtoolError(f"a blob holds up to {MAX_KEYS} keys and files. Put some in one list.")
    records = [_record(name, value) for name, value in keys.items()]
    records += [Record(RecordType.FILE, name, data) for name, data in attachments.items()]
    for record in records:
        if not record.name.isprintable() or not 0 < len(record.name.encode()) <= MAX_NAME_SIZE:
            raise BlobtoolError(
                f"{record.name[:80]!r} cannot name a key or file. "
                f"Use 1 to {MAX_NAME_SIZE} bytes of printable text."
            )
    return sorted(records, key=lambda record: record.name.encode())


def _record(name: str, value: Value) -> Record:
    try:
        text = _as_json(value)
        kind = _type_of(value)
        items: list[Any] = value if isinstance(value, list) else [value]
        if kind in _NUMBERS:
            return Record(kind, name, struct.pack(f"<{len(items)}{_NUMBERS[kind]}", *items))
        if kind is RecordType.JSON:
            return Record(kind, name, text)
        if any("\0" in item for item in items):
            raise ValueError
        ending = "\0" if kind is RecordType.TEXT_LIST else ""
        return Record(kind, name, "".join(item + ending for item in items).encode())
    except (ValueError, TypeError, OverflowError, struct.error):
        raise BlobtoolError(
            f"the key {name} cannot be stored. Use finite numbers, integers of up to 64 bits, "
            f"Unicode text without NUL, and up to {MAX_DEPTH} levels of lists."
        ) from None


def _as_json(value: Value) -> bytes:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [item for item in level if isinstance(item, list | dict)]
        level = [
            item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)
        ]
    if level:
        raise ValueError
    compact = (",", ":")
    return json.dumps(
        value, ensure_ascii=False, allow_nan=False, sort_keys=True, separators=compact
    ).encode()


def _type_of(value: Value) -> RecordType:
    if not isinstance(value, list):
        return _SINGLES.get(type(value), RecordType.JSON)
    types = {type(item) for item in value} or {str}
    if types == {int, float}:
        return RecordType.FLOAT_LIST
    return _LISTS.get(types.pop(), RecordType.JSON) if len(types) == 1 else RecordType.JSON


def read_value(kind: RecordType, data: bytes) -> Value:
    try:
        value = _decoded(kind, data)
        _as_json(value)
    except (ValueError, RecursionError, struct.error):
        raise DamagedBlob("one of its keys cannot be read") from None
    return value


def _decoded(kind: RecordType, data: bytes) -> Value:
    if kind in (RecordType.INT_LIST, RecordType.FLOAT_LIST):
        return list(struct.unpack(f"<{len(data) // 8}{_NUMBERS[kind]}", data))
    if kind in _NUMBERS:
        (number,) = struct.unpack("<" + _NUMBERS[kind], data)
        return bool(number) if kind is RecordType.BOOL else number
    if kind is RecordType.TEXT_LIST:
        return data.decode().split("\0")[:-1]
    value: Value = json.loads(data.decode()) if kind is RecordType.JSON else data.decode()
    return value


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


def key_changes(old: "Blob", new: "Blob") -> list[KeyChange]:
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


def _settings(blob: "Blob") -> dict[str, Value]:
    return dict(blob.keys) | {
        name: f"file of {len(data):,} bytes, sha256 {hashlib.sha256(data).hexdigest()[:16]}"
        for name, data in blob.attachments.items()
    }
