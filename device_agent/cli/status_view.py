"""A device's status as a JSON document, and that document as lines of text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from blobtool.release import Partition
from device_agent.link import LocalInfo, Status

_Document = dict[str, Any]


def status_document(
    status: Status, places: Sequence[Partition], saved: Mapping[str, LocalInfo | None]
) -> _Document:
    """The top-level `active` is the model that the first of `places` runs."""
    partitions = []
    for place in places:
        running, local = status.running.get(place.name), saved.get(place.name)
        more = {"running": running and asdict(running), "local": local and asdict(local)}
        partitions.append(place.model_dump(mode="json") | more)
    return {
        "active": places[0].trial or places[0].active,
        "device_id": status.device_id,
        **status.abilities.model_dump(mode="json"),
        "partitions": partitions,
        "metrics": dict(status.metrics),
    }


def status_lines(document: _Document) -> Iterator[str]:
    yield from _table("", _device_rows(document))
    for place in document["partitions"]:
        slots = "2 slots" if place["slots"] == 2 else "1 slot"
        where = "" if place["address"] is None else f" at {place['address']:#010x}"
        yield f"Partition {place['name']}: {slots}{where}, for up to {place['slot_size']:,} bytes"
        yield from _table("  ", _partition_rows(place))


def _table(indent: str, rows: Mapping[str, object]) -> Iterator[str]:
    for name, value in rows.items():
        if value:
            yield f"{indent + name:<14}{value}"


def _device_rows(device: _Document) -> dict[str, object]:
    keys = " or ".join(device["key_ids"])
    return {
        "Product": device["product"],
        "Device": device["device_id"],
        "Runtime": device["runtime"],
        "Operators": ", ".join(device["operators"] or ()),
        "Arena": device["arena"] and f"{device['arena']:,} bytes",
        "Updates": "need no signature" if device["accepts_unsigned"] else f"signed by key {keys}",
        "Reading back": "allowed" if device["allows_read"] else "not allowed",
        "Metrics": ", ".join(f"{name} {value:g}" for name, value in device["metrics"].items()),
    }


def _partition_rows(place: _Document) -> dict[str, object]:
    running, local, failure = place["running"], place["local"], place["last_failure"]
    return {
        "active": place["active"] or "none",
        "on trial": place["trial"],
        "size": running and f"{running['size']:,} bytes",
        "pending": place["pending"],
        "spare": place["spare"],
        "built in": place["builtin"],
        "updating": place["updating"] and "an update has started and not finished",
        "floor": ", ".join(f"{floor} for key {key}" for key, floor in place["floors"].items()),
        "dropped": failure and f"{(failure['sha256'] or 'a model')[:12]}: {failure['message']}",
        "local area": local
        and f"{local['size']:,} bytes after {local['steps']:,} steps on {local['base'][:12]}",
    }
