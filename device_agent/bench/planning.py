"""Decides what to send to a device, from what it reports. No I/O."""

import zlib
from dataclasses import dataclass, replace

from blobtool.blob import Blob
from blobtool.check import IncompatibleError, check_device
from blobtool.delta import PatchHeader
from blobtool.errors import BlobtoolError
from blobtool.release import (
    Abilities,
    Partition,
    PrivateKey,
    Release,
    refusals,
    release_of,
    sign,
    unmet_needs,
)

_BEYOND_ZLIB = 0.9
"""About what a full image takes of the size that zlib gives."""


@dataclass(frozen=True)
class Choices:
    partition: str | None = None
    key: PrivateKey | None = None
    release: Release | None = None
    """One that was signed elsewhere."""
    product: str | None = None
    sequence: int | None = None
    full: bool = False
    force: bool = False
    dry_run: bool = False
    wait: float = 30.0


def is_in_place(sha256: str | None, place: Partition) -> bool:
    """Whether the model is the one that the partition runs, or is about to."""
    return sha256 is not None and sha256 == (place.pending or place.trial or place.active)


def check_fit(
    blob: Blob, base: Blob | None, abilities: Abilities, place: Partition, force: bool
) -> list[str]:
    """Return the warnings. Errors are raised, or with `force` are warnings too."""
    report = check_device(blob, abilities, place.name, old=base)
    if not force:
        try:
            report.raise_for_errors()
        except IncompatibleError as error:
            raise IncompatibleError(f"{error} --force skips this check.") from None
    return [str(finding) for finding in report.findings]


def release_for(blob: Blob, abilities: Abilities, place: Partition, choices: Choices) -> Release:
    release = choices.release or _new_release(blob, abilities, place, choices)
    if release.sha256 != blob.sha256:
        raise BlobtoolError(
            f"the release is for another blob than {blob.sha256[:12]}. Flash the one that it names."
        )
    if release.key_id is None and not abilities.accepts_unsigned:
        raise BlobtoolError("the device takes only signed updates. Give its key: --key NAME.pem.")
    if not choices.force:
        check_admission(release, abilities)
    return release


def check_admission(release: Release, abilities: Abilities) -> None:
    if reasons := refusals(release, abilities):
        raise BlobtoolError(f"the device would refuse the update: {'; '.join(reasons)}.")


def _new_release(blob: Blob, abilities: Abilities, place: Partition, choices: Choices) -> Release:
    key, sequence = choices.key, choices.sequence
    if sequence is None:
        sequence = place.floor_for(key.public.id) + 1 if key else 0
    release = release_of(blob, choices.product or abilities.product, place.name, sequence)
    if choices.force and unmet_needs(release, abilities):
        # The device checks these as well. What its firmware pins, such as the interface, stays.
        waived = replace(release.needs, format=None, accelerator=None, operators=(), arena=None)
        release = replace(release, needs=waived)
    return sign(release, key) if key else release


def can_take(place: Partition, patch: PatchHeader) -> bool:
    """With one slot that holds a model, the whole patch must wait in the staging area."""
    has_no_model = place.active in (None, place.builtin)
    return place.slots == 2 or has_no_model or patch.body_size <= place.staging_size


def too_large_to_stage(place: Partition, size: int, *, is_delta: bool) -> BlobtoolError:
    what, advice = ("delta", "Shrink it with `blobtool fit`")
    if not is_delta:
        what, advice = "full image", "For a delta, first flash the device's own model from here"
    return BlobtoolError(
        f"the {what} has {size:,} bytes, and the device's one slot can stage "
        f"{place.staging_size:,}. {advice}."
    )


def is_worth_reading(blob: Blob, place: Partition, to_read: int) -> bool:
    """Whether to read the rest of the base back for a delta, or to send a full image.

    At worst, the delta costs as much as the same bytes would in the full image.
    """
    full = _BEYOND_ZLIB * len(zlib.compress(blob.data, 1))
    if place.slots == 1 and not place.destructive and full > place.staging_size:
        return True
    return to_read * (1 + full / len(blob.data)) < full
