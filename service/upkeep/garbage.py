"""Only retired versions go, and none that a device runs or may still be given."""

import re
from itertools import chain
from typing import Any

from sqlalchemy import Select, Text, cast, delete, func, or_, select

from blobtool.api.registry import Garbage
from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.reach import Actor
from service.core.store import StoredFile, blob_key, patch_key, update_key
from service.fleet.rules.attempts import OPEN
from service.fleet.rules.phases import UNFINISHED
from service.fleet.tables import (
    AttemptRow,
    DeviceRow,
    FirmwareRow,
    PartitionRow,
    RolloutRow,
    UpdateRow,
)
from service.registry.tables import DeltaRow, EncryptionKeyRow, VersionRow

_PART_FILE_SECONDS = 3600
_IS_ENCRYPTED = UpdateRow.encryption_key_id.is_not(None)
_UNCLAIMED = re.compile(r"^updates/|\.part$")
_HASH = re.compile("[0-9a-f]{64}")


def collect_garbage(context: Context, actor: Actor, dry_run: bool = False) -> Garbage:
    files = context.store.listing()
    with context.writing(actor) as tx:
        tx.lock()
        versions, kept = _unneeded_versions(tx)
        deltas = _delete(tx, versions) + _forget_lost_patches(tx, files)
        _forget_encrypted_updates(tx, files)
        unused = _unused(tx, files)
        garbage = Garbage(
            versions=[row.sha256 for row in versions],
            kept=kept,
            deltas=deltas,
            files=len(unused),
            bytes=sum(file.size for file in unused),
            dry_run=dry_run,
        )
        if dry_run:
            tx.session.rollback()
            return garbage
        tx.invalidate()
        used = select(DeviceRow.firmware_id).where(DeviceRow.firmware_id.is_not(None)).distinct()
        tx.session.execute(delete(FirmwareRow).where(FirmwareRow.id.not_in(used)))
        record(tx, "garbage.collected", "store", **garbage.model_dump(exclude={"kept", "dry_run"}))
    # Files go only once their rows are gone for good, and only if no upload has claimed them since.
    with context.writing(actor) as tx:
        tx.lock()
        for file in _unused(tx, unused):
            context.store.delete(file.key)
    return garbage


def _unneeded_versions(tx: Transaction) -> tuple[list[VersionRow], dict[str, str]]:
    retired = tx.session.scalars(select(VersionRow).where(VersionRow.retired)).all()
    hashes, kept = {row.sha256 for row in retired}, dict[str, str]()
    for reason, query in _uses().items():
        named = (_HASH.findall(str(text)) for text in tx.session.scalars(query.distinct()))
        for sha256 in hashes.intersection(chain.from_iterable(named)):
            kept.setdefault(sha256, reason)
    in_use = {(row.model, row.number) for row in retired if row.sha256 in kept}
    for row in retired:
        if (row.model, row.number) in in_use:
            kept.setdefault(row.sha256, "another build of its version is needed")
    return [row for row in retired if row.sha256 not in kept], kept


def _uses() -> dict[str, Select[Any]]:
    """Each query gives texts that hold hashes."""
    is_open = or_(AttemptRow.state.in_(OPEN), AttemptRow.retry.is_not(None) & AttemptRow.counts)
    under_way = select(AttemptRow).join(PartitionRow, PartitionRow.attempt_id == AttemptRow.id)
    under_way = under_way.where(is_open)
    installed = select(PartitionRow).join(RolloutRow, RolloutRow.id == PartitionRow.installed_by)
    may_go_back = installed.where(RolloutRow.state != "completed")
    previous = func.substr(PartitionRow.history, 1, 64)
    return {
        "a device runs it": select(PartitionRow.active).join(DeviceRow),
        "a device has it on trial": select(PartitionRow.trial),
        "a device is being given it back": select(previous).where(
            PartitionRow.lost_below.is_not(None)
        ),
        "a device is pinned to it": select(PartitionRow.pinned),
        "a device is updating to it": under_way.with_only_columns(AttemptRow.new),
        "a device is updating from it": under_way.with_only_columns(AttemptRow.old),
        "a rollout ships it": select(cast(RolloutRow.builds, Text)).where(
            RolloutRow.state.in_(UNFINISHED)
        ),
        "it is a rollout's way back": may_go_back.with_only_columns(previous),
        "a rollout is rolling back to it": may_go_back.with_only_columns(RolloutRow.back_to),
    }


def _delete(tx: Transaction, versions: list[VersionRow]) -> int:
    """Delete the versions, then the patches that lack an end. Return how many of those."""
    for row in versions:
        tx.session.delete(row)
    tx.session.flush()
    gone = {row.sha256 for row in versions} - set(tx.session.scalars(select(VersionRow.sha256)))
    loose = delete(DeltaRow).where(or_(DeltaRow.base.in_(gone), DeltaRow.result.in_(gone)))
    return len(tx.session.scalars(loose.returning(DeltaRow.id)).all())


def _forget_lost_patches(tx: Transaction, files: list[StoredFile]) -> int:
    """A patch whose file somebody removed is then made again when it is next wanted."""
    listed = {file.key for file in files}
    ready = tx.session.scalars(select(DeltaRow).where(DeltaRow.state == "ready"))
    keys = {row: patch_key(str(row.digest)) for row in ready}
    lost = [row for row, key in keys.items() if key not in listed and not tx.context.store.has(key)]
    for row in lost:
        tx.session.delete(row)
    return len(lost)


def _forget_encrypted_updates(tx: Transaction, files: list[StoredFile]) -> None:
    """Those whose key or whose file is gone. One that is still wanted is made again."""
    listed = {file.key for file in files}
    key_ids = set(tx.session.scalars(select(EncryptionKeyRow.key_id)))
    for row in tx.session.scalars(select(UpdateRow).where(_IS_ENCRYPTED)).all():
        is_there = (key := update_key(row.digest)) in listed or tx.context.store.has(key)
        if not is_there or row.encryption_key_id not in key_ids:
            tx.session.delete(row)


def keys_in_use(tx: Transaction) -> set[str]:
    patches = tx.session.scalars(select(DeltaRow.digest))
    blobs = tx.session.scalars(select(VersionRow.sha256))
    updates = tx.session.scalars(select(UpdateRow.digest).where(_IS_ENCRYPTED))
    return {
        *map(patch_key, filter(None, patches)),
        *map(blob_key, blobs),
        *map(update_key, updates),
    }


def _unused(tx: Transaction, files: list[StoredFile]) -> list[StoredFile]:
    """A recent file that is half written may belong to an upload that is under way.

    So may a recent encrypted update to a poll, since a poll does not take the registry's lock.
    """
    in_use, recent = keys_in_use(tx), tx.now - _PART_FILE_SECONDS
    loose = (file for file in files if file.key not in in_use)
    return [f for f in loose if not (_UNCLAIMED.search(f.key) and f.written_at > recent)]
