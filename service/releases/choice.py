"""Which release a device would accept for a version, or why there is none. No I/O."""

from dataclasses import replace

from blobtool.errors import BlobtoolError
from blobtool.release import Abilities, Release, refusals

MAX_FLOOR = 2**31
"""The service signs above a device's floor. One false report must not use up every number."""


def choose_release(
    unsigned: Release,
    abilities: Abilities,
    published: list[Release],
    own_key: str | None,
    last_signed: int,
) -> Release | str:
    """A publisher's release, or else the least that the service must sign, or else the reason."""
    place = unsigned.product, unsigned.partition
    candidates = [release for release in published if (release.product, release.partition) == place]
    floor = abilities.partition(unsigned.partition).floor_for(own_key)
    if own_key and floor <= max(MAX_FLOOR, last_signed):
        candidates.append(replace(unsigned, key_id=own_key, sequence=floor + 1))
    if abilities.accepts_unsigned:
        candidates.append(unsigned)
    if not candidates:
        if own_key:
            return f"its sequence floor of {floor} is higher than the service signs"
        return f"no release is uploaded for {unsigned.product}, partition {unsigned.partition}"
    verdicts = [(_refusals(release, abilities), release) for release in candidates]
    reasons, release = min(verdicts, key=lambda verdict: len(verdict[0]))
    return "; ".join(reasons) or release


def _refusals(release: Release, abilities: Abilities) -> list[str]:
    try:
        release.message()
    except BlobtoolError as error:
        return [str(error)]
    return refusals(release, abilities)
