"""Predicts what a device's receiver would refuse, from what the device reports.

The same rules are in C, in firmware/src/release/needs.c and in admission.c, trust.c and one_slot.c
of firmware/src/receiver/. tests/gate holds the two to each other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from blobtool.check import Finding
from blobtool.delta import PatchHeader
from blobtool.delta.header import PatchError, check_profile
from blobtool.release import Abilities, Needs, Partition, Release
from blobtool.release.needs import HASH_DIGITS, name_id, operator_id

ANY = "*"
"""What firmware states to accept every value of a need."""

_CHANGE_EITHER = "Change the model or the firmware"


class _NeedRule(NamedTuple):
    noun: str
    advice: str
    is_hash: bool = False
    unchecked_if_unstated: bool = False
    """Firmware that is silent on it accepts any value."""
    required_if_stated: bool = False
    """Firmware that states it refuses a release that is silent on it."""


_NEEDS = {
    "format": _NeedRule("format", "Convert the model", unchecked_if_unstated=True),
    "accelerator": _NeedRule("accelerator", "Compile the model for the device's accelerator"),
    "interface": _NeedRule(
        "interface",
        "Pack with `--meta interface=...`, or update the firmware",
        required_if_stated=True,
    ),
    "io": _NeedRule(
        "hash of inputs and outputs",
        "Keep their shapes and types, or update the firmware",
        is_hash=True,
        unchecked_if_unstated=True,
        required_if_stated=True,
    ),
    "graph": _NeedRule(
        "compiled-in graph",
        "Match `pack --weights-only` and the graph to the firmware",
        is_hash=True,
        required_if_stated=True,
    ),
    "quantization": _NeedRule(
        "quantization", "Keep the scales, or have the firmware read the blob's", is_hash=True
    ),
}


def refusal(code: str, message: str, advice: str, **facts: Any) -> Finding:
    """An error that no `force` overrides."""
    return Finding("error", code, message, advice, receiver_refuses=True, **facts)


def check_release(release: Release, abilities: Abilities) -> list[Finding]:
    """All that the device checks of a release, short of the signature's arithmetic."""
    findings = list(_check_signer(release, abilities))
    if release.product != abilities.product:
        message = f"the release is for the product {release.product}, not {abilities.product}"
        findings.append(refusal("product", message, f"Sign it for {abilities.product}"))
    target = next((p for p in abilities.partitions if p.name == release.partition), None)
    if target is None:
        names = " or ".join(partition.name for partition in abilities.partitions)
        message = f"the device has no partition {release.partition}"
        return [*findings, refusal("partition", message, f"Sign the release for {names}")]
    if release.key_id and release.sequence < (floor := target.floor_for(release.key_id)):
        message = f"the sequence number {release.sequence} is below the device's floor of {floor}"
        advice = f"Sign it again with `--sequence {floor + 1}`"
        findings.append(
            refusal("sequence", message, advice, found=release.sequence, expected=floor)
        )
    return findings + check_contents(release, abilities, target)


def _check_signer(release: Release, abilities: Abilities) -> Iterator[Finding]:
    if release.key_id is None:
        if not abilities.accepts_unsigned:
            message = "the device takes only signed releases"
            yield refusal("unsigned", message, "Give its key: --key NAME.pem")
    elif release.key_id in abilities.retired_key_ids:
        message = f"the device has retired key {release.key_id}"
        yield refusal("key", message, "Sign with a key that it trusts")
    elif abilities.key_ids and release.key_id not in abilities.key_ids:
        message = f"the device trusts key {' and '.join(abilities.key_ids)}, not {release.key_id}"
        if abilities.accepts_unsigned:
            yield Finding("warning", "key", message, "It treats the release as unsigned")
        else:
            yield refusal("key", message, "Sign with a key that it trusts")


def check_contents(release: Release, abilities: Abilities, target: Partition) -> list[Finding]:
    """The part of `check_release` that depends on the blob alone, and not on who signed it."""
    if release.action != "install":
        return list(_unknown_needs(release.needs))
    findings = check_needs(release.needs, abilities, target)
    if (excess := release.size - target.slot_size) > 0:
        message = f"the blob has {release.size:,} bytes, and the slot holds {target.slot_size:,}"
        advice = f"Make the model {excess:,} bytes smaller, or the slot larger"
        findings.append(
            refusal("slot", message, advice, found=release.size, expected=target.slot_size)
        )
    return findings


