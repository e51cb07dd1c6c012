"""Brings one device to one model.

It finds the blob that the device runs, packs the new model like it, and asks the gate whether the
update may go. Then it makes the patch, sends it, and waits for the application's verdict. An
update that was exported earlier goes through the same gate, and is sent as it is.
"""

import contextlib
import threading
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from blobtool import gate
from blobtool.blob import Blob
from blobtool.check.labels import labels_of
from blobtool.delta import Profile, apply, diff, read_header
from blobtool.errors import BlobtoolError
from blobtool.gate.receiver import window_refusal
from blobtool.release import Release
from blobtool.update import (
    StatusCode,
    build_update,
    encrypt_update,
    encryption_key_id,
    is_encrypted,
    split_update,
)
from device_agent.bench.file_port import FileDevice
from device_agent.bench.finder import ModelFinder
from device_agent.bench.request import FlashRequest, ModelFile, Payload, ReadyUpdate
from device_agent.link import Refused
from device_agent.link.errors import refusal

_WRONG_BASE = StatusCode.BASE, StatusCode.HASH, StatusCode.READ
"""Refusals of a delta that a full image may cure."""


@dataclass
class Flashed:
    partition: str
    sha256: str | None = None
    """None after a release that installs nothing."""
    kind: Literal["full", "delta", "none", "encrypted"] = "none"
    """Without its key, an encrypted update does not show whether it is a delta."""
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
    forced: list[str] = field(default_factory=list)
    """The codes of the errors that --force overrode."""


class SharedPatches:
    """Makes each patch once, however many ports want it at the same time."""

    def __init__(self) -> None:
        self._made: dict[tuple[Blob | None, Blob, Profile], bytes] = {}
        self._lock = threading.Lock()

    def get(self, base: Blob | None, blob: Blob, profile: Profile) -> bytes:
        with self._lock:
            if (key := (base, blob, profile)) not in self._made:
                self._made[key] = diff(*key)
            return self._made[key]


