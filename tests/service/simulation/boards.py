"""Boards as they really are. They judge an update by rules of their own, not by the product's."""

from dataclasses import dataclass
from functools import cache

from blobtool.blob import Blob, pack
from tests.service.harness import blob

ROOMY, CRAMPED = 1 << 20, 10_000
VERSIONS = range(1, 10)
CRASHING, NOT_A_NUMBER, LARGE = 4, 6, 7
"""The others are sound, and each is more confident than the one before."""
UNKNOWN = "f" * 64
SEQUENCE, TOO_LARGE, BASE, NOT_CONFIRMED = 63, 66, 69, 90


@cache
def version(number) -> Blob:
    if number != LARGE:
        return blob(number)
    return pack(blob(number).data, attachments={"padding": bytes(4000)})


@cache
def number_of(sha256):
    return next((n for n in VERSIONS if version(n).sha256 == sha256), None)


def confidence(sha256):
    number = number_of(sha256) or 1
    return float("nan") if number == NOT_A_NUMBER else 1.5**number


@dataclass
class Board:
    serial: str | None
    active: str | None
    slot_size: int = ROOMY
    slots: int = 2
    states_floor: bool = True
    sends_reports: bool = True
    floor: int = 0
    floor_subject: str | None = None
    dropped: str | None = None

    def partition(self, key_id):
        facts = {"name": "model", "slot_size": self.slot_size, "active": self.active}
        if self.slots == 1:
            facts |= {"slots": 1, "window": 4096, "staging_size": 1 << 16}
        if self.states_floor:
            facts["floors"] = {key_id: self.floor}
        if self.dropped:
            facts["last_failure"] = {"code": NOT_CONFIRMED, "sha256": self.dropped}
        return facts

    def can_hold(self, sha256):
        return len(version(number_of(sha256)).data) <= self.slot_size

    def refusal(self, release, base):
        is_other = self.floor_subject not in (None, release.sha256)
        if release.sequence < self.floor or (release.sequence == self.floor and is_other):
            return SEQUENCE
        if release.size > self.slot_size:
            return TOO_LARGE
        return BASE if base not in (None, self.active) else None

    def try_out(self, release):
        """Whether the model survives its trial."""
        if number_of(release.sha256) == CRASHING:
            self.dropped = release.sha256
            self.active = self.active if self.slots == 2 else None
            return False
        self.active = self.floor_subject = release.sha256
        self.floor, self.dropped = release.sequence, None
        return True