def check_needs(needs: Needs, abilities: Abilities, target: Partition) -> list[Finding]:
    """The needs that the firmware does not meet, in the order in which the device checks them."""
    findings = list(_unknown_needs(needs))
    for name, need in _NEEDS.items():
        needed = getattr(needs, name)
        stated = getattr(abilities if name in ("format", "accelerator") else target, name)
        if not _is_met(need, needed, stated):
            message = (
                f"the model's {need.noun} is {needed or 'not stated'} "
                f"and the firmware's is {stated or 'not stated'}"
            )
            findings.append(refusal("need", message, need.advice, found=needed, expected=stated))
    if missing := _missing_operators(needs, abilities):
        message = f"the firmware lacks the operator{'s' * (len(missing) > 1)} {', '.join(missing)}"
        findings.append(refusal("need", message, _CHANGE_EITHER, operator=missing[0]))
    arena = target.arena or abilities.arena
    if arena and (needs.arena or 0) > arena:
        message = (
            f"the model needs an arena of {needs.arena:,} bytes, and the firmware has {arena:,}"
        )
        advice = "Enlarge the arena, or shrink the activations"
        findings.append(refusal("arena", message, advice, found=needs.arena, expected=arena))
    return findings


def _unknown_needs(needs: Needs) -> Iterator[Finding]:
    for need in needs.unknown:
        if need.must_understand:
            message = f"the release has a need, number {need.number}, that is unknown here"
            yield refusal("need", message, "Upgrade blobtool and the firmware", found=need.number)


def _is_met(need: _NeedRule, needed: str | None, stated: str | None) -> bool:
    if not stated:
        return needed is None or need.unchecked_if_unstated
    if stated == ANY:
        return True
    if needed is None:
        return not need.required_if_stated
    return needed == (short_hash(stated) if need.is_hash else stated)


def short_hash(stated: str | None) -> str | None:
    """A hash as firmware states it, cut to what a release holds."""
    return stated and stated[:HASH_DIGITS].lower()


def _missing_operators(needs: Needs, abilities: Abilities) -> list[str]:
    if abilities.operators is None:
        return []
    present = set(map(name_id, abilities.operators))
    return [name for name in needs.operators if operator_id(name) not in present]


def check_decoder(abilities: Abilities, target: Partition) -> list[Finding]:
    """Whether any patch at all suits the device's decoder."""
    try:
        check_profile(abilities.profile(target.name))
    except PatchError as error:
        return [refusal("codec", str(error).rstrip("."), "Correct what the firmware reports")]
    return []


def check_encryption(key_id: str | None, abilities: Abilities) -> list[Finding]:
    """`key_id` names the key that the patch is encrypted for, and is None for a plain patch."""
    held = abilities.encryption_key_id
    if key_id == held:
        return []
    message = f"the device takes only updates that are encrypted for key {held}"
    advice = "Give that key: --encrypt NAME.key"
    if held is None:
        message, advice = "the device has no encryption key", "Send the update without --encrypt"
    elif key_id is not None:
        message += f", not {key_id}"
    return [refusal("encryption", message, advice, found=key_id, expected=held)]


def check_patch(patch: PatchHeader, abilities: Abilities, target: Partition) -> list[Finding]:
    """Whether the partition, as it is now, can apply a patch that exists already."""
    decoder = abilities.formats
    if patch.codec > decoder.codec or patch.memory > decoder.memory:
        message = (
            f"the patch needs codec {patch.codec} with {patch.memory:,} bytes of memory, "
            f"and the device has codec {decoder.codec} with {decoder.memory:,}"
        )
        return [refusal("codec", message, f"Make it with `--codec {decoder.codec}`")]
    if patch.base not in (None, target.active, target.builtin):
        message = f"the patch is for the base {str(patch.base)[:12]}, which the device does not run"
        return [refusal("base", message, "Make it from the model that it runs")]
    if _overwrites_model(target) and not 0 < patch.window <= target.window:
        return [_unstaged(target, patch.base, window_refusal(target))]
    return check_staging(target, patch.body_size, patch.base)


def window_refusal(target: Partition) -> Finding:
    message = f"the patch is not made for one slot with a window of {target.window:,} bytes"
    return refusal("window", message, f"Make it with `--window {target.window}`")


def check_staging(target: Partition, body_size: int, base: str | None) -> list[Finding]:
    """With one slot, a patch's body must be staged whole before it may overwrite the model.

    Where a delta is refused, a `destructive` partition still takes the full image, with a warning.
    """
    if not _overwrites_model(target) or body_size <= target.staging_size:
        return []
    what, advice = "delta", "Shrink it with `blobtool fit`"
    if base is None:
        what, advice = "full image", "Send a delta, which needs the blob that the device runs"
    message = (
        f"the {what} has {body_size:,} bytes, and the device's one slot can stage "
        f"{target.staging_size:,}"
    )
    error = refusal("staging", message, advice, found=body_size, expected=target.staging_size)
    return [_unstaged(target, base, error)]


def _overwrites_model(target: Partition) -> bool:
    # The slot may hold a copy of the built-in model. It is then reported as the spare too.
    runs_from_firmware = target.active == target.builtin and target.spare != target.active
    return target.slots == 1 and target.active is not None and not runs_from_firmware


def _unstaged(target: Partition, base: str | None, error: Finding) -> Finding:
    """Firmware may allow a patch that does not read the slot to be written straight into it."""
    if target.destructive and base in (None, target.builtin):
        message = "the update cannot be staged, so the device has no model until it has all of it"
        return Finding("warning", "overwrite", message, "Keep it powered and connected")
    return error
