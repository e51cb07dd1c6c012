"""Brings one device to one model."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from blobtool.blob import Blob
from blobtool.delta import read_header
from blobtool.errors import BlobtoolError
from blobtool.release import Release
from blobtool.update import Status as Code
from blobtool.update import build_update, split_update
from device_agent.bench import planning
from device_agent.bench.file_port import FileDevice
from device_agent.bench.holdings import Holdings
from device_agent.bench.patches import Patches
from device_agent.bench.payload import Model, Payload, ReadyUpdate
from device_agent.bench.planning import Choices
from device_agent.link import Refused
from device_agent.link.outcome import refusal


@dataclass
class Flashed:
    partition: str
    sha256: str | None = None
    """None after a release that installs nothing."""
    kind: Literal["full", "delta", "none"] = "none"
    state: str = "planned"
    """confirmed; or trial or pending, if it was not waited for; or planned, in a dry run."""
    size: int = 0
    base: str | None = None
    update_size: int = 0
    sequence: int | None = None
    bytes_sent: int = 0
    bytes_received: int = 0
    resumed_from: int = 0
    erases: int = 0
    seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)


class Flasher:
    def __init__(self, holdings: Holdings, choices: Choices, patches: Patches) -> None:
        self._holdings, self._choices, self._patches = holdings, choices, patches
        self._device, self._place, self._show = holdings.device, holdings.place, holdings.show
        self._abilities = holdings.status.abilities
        self._is_file = isinstance(self._device, FileDevice)
        self._result = Flashed(self._place.name)

    def flash(self, payload: Payload) -> Flashed:
        result = self._result
        named = payload.release if isinstance(payload, ReadyUpdate) else self._choices.release
        if named and named.partition != result.partition and not self._is_file:
            raise BlobtoolError(
                f"the release is for the partition {named.partition}. Drop --partition."
            )
        if isinstance(payload, ReadyUpdate):
            self._flash_update(payload)
        else:
            self._flash_model(payload)
        if not self._choices.dry_run:
            result.state = self._await_verdict(result.sha256) if result.sha256 else "confirmed"
        result.bytes_sent = self._device.bytes_sent
        result.bytes_received = self._device.bytes_received
        return result

    def _flash_update(self, update: ReadyUpdate) -> None:
        self._result.sha256, self._result.size = update.release.sha256, update.release.size
        if planning.is_in_place(update.release.sha256, self._place):
            return
        if not self._choices.force and not self._is_file:
            planning.check_admission(update.release, self._abilities)
        self._send(update.data, update.release)

    def _flash_model(self, model: Model) -> None:
        result, choices, place = self._result, self._choices, self._place
        base = self._holdings.base_for(model.plain)
        is_signed = choices.release is not None and choices.release.sha256 == model.plain.sha256
        blob = model.plain if is_signed else model.packed_like(base)
        result.sha256, result.size = blob.sha256, len(blob.data)
        if planning.is_in_place(blob.sha256, place) and not choices.full:
            self._remember(blob, None)
            return
        if place.trial:
            raise refusal(Code.IN_TRIAL)
        result.warnings += planning.check_fit(blob, base, self._abilities, place, choices.force)
        release = planning.release_for(blob, self._abilities, place, choices)
        self._remember(blob, base)
        if isinstance(self._device, FileDevice):
            result.kind, result.update_size = "full", len(blob.data)
            if not choices.dry_run:
                self._device.replace(blob.data)
            return
        self._send_blob(blob, None if choices.full else base, release)

    def _send_blob(self, blob: Blob, base: Blob | None, release: Release) -> None:
        self._show("comparing" if base else "compressing", 0, 0)
        patch = self._patch(blob, base)
        spare = self._holdings.cache.get(self._place.spare) if self._place.spare else None
        update = build_update(
            release.to_bytes(),
            patch,
            target=spare,
            result=blob.data,
            sector_size=self._place.erase_size,
        )
        try:
            self._send(update, release)
        except Refused as refused:
            if self._result.kind == "full" or refused.code not in (Code.BASE, Code.HASH, Code.READ):
                raise
            self._result.warnings.append(f"sent a full image, because {refused}")
            self._send_blob(blob, None, release)

    def _patch(self, blob: Blob, base: Blob | None) -> bytes:
        place, profile = self._place, self._abilities.profile(self._place.name)
        patch = self._patches.get(base, blob, profile)
        if planning.can_take(place, read_header(patch)):
            return patch
        if not place.destructive:
            raise planning.too_large_to_stage(place, len(patch), is_delta=base is not None)
        self._result.warnings.append(
            "the update is too large to stage, so the device has no model until it has all of it."
        )
        return self._patches.get(None, blob, profile)

    def _send(self, update: bytes, release: Release) -> None:
        result = self._result
        result.update_size = len(update)
        result.sequence = release.sequence if release.key_id else None
        if release.action == "install":
            result.base = read_header(split_update(update)[1]).base
            result.kind = "delta" if result.base else "full"
        if not self._choices.dry_run:
            sent = self._device.send(update, partial(self._show, "sending"))
            result.resumed_from, result.erases = sent.resumed_from, sent.erases

    def _remember(self, blob: Blob, base: Blob | None) -> None:
        """Before sending, so that an update which ends without this program still has its blob."""
        if self._choices.dry_run:
            return
        try:
            self._holdings.remember(blob, base)
        except BlobtoolError as error:
            self._result.warnings.append(f"the next update may be larger: {error}")

    def _await_verdict(self, sha256: str) -> str:
        self._show("confirming", 0, 0)
        wait = self._choices.wait
        outcome = self._device.wait(self._place.name, sha256, wait)
        if outcome.state == "reverted":
            why = outcome.failure.message if outcome.failure else "it gives no reason."
            raise BlobtoolError(f"the device dropped the new model and keeps its old one: {why}")
        if outcome.state != "confirmed" and wait:
            step = "switched to" if outcome.state == "pending" else "confirmed"
            raise BlobtoolError(
                f"the model is on the device, but its application has not {step} it in {wait:g} "
                "seconds. Wait longer with --wait, or not at all with --wait 0."
            )
        return outcome.state
