"""Predicts a device's verdict on a release, in words. firmware/src/release/ has the same rules."""

from collections.abc import Iterator

from blobtool.release.abilities import Abilities, Partition
from blobtool.release.needs import HASH_DIGITS, Needs
from blobtool.release.operators import name_id, operator_id
from blobtool.release.release import Release

_ANY = "*"
_OPEN = {"format", "io"}
"""Firmware that is silent on these accepts any value."""
_PINNED = {"interface", "io", "graph"}
"""Firmware that states these refuses a release that is silent on them."""
_HASHES = {"io", "graph", "quantization"}
_WORDS = {
    "format": ("model format", "convert the model"),
    "accelerator": ("accelerator", "compile the model for the device's accelerator"),
    "interface": ("interface", "pack with `--meta interface=...`, or update the firmware"),
    "io": ("hash of inputs and outputs", "keep their shapes and types, or update the firmware"),
    "graph": ("compiled-in graph", "match `pack --weights-only` and the graph to the firmware"),
    "quantization": ("quantization", "keep the scales, or have the firmware read the blob's"),
}


def unmet_needs(release: Release | Needs, abilities: Abilities, partition: str = "") -> list[str]:
    """One phrase for each need that the device does not meet, in the order that it checks them.

    A release names its own partition. For bare needs, name one unless the device has only one.
    """
    if isinstance(release, Needs):
        return [
            *_unknown(release),
            *_unmet(release, abilities, abilities.partition(partition or None)),
        ]
    place = _partition_of(release, abilities)
    if place is None:
        return [f"the device has no partition {release.partition}"]
    if release.action != "install":
        return list(_unknown(release.needs))
    return [*_unknown(release.needs), *_unmet(release.needs, abilities, place)]


def refusals(release: Release, abilities: Abilities) -> list[str]:
    """Every reason why the device would refuse the release, short of checking the signature."""
    found = list(_addressing(release, abilities))
    if place := _partition_of(release, abilities):
        found += _placing(release, place)
    return found + unmet_needs(release, abilities)


def _partition_of(release: Release, abilities: Abilities) -> Partition | None:
    return next((p for p in abilities.partitions if p.name == release.partition), None)


def _addressing(release: Release, abilities: Abilities) -> Iterator[str]:
    if release.product != abilities.product:
        yield f"the release is for the product {release.product}, not {abilities.product}"
    if release.key_id is None:
        if not abilities.accepts_unsigned:
            yield "the device takes only signed releases"
    elif abilities.key_ids and release.key_id not in abilities.key_ids:
        yield f"the device trusts key {' and '.join(abilities.key_ids)}, not {release.key_id}"


def _placing(release: Release, place: Partition) -> Iterator[str]:
    floor = place.floor_for(release.key_id)
    if release.key_id is not None and release.sequence < floor:
        yield f"the sequence number {release.sequence} is below the device's floor of {floor}"
    if release.size > place.slot_size:
        yield f"the blob has {release.size:,} bytes, and the slot holds {place.slot_size:,}"


def _unknown(needs: Needs) -> Iterator[str]:
    for need in needs.unknown:
        if need.must_understand:
            yield f"the release has a need, number {need.number}, that the receiver does not know"


def _unmet(needs: Needs, abilities: Abilities, place: Partition) -> Iterator[str]:
    for name, (noun, advice) in _WORDS.items():
        needed = getattr(needs, name)
        have = getattr(abilities if name in ("format", "accelerator") else place, name)
        if not _is_met(name, needed, have):
            yield (
                f"the model's {noun} is {needed or 'not stated'} "
                f"and the firmware's is {have or 'not stated'}: {advice}"
            )
    if missing := _missing_operators(needs, abilities):
        yield f"the firmware lacks the operator{'s' * (len(missing) > 1)} {', '.join(missing)}"
    arena = place.arena or abilities.arena
    if arena and (needs.arena or 0) > arena:
        yield f"the model needs an arena of {needs.arena:,} bytes, and the firmware has {arena:,}"


def _is_met(name: str, needed: str | None, have: str | None) -> bool:
    if not have:
        return needed is None or name in _OPEN
    if have == _ANY:
        return True
    if needed is None:
        return name not in _PINNED
    return needed == (have[:HASH_DIGITS].lower() if name in _HASHES else have)


def _missing_operators(needs: Needs, abilities: Abilities) -> list[str]:
    if abilities.operators is None:
        return []
    present = set(map(name_id, abilities.operators))
    return [name for name in needs.operators if operator_id(name) not in present]
