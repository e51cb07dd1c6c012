"""Whether a goal can be met, and with which release and patch.

`blobtool.gate` says what a device can take. This module adds what only a service must mind: any
device of a product accepts a release that was signed for one of them, and a device can lie about
what it ran and about its floor. So a version that an operator has not named is signed only within
narrow limits.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from blobtool.delta import Profile
from blobtool.errors import BlobtoolError
from blobtool.gate import Decision, check_release, check_staging, judge
from blobtool.release import Abilities, Partition, Release


class WantedVersion(NamedTuple):
    builds: tuple[str, ...]
    """The hashes of a version's builds, best first, or the subject of an order."""
    purpose: str = "named"
    """`named` by an operator, `superseded` by a newer rollout, a `way-back`, or a `restore`."""
    action: str = "install"
    force: bool = False
    claimed_before: str | None = None
    """If only the device says that it ran this version: the version that came after it."""
    below: int = 0
    """For a `restore`, the sequence number of the update that overwrote the model."""
    full_image: bool = False
    model: str | None = None
    """The rollout's, since the same bytes may be a version of several models."""


class Obstacle(NamedTuple):
    code: str
    message: str
    can_be_forced: bool = False


class Patch(NamedTuple):
    base: str | None
    profile: Profile
    state: str = "pending"
    id: int | None = None
    """None if it has not been asked for."""
    size: int = 0
    body_size: int = 0
    error: str | None = None


class Route(NamedTuple):
    sha256: str
    release: Release
    """One with a key and no signature is yet to be signed, at its number or above."""
    patch: Patch | None
    """None for an order, which is a release alone."""
    overridden: tuple[str, ...] = ()
    """What `force` let pass."""
    encryption_key_id: str | None = None

    @property
    def is_ready(self) -> bool:
        return self.patch is None or self.patch.state == "ready"


class VersionFacts(NamedTuple):
    model: str
    number: int
    origin: str
    upload: int = 0
    """Rises with each upload. A build can join an old version at any time."""


class Signer(NamedTuple):
    key_id: str
    highest_floor: int
    """One false floor must not use up the numbers that all of a product's devices share."""


def obstacle_in(decision: Decision) -> Obstacle | None:
    if not decision.blocking:
        return None
    return Obstacle(decision.blocking[0].code, decision.reason, decision.can_be_forced)


def encryption_obstacle(abilities: Abilities, key_ids: list[str]) -> Obstacle | None:
    """`key_ids` are the product's. If it has any, no claim gets a device a plain patch."""
    held, product = abilities.encryption_key_id, abilities.product
    if held in key_ids or not (held or key_ids):
        return None
    words = f"updates for {product} are encrypted, and it has no key: give its firmware one"
    if held:
        advice = f"run `blobtool encryption add --product {product}`"
        words = f"its encryption key {held} has not been added for {product}: {advice}"
    return Obstacle("encryption", words)


def doubt_about(claimed: VersionFacts, successor: VersionFacts | None) -> Obstacle | None:
    """Why a device's word that it ran a version is not enough to be sent that version."""
    if claimed.origin != "upload":
        why = "has weights from devices and was never released"
    elif successor is None or claimed.model != successor.model or claimed.number > successor.number:
        why = "is no earlier version of the same model"
    elif claimed.upload > successor.upload:
        why = "got that build after the newer version was pushed"
    else:
        return None
    return Obstacle(
        "claimed",
        f"it says that it ran version {claimed.number} of {claimed.model}, which {why}: "
        "if that is right, pin it or roll back `to` it",
    )


def choose_release(
    unsigned: Release,
    abilities: Abilities,
    wanted: WantedVersion,
    stored: list[Release],
    signer: Signer | None,
    is_retired: bool = False,
    taken: Mapping[int, bool] | None = None,
) -> Release | Obstacle:
    """`stored` has the releases of this subject, product and partition, lowest number first.

    The lowest that will do is taken, so that a way back that was signed ahead stays unused.
    `taken` has the numbers that an upload cannot have, and whether each was withdrawn.
    """
    if unsigned.retired_key and abilities.key_ids[:-1] != (unsigned.retired_key,):
        return Obstacle("key", "only a device's first key can be retired, and only by its second")
    partition = abilities.partition(unsigned.partition)
    usable = [release for release in _permitted(stored, wanted) if release.key_id]
    # A device takes the number at its floor only for the blob that set it, which we cannot see.
    above = [r for r in usable if r.sequence != partition.floor_for(r.key_id)]
    fresh = _to_sign(unsigned, partition, wanted, stored, signer, is_retired)
    candidates = usable if wanted.purpose == "restore" else above
    candidates = [*candidates, *([fresh] if isinstance(fresh, Release) else []), *usable]
    if abilities.accepts_unsigned and not is_retired and unsigned.action != "retire-key":
        candidates.append(unsigned)
    refusal = None
    for release in candidates:
        if (found := _refusal(release, abilities)) is None:
            return release
        refusal = found if release is fresh or refusal is None else refusal
    if isinstance(fresh, Obstacle):
        return fresh
    if signer and refusal:
        return refusal
    return _to_upload(unsigned, abilities, wanted, refusal, taken or {})


