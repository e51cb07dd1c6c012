"""Reads a device's report about itself, which the serial link and the fleet client both carry.

docs/formats/link.md lists its fields. Unknown fields, and unknown ends of fields, are skipped.
"""

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from blobtool.errors import BlobtoolError
from blobtool.release import (
    Abilities,
    Failure,
    Formats,
    Needs,
    Partition,
    ReleaseError,
    split_operators,
)
from blobtool.update.status import describe_status

_TEXTS = {
    **dict(enumerate(["product", "device_id", "runtime", "format", "operators", "accelerator"], 1)),
    **dict(enumerate(["name", "interface", "io", "graph", "quantization"], 32)),
}
_HEX = {
    **dict(enumerate(["running", "confirmed", "pending", "spare", "builtin", "dropped"], 37)),
    **{10: "encryption_key", 46: "key_0", 47: "key_1", 48: "needs", 49: "options"},
}
_NUMBERS = {
    7: ("<6I", "allow arena release update codec memory"),
    43: (
        "<10I",
        "address second_address second_size erase_size write_size arena local_size "
        "floor_0 floor_1 retired",
    ),
    44: ("<7IB", "size spare_size sequence capacity window staging detail reason"),
    45: ("5B", "source spare_slot trial updating direct"),
    50: ("<I", "contents"),
}
_METRIC_NAME, _METRIC_VALUE, _PARTITION = 8, 9, 32
_ALLOW_UNSIGNED, _ALLOW_READ, _ALLOW_PULL = 1, 2, 4
# The bits of a blob's contents: a probe, or else the number of a type of record.
_CONTENTS = {"keys": 0xFFBE, "attached files": 1 << 6, "a self-test": 1}
# Alignment, weights-only, sector size and the layouts. The rest only say what the format is.
_CHOSEN_OPTIONS = {1, 2, 4, 16, 17, 18, 19}

_Fields = dict[str, Any]


class ReportError(BlobtoolError):
    """The bytes are not a device's report."""


@dataclass(frozen=True)
class Running:
    """The model that a partition's application gets now, confirmed or on trial."""

    sha256: str
    size: int
    sequence: int
    address: int | None
    """None for the model that is built into the firmware."""
    needs: Needs | None = None
    """From its release. None for a built-in model, or if the receiver is too old to tell."""
    settings: tuple[str, ...] | None = None
    """Which of "keys" (labels among them), "attached files", "a self-test" and "pack options" its
    blob has. None if the receiver is too old to tell."""


@dataclass(frozen=True)
class DeviceReport:
    abilities: Abilities
    device_id: str | None = None
    running: Mapping[str, Running] = field(default_factory=dict)
    """By partition, for those that have a model."""
    spare_sizes: Mapping[str, int] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    """What the application reports, NaN and infinities included."""
    local_areas: tuple[str, ...] = ()
    """The partitions whose local area may be pulled."""

    def index_of(self, partition: str | None) -> int:
        return self.abilities.partitions.index(self.abilities.partition(partition))


def parse_report(body: bytes) -> DeviceReport:
    try:
        return _report(*_gather(body))
    except (LookupError, struct.error, ValidationError) as error:
        raise ReportError("the device's report is malformed. Check its firmware.") from error


