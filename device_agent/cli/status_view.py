"""A device's status as a JSON document, and that document as lines of text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from blobtool.release import Partition
from blobtool.text import labelled
from blobtool.update import DeviceReport, Running
from device_agent.link import LocalInfo

_Document = dict[str, Any]


def status_document(
    status: DeviceReport, chosen: Sequence[Partition], saved: Mapping[str, LocalInfo | None]
) -> _Document:
    """The top-level `active` is the model that the first of `chosen` runs."""
    partitions = []
    for partition in chosen:
        running, local = status.running.get(partition.name), saved.get(partition.name)
        more = {"running": running and _running(running), "local": local and asdict(local)}
        if partition.slots == 1 and partition.spare in (partition.active, partition.trial):
            more["spare"] = None  # It is the one slot, which is in use.
        partitions.append(partition.model_dump(mode="json") | more)
    return {
        "active": chosen[0].trial or chosen[0].active,
        "device_id": status.device_id,
        **status.abilities.model_dump(mode="json"),
        "partitions": partitions,
        # JSON has no NaN or infinity, so those are given as text.
        "metrics": {k: v if math.isfinite(v) else str(v) for k, v in status.metrics.items()},
    }


def _running(running: Running) -> _Document:
    return vars(running) | {"needs": running.needs and running.needs.to_json()}


def status_lines(document: _Document) -> Iterator[str]:
    yield from labelled(_device_rows(document))
    for partition in document["partitions"]:
        slots = "2 slots" if partition["slots"] == 2 else "1 slot"
        where = "" if partition["address"] is None else f" at {partition['address']:#010x}"
        room = f"for up to {partition['slot_size']:,} bytes"
        yield f"Partition {partition['name']}: {slots}{where}, {room}"
        yield from labelled(_partition_rows(partition), indent="  ")


def _device_rows(device: _Document) -> dict[str, object]:
    keys = " or ".join(device["key_ids"])
    return {
        "Product": device["product"],
        "Device": device["device_id"],
        "Runtime": device["runtime"],
        "Operators": ", ".join(device["operators"] or ()),
        "Arena": device["arena"] and f"{device['arena']:,} bytes",
        "Updates": "need no signature" if device["accepts_unsigned"] else f"signed by key {keys}",
        "Retired keys": ", ".join(device["retired_key_ids"]),
        "Encryption": device["encryption_key_id"] and f"key {device['encryption_key_id']}",
        "Reading back": "allowed" if device["allows_read"] else "not allowed",
        "Metrics": ", ".join(
            f"{name} {float(value):g}" for name, value in device["metrics"].items()
        ),
    }


def _partition_rows(partition: _Document) -> dict[str, object]:
    running, local, failure = partition["running"], partition["local"], partition["last_failure"]
    return {
        "active": partition["active"] or "none",
        "on trial": partition["trial"],
        "size": running and f"{running['size']:,} bytes",
        "settings": running and ", ".join(running["settings"] or ()),
        "pending": partition["pending"],
        "spare": partition["spare"],
        "built in": partition["builtin"],
        "updating": partition["updating"] and "an update has started and not finished",
        "floor": ", ".join(f"{floor} for key {key}" for key, floor in partition["floors"].items()),
        "dropped": failure and f"{(failure['sha256'] or 'a model')[:12]}: {failure['message']}",
        "local area": local
        and f"{local['size']:,} bytes after {local['steps']:,} steps on {local['base'][:12]}",
    }
