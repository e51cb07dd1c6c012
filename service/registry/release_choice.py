"""Which release a device would accept for a version, or why there is none. No I/O."""

from dataclasses import replace
from typing import NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.release import Abilities, Release, refusals


def choose_release(
    unsigned: Release,
    abilities: Abilities,
    published: list[Release],
    own_key: str | None,
    highest_floor: int,
) -> Release | str:
    """A release that exists, or else the least that the service must sign, or else the reason."""
    place = unsigned.product, unsigned.partition
    candidates = [release for release in published if (release.product, release.partition) == place]
    floor = abilities.partition(unsigned.partition).floor_for(own_key)
    if own_key and floor <= highest_floor:
        candidates.append(replace(unsigned, key_id=own_key, sequence=floor + 1))
    if abilities.accepts_unsigned:
        candidates.append(unsigned)
    if not candidates:
        if own_key:
            return f"its sequence floor is {floor}: if that is true, raise BLOB_SERVICE_MAX_FLOOR"
        return f"no release is uploaded for {unsigned.product}, partition {unsigned.partition}"
    verdicts = [(_refusals(release, abilities), release) for release in candidates]
    reasons, release = min(verdicts, key=lambda verdict: len(verdict[0]))
    return "; ".join(reasons) or release


class Wish(NamedTuple):
    """How an operator has asked for a version."""

    is_named: bool
    is_pinned: bool


def why_not_sign(origin: str, is_retired: bool, was_shipped: bool, wish: Wish) -> str | None:
    """A way back is to what the device says it ran, and its word alone must get nothing signed."""
    if wish.is_pinned:
        return None
    if is_retired:
        return "the version is retired: restore it, or choose another"
    if origin != "upload" and not (wish.is_named or was_shipped):
        return "the version has weights from devices and was never released: pin it if it is sound"
    return None


def _refusals(release: Release, abilities: Abilities) -> list[str]:
    try:
        release.message()
    except BlobtoolError as error:
        return [str(error)]
    return refusals(release, abilities)