def _split(body: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(body):
        tag, size = struct.unpack_from("<BH", body, at)
        yield tag, struct.unpack_from(f"{size}s", body, at + 3)[0]
        at += 3 + size


def _gather(body: bytes) -> tuple[_Fields, list[_Fields]]:
    device: _Fields = {"metrics": {}}
    partitions: list[_Fields] = []
    current = device
    for tag, value in _split(body):
        if tag == _PARTITION:
            partitions.append(current := {})
        _store(current, tag, value)
    return device, partitions


def _store(fields: _Fields, tag: int, value: bytes) -> None:
    if tag in _TEXTS:
        fields[_TEXTS[tag]] = value.decode(errors="replace") or None
    elif tag in _HEX:
        fields[_HEX[tag]] = value.hex()
    elif tag in _NUMBERS:
        layout, names = _NUMBERS[tag]
        fields.update(zip(names.split(), struct.unpack_from(layout, value), strict=True))
    elif tag == _METRIC_NAME:
        fields["metric"] = value.decode(errors="replace")
    elif tag == _METRIC_VALUE:
        (number,) = struct.unpack_from("<f", value)
        fields["metrics"][fields["metric"]] = float(f"{number:.7g}")


def _report(device: _Fields, partitions: list[_Fields]) -> DeviceReport:
    pullable = device["allow"] & _ALLOW_PULL
    return DeviceReport(
        abilities=_abilities(device, partitions),
        device_id=device.get("device_id"),
        running={p["name"]: _running(p) for p in partitions if "running" in p},
        spare_sizes={p["name"]: p["spare_size"] for p in partitions},
        metrics=device["metrics"],
        local_areas=tuple(p["name"] for p in partitions if pullable and p["local_size"]),
    )


def _abilities(device: _Fields, partitions: list[_Fields]) -> Abilities:
    versions = {name: device[name] for name in ("release", "update", "codec", "memory")}
    return Abilities(
        product=device["product"],
        runtime=device.get("runtime"),
        format=device.get("format"),
        operators=split_operators(device.get("operators") or ""),
        accelerator=device.get("accelerator"),
        arena=device["arena"] or None,
        formats=Formats(**versions),
        key_ids=tuple(_floors(partitions[0])),
        retired_key_ids=tuple(_floors(partitions[0], retired=True)),
        encryption_key_id=device.get("encryption_key"),
        accepts_unsigned=bool(device["allow"] & _ALLOW_UNSIGNED),
        allows_read=bool(device["allow"] & _ALLOW_READ),
        partitions=tuple(map(_partition, partitions)),
    )


def _partition(fields: _Fields) -> Partition:
    two_slots = bool(fields["second_size"])
    texts = ("interface", "io", "graph", "quantization", "pending", "spare", "builtin")
    numbers = ("name", "address", "erase_size", "write_size", "window")
    copied: _Fields = {name: fields.get(name) for name in (*texts, *numbers)}
    needs = _needs(fields) or Needs()
    return Partition(
        **copied,
        slot_size=fields["capacity"],
        slots=2 if two_slots else 1,
        staging_size=fields["staging"],
        destructive=bool(fields["direct"]) and not two_slots,
        arena=fields["arena"] or None,
        floors=_floors(fields),
        active=fields.get("confirmed" if fields["trial"] else "running"),
        trial=fields.get("running") if fields["trial"] else None,
        running_io=needs.io,
        running_accelerator=needs.accelerator,
        updating=bool(fields["updating"]),
        last_failure=_failure(fields) if fields["reason"] else None,
    )


def _floors(fields: _Fields, retired: bool = False) -> dict[str, int]:
    keys = (n for n in range(2) if f"key_{n}" in fields and fields["retired"] >> n & 1 == retired)
    return {fields[f"key_{n}"]: fields[f"floor_{n}"] for n in keys}


def _failure(fields: _Fields) -> Failure:
    detail = f" (the application's code: {fields['detail']})" if fields["detail"] else ""
    message = describe_status(fields["reason"]) + detail
    return Failure(code=fields["reason"], message=message[:255], sha256=fields.get("dropped"))


def _running(fields: _Fields) -> Running:
    address = {0: fields["address"], 1: fields["second_address"]}.get(fields["source"])
    settings = tuple(_settings(fields)) if "contents" in fields else None
    return Running(
        fields["running"], fields["size"], fields["sequence"], address, _needs(fields), settings
    )


def _needs(fields: _Fields) -> Needs | None:
    """A device whose flash fails under its model must still be heard, and get another."""
    try:
        return Needs.from_bytes(bytes.fromhex(fields["needs"]))
    except (KeyError, ReleaseError):
        return None


def _settings(fields: _Fields) -> Iterator[str]:
    yield from (name for name, bits in _CONTENTS.items() if fields["contents"] & bits)
    if _CHOSEN_OPTIONS.intersection(bytes.fromhex(fields.get("options", ""))[::2]):
        yield "pack options"