class Flasher:
    def __init__(self, finder: ModelFinder, request: FlashRequest, patches: SharedPatches) -> None:
        self._finder, self._request, self._patches = finder, request, patches
        self._device, self._partition, self._show = finder.device, finder.partition, finder.show
        self._abilities = finder.status.abilities
        self._is_file = isinstance(self._device, FileDevice)
        self._result = Flashed(self._partition.name)

    def flash(self, payload: Payload) -> Flashed:
        result = self._result
        named = payload.release if isinstance(payload, ReadyUpdate) else self._request.release
        if named and named.partition != result.partition and not self._is_file:
            raise BlobtoolError(
                f"the release is for the partition {named.partition}. Drop --partition."
            )
        if self._is_file and (key := self._request.encryption_key):
            self._heed(gate.judge(gate.check_encryption(key.id, self._abilities)))
        if isinstance(payload, ReadyUpdate):
            self._flash_update(payload)
        else:
            self._flash_model(payload)
        if not self._request.dry_run:
            result.state = self._await_verdict(result.sha256) if result.sha256 else "confirmed"
        result.bytes_sent = self._device.bytes_sent
        result.bytes_received = self._device.bytes_received
        return result

    def _flash_update(self, update: ReadyUpdate) -> None:
        release, is_sealed = update.release, is_encrypted(update.data)
        patch = b"" if is_sealed else split_update(update.data)[1]
        self._result.sha256, self._result.size = release.sha256, release.size
        if self._is_installed(release.sha256):
            return
        blob, base = self._contents(release, patch)
        if blob or not self._is_file:
            self._ask_gate(blob, base or self._finder.outline(), release, patch)
        if blob:
            self._remember(blob, base)
        try:
            self._send(update.data, release)
        except Refused as refused:
            if refused.code != StatusCode.PROFILE:
                raise
            # Only the device could see the header of an encrypted patch.
            raise BlobtoolError(str(window_refusal(self._partition))) from refused

    def _contents(self, release: Release, patch: bytes) -> tuple[Blob | None, Blob | None]:
        """The blob that an update installs and the one that it replaces, where they can be had."""
        finder = self._finder
        base, blob = finder.base_at_hand(), finder.cached(release.sha256)
        if patch and not blob:
            source = read_header(patch).base
            if source and source == self._partition.active:
                base = base or finder.read_base(None)
            start = finder.cached(source) or base
            with contextlib.suppress(BlobtoolError):  # Without the blob, its release has to do.
                blob = Blob.parse(apply(start.data if start else None, patch))
        if blob and not base and self._is_in_doubt(blob):
            base = finder.read_base(blob)
        return blob, base

    def _is_in_doubt(self, new: Blob, *, inherit: bool = False) -> bool:
        """Whether the running blob would tell the gate more than the device's report does."""
        outline = self._finder.outline()
        findings = gate.check_succession(new, outline, self._partition, inherit=inherit)
        if new.options.raw and not labels_of(new):  # It has nothing to compare.
            return any(finding.code != "unchecked" for finding in findings)
        return bool(findings)

    def _flash_model(self, model: ModelFile) -> None:
        result, request, partition = self._result, self._request, self._partition
        keeps_bytes = request.release is not None and request.release.sha256 == model.plain.sha256
        in_doubt = self._is_in_doubt(model.plain, inherit=model.is_bare)
        base = self._finder.base_for(model.plain, at_any_cost=in_doubt)
        blob = model.plain if keeps_bytes else model.packed_like(base)
        result.sha256, result.size = blob.sha256, len(blob.data)
        if request.release and request.release.sha256 != blob.sha256:
            raise BlobtoolError(
                f"the release is for another blob than {blob.sha256[:12]}. "
                "Flash the one that it names."
            )
        if self._is_installed(blob.sha256) and not request.full:
            self._remember(blob, None)
            return
        if partition.trial:
            raise refusal(StatusCode.IN_TRIAL)
        running = base or self._finder.outline()
        plan = self._ask_gate(blob, running, request.release, inherit=model.is_bare)
        release = request.release or request.signed(plan.release, partition)
        if not request.release:
            gate.judge(gate.check_release(release, self._abilities)).raise_if_blocked()
        self._remember(blob, base)
        if isinstance(self._device, FileDevice):
            result.kind, result.update_size = "full", len(blob.data)
            if not request.dry_run:
                self._device.replace(blob.data)
            return
        self._send_blob(blob, None if request.full else base, release)

    def _is_installed(self, sha256: str | None) -> bool:
        """Whether the model is the one that the partition runs, or is about to."""
        held = self._partition
        return sha256 is not None and sha256 == (held.pending or held.trial or held.active)

    def _ask_gate(
        self,
        blob: Blob | None,
        running: Blob | gate.Outline | None,
        release: Release | None,
        patch: bytes = b"",
        *,
        inherit: bool = False,
    ) -> gate.Plan:
        decision = gate.decide(
            blob,
            self._abilities,
            self._partition.name,
            running,
            force=self._request.force,
            release=None if self._is_file else release,  # A file has no product, key or floor.
            patch=read_header(patch) if patch else None,
            may_drop_needs=True,
            inherit=inherit,
        )
        self._heed(decision)
        assert decision.plan is not None
        return decision.plan

    def _heed(self, decision: gate.Decision) -> None:
        decision.raise_if_blocked()
        self._result.warnings += map(str, decision.findings)
        self._result.forced += (finding.code for finding in decision.overridden)

    def _send_blob(self, blob: Blob, base: Blob | None, release: Release) -> None:
        self._show("comparing" if base else "compressing", 0, 0)
        patch = self._patch(blob, base)
        spare = self._finder.cache.get(self._partition.spare) if self._partition.spare else None
        update = build_update(
            release.to_bytes(),
            patch,
            target=spare,
            result=blob.data,
            sector_size=self._partition.erase_size,
        )
        try:
            self._send(update, release)
        except Refused as refused:
            if self._result.kind == "full" or refused.code not in _WRONG_BASE:
                raise
            self._result.warnings.append(f"sent a full image, because {refused}")
            self._send_blob(blob, None, release)

    def _patch(self, blob: Blob, base: Blob | None) -> bytes:
        partition = self._partition
        patch = self._patches.get(base, blob, self._abilities.profile(partition.name))
        decision = gate.judge(gate.check_patch(read_header(patch), self._abilities, partition))
        if decision.blocking and base and partition.destructive:
            return self._patch(blob, None)
        self._heed(decision)
        return patch

    def _send(self, update: bytes, release: Release) -> None:
        result, key = self._result, self._request.encryption_key
        result.sequence = release.sequence if release.key_id else None
        if is_encrypted(update):
            result.kind = "encrypted"
        elif release.action == "install":
            result.base = read_header(split_update(update)[1]).base
            result.kind = "delta" if result.base else "full"
            update = encrypt_update(update, key) if key else update
        if release.action == "install":
            self._heed(
                gate.judge(gate.check_encryption(encryption_key_id(update), self._abilities))
            )
        result.update_size = len(update)
        if not self._request.dry_run:
            sent = self._device.send(update, partial(self._show, "sending"))
            result.resumed_from, result.erases = sent.resumed_from, sent.erases

    def _remember(self, blob: Blob, base: Blob | None) -> None:
        """Before sending, so that an update which ends without this program still has its blob."""
        if self._request.dry_run:
            return
        try:
            self._finder.remember(blob, base)
        except BlobtoolError as error:
            self._result.warnings.append(f"the next update may be larger: {error}")

    def _await_verdict(self, sha256: str) -> str:
        self._show("confirming", 0, 0)
        wait = self._request.wait
        outcome = self._device.wait(self._partition.name, sha256, wait)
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