def _permitted(stored: list[Release], wanted: WantedVersion) -> list[Release]:
    """Neither kind may get a number that would take updated devices back."""
    if wanted.purpose == "restore":
        return [release for release in stored if release.sequence < wanted.below]
    if wanted.purpose == "superseded":
        return list({release.key_id: release for release in reversed(stored)}.values())
    return stored


def _to_sign(
    unsigned: Release,
    partition: Partition,
    wanted: WantedVersion,
    stored: list[Release],
    signer: Signer | None,
    is_retired: bool,
) -> Release | Obstacle | None:
    if signer is None or signer.key_id == unsigned.retired_key:
        return None
    floor = partition.floor_for(signer.key_id)
    if is_retired:
        return Obstacle("retired", "the version is retired: restore it, or choose another")
    if floor > signer.highest_floor:
        words = f"its sequence floor is {floor}: if that is true, raise BLOB_SERVICE_MAX_FLOOR"
        return Obstacle("floor", words)
    if wanted.purpose == "restore":
        # A trial does not raise the floor, so the lost model needs no higher number.
        is_low = floor < wanted.below
        return replace(unsigned, key_id=signer.key_id, sequence=floor) if is_low else None
    if wanted.purpose == "superseded" and any(r.key_id == signer.key_id for r in stored):
        words = "a newer rollout has replaced this version, so it is not signed again: pin it"
        return Obstacle("superseded", words)
    return replace(unsigned, key_id=signer.key_id, sequence=floor + 1)


def _refusal(release: Release, abilities: Abilities) -> Obstacle | None:
    try:
        release.message()
    except BlobtoolError as error:
        return Obstacle("release", str(error))
    if release.retired_key and abilities.key_ids != (release.retired_key, release.key_id):
        return Obstacle("key", "the order is not signed by the device's second key")
    return obstacle_in(judge(check_release(release, abilities)))


def _to_upload(
    unsigned: Release,
    abilities: Abilities,
    wanted: WantedVersion,
    refusal: Obstacle | None,
    taken: Mapping[int, bool],
) -> Obstacle:
    if wanted.purpose == "restore":
        return Obstacle("release", "it has lost its model: roll the rollout back, or pin it")
    partition = abilities.partition(unsigned.partition)
    floor = max([partition.floor, *partition.floors.values()])
    subject = f"version {str(unsigned.sha256)[:12]}" if unsigned.sha256 else "the order"
    if unsigned.retired_key:  # Only the second key can sign it, so only that key's floor counts.
        second_key = abilities.key_ids[-1]
        floor, subject = partition.floor_for(second_key), f"the order with key {second_key}"
    why = refusal.message if refusal else "no release is uploaded"
    if withdrawn := [number for number in taken if taken[number] and number > floor]:
        why += f", and sequence number {min(withdrawn)} was withdrawn"
    while floor + 1 in taken:
        floor += 1
    return Obstacle(
        "release",
        f"{why}: sign {subject} for the "
        f"product {unsigned.product}, partition {unsigned.partition}, with a sequence number "
        f"above {floor}, and upload it",
    )


def choose_patch(
    partition: Partition, base: str | None, find: Callable[[str | None], Patch]
) -> Patch | Obstacle:
    """The delta from `base` if the device can take it, or else the full image."""
    patch = find(base)
    if patch.state == "pending":
        return patch
    if patch.state == "failed":
        obstacle: Obstacle | None = Obstacle("patch", f"no patch can be made: {patch.error}")
    else:
        obstacle = obstacle_in(judge(check_staging(partition, patch.body_size, base)))
    if obstacle and base and (patch.state == "failed" or partition.destructive):
        return choose_patch(partition, None, find)
    return obstacle or patch
