"""Brings one device to one model."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from blobtool.blob import Blob
from blobtool.delta import read_header
from blobtool.errors import BlobtoolError
from blobtool.release import Partition, Release
from blobtool.update import Status as Code
from blobtool.update import build_update, split_update
from device_agent.bench import planning
from device_agent.bench.cache import BlobCache
from device_agent.bench.devices import Device
from device_agent.bench.file_port import FileDevice
from device_agent.bench.patches import Patches
from device_agent.bench.payload import Model, Payload, ReadyUpdate
from device_agent.bench.planning import Choices
from device_agent.link import LinkError, Refused, Transfer
from device_agent.link.outcome import refusal

OnStage = Callable[[str, int, int], None]
"""Called with what is going on, the bytes done, and the total or 0."""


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
    def __init__(
        self,
        device: Device,
        choices: Choices,
        cache: BlobCache,
        patches: Patches | None = None,
        show: OnStage = lambda *_: None,
    ) -> None:
        self._device, self._choices, self._cache, self._show = device, choices, cache, show
        self._patches = patches or Patches()
        self.status = device.status()

    def flash(self, payload: Payload) -> Flashed:
        release = payload.release if isinstance(payload, ReadyUpdate) else self._choices.release
        name = self._choices.partition or (release.partition if release else None)
        self._place = self.status.abilities.partition(name)
        self._result = result = Flashed(self._place.name)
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
        if not self._choices.force and not isinstance(self._device, FileDevice):
            planning.check_admission(update.release, self.status.abilities)
        self._send(update.data, update.release)

    def _flash_model(self, model: Model) -> None:
        result, choices, place = self._result, self._choices, self._place
        base = self._find_base(model.plain)
        is_signed = choices.release is not None and choices.release.sha256 == model.plain.sha256
        blob = model.plain if is_signed else model.packed_like(base)
        result.sha256, result.size = blob.sha256, len(blob.data)
        if planning.is_in_place(blob.sha256, place) and not choices.full:
            self._remember(blob, None)
            return
        if place.trial:
            raise refusal(Code.IN_TRIAL)
        abilities = self.status.abilities
        result.warnings += planning.check_fit(blob, base, abilities, place, choices.force)
        release = planning.release_for(blob, abilities, place, choices)
        self._remember(blob, base)
        if isinstance(self._device, FileDevice):
            result.kind, result.update_size = "full", len(blob.data)
            if not choices.dry_run:
                self._device.replace(blob.data)
            return
        self._send_blob(blob, None if choices.full else base, release)

    def _find_base(self, like: Blob) -> Blob | None:
        if isinstance(self._device, FileDevice):
            return self._device.blob()
        if (active := self._place.active) is None:
            return None
        if active == like.sha256:
            return like
        data = self._cache.get(active)
        if data is None and self.status.abilities.allows_read and not self._place.trial:
            with contextlib.suppress(LinkError):
                reader = self._device.reader(self._place.name)
                if planning.is_worth_reading(like, self._place, reader.guess(like.data)):
                    data = reader.read(partial(self._show, "reading"))
        with contextlib.suppress(BlobtoolError):
            return Blob.parse(data) if data else None
        return None

    def _send_blob(self, blob: Blob, base: Blob | None, release: Release) -> None:
        self._show("comparing" if base else "compressing", 0, 0)
        base, patch = self._patch(blob, base)
        spare = self._cache.get(self._place.spare) if self._place.spare else None
        update = build_update(release.to_bytes(), patch, target=spare, result=blob.data)
        try:
            self._send(update, release)
        except Refused as refused:
            if base is None or refused.code not in (Code.BASE, Code.HASH, Code.READ):
                raise
            self._result.warnings.append(f"sent a full image, because {refused}")
            self._send_blob(blob, None, release)

    def _patch(self, blob: Blob, base: Blob | None) -> tuple[Blob | None, bytes]:
        place, profile = self._place, self.status.abilities.profile(self._place.name)
        patch = self._patches.get(base, blob, profile)
        if planning.can_take(place, read_header(patch)):
            return base, patch
        if not place.destructive:
            raise planning.too_large_to_stage(place, len(patch), is_delta=base is not None)
        self._result.warnings.append(
            "the update is too large to stage, so the device has no model until it has all of it."
        )
        return None, self._patches.get(None, blob, profile) if base else patch

    def _send(self, update: bytes, release: Release) -> None:
        result = self._result
        result.update_size = len(update)
        result.sequence = release.sequence if release.key_id else None
        if release.action == "install":
            result.base = read_header(split_update(update)[1]).base
            result.kind = "delta" if result.base else "full"
        if not self._choices.dry_run:
            sent: Transfer = self._device.send(update, partial(self._show, "sending"))
            result.resumed_from, result.erases = sent.resumed_from, sent.erases

    def _remember(self, blob: Blob, base: Blob | None) -> None:
        """Before sending, so that an update which ends without this program still has its blob."""
        if self._choices.dry_run:
            return
        try:
            for known in filter(None, (base, blob)):
                self._cache.put(known.data)
            if (before := self._place.active) and before != blob.sha256:
                self._cache.note_previous(self.history_key(self._place.name, blob.sha256), before)
        except BlobtoolError as error:
            self._result.warnings.append(f"the next update may be larger: {error}")

    def read_back(self, place: Partition, sha256: str) -> bytes | None:
        """The running or the spare model, if the device has it and lets it be read."""
        if isinstance(self._device, FileDevice) or not self.status.abilities.allows_read:
            return None
        if sha256 not in (place.active, place.spare):
            return None
        reader = self._device.reader(place.name, spare=sha256 != place.active)
        reader.guess(self._cache.get(place.active or "") or b"")
        return reader.read(partial(self._show, "reading"))

    def history_key(self, partition: str, sha256: str) -> tuple[str, ...]:
        file = str(self._device.path.resolve()) if isinstance(self._device, FileDevice) else ""
        return self.status.abilities.product, self.status.device_id or file, partition, sha256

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
