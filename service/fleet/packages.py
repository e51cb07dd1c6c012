"""Updates as devices download them: a release, then a patch."""

import hashlib
from dataclasses import replace

from sqlalchemy import select

from blobtool.release import Abilities, Partition, Release
from blobtool.update import build_update, update_prefix
from service.api.downloads import Download
from service.core.context import Transaction
from service.core.errors import NotFound
from service.core.store import patch_key
from service.fleet.goals import Place
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, UpdateRow
from service.registry.deltas import request_best
from service.registry.tables import NO_BASE, DeltaRow, ReleaseRow
from service.tokens.principal import Principal

ID_DIGITS = 20
_SIGNATURE_SIZE = 64


def size_of_update(release: Release, patch_size: int) -> int:
    """Also for a release that is not signed yet."""
    sized = replace(release, signature=bytes(_SIGNATURE_SIZE) if release.key_id else None)
    return len(update_prefix(sized.to_bytes(), "0" * 64)) + patch_size


def _too_large_for(partition: Partition, active: str | None, patch: DeltaRow) -> str | None:
    """With one slot, a patch must be staged whole before it may overwrite the model."""
    size, is_empty = patch.size or 0, active in (None, partition.builtin)
    if partition.slots == 2 or is_empty or size <= partition.staging_size:
        return None
    if patch.base == NO_BASE and partition.destructive:
        return None
    return f"the patch has {size:,} bytes, and its one slot can stage {partition.staging_size:,}"


def patch_for(
    tx: Transaction, abilities: Abilities, place: Place, sha256: str, *, full: bool = False
) -> DeltaRow:
    """A delta if there can be one. One slot that cannot stage it may still take a full image."""
    partition, profile = abilities.partition(place.name), abilities.profile(place.name)
    patch = request_best(tx, None if full else place.active, sha256, profile)
    if partition.destructive and _too_large_for(partition, place.active, patch):
        return request_best(tx, None, sha256, profile)
    return patch


def problem_with(abilities: Abilities, place: Place, patch: DeltaRow) -> str | None:
    if patch.state == "failed":
        return f"no patch can be made: {patch.error}"
    return _too_large_for(abilities.partition(place.name), place.active, patch)


def package(tx: Transaction, release: ReleaseRow, patch: DeltaRow) -> UpdateRow:
    query = select(UpdateRow).filter_by(release_id=release.id, delta_id=patch.id)
    if row := tx.session.scalar(query):
        return row
    data = build_update(release.data, tx.context.store.get(patch_key(str(patch.digest))))
    digest = hashlib.sha256(data).hexdigest()
    insert = tx.context.database.insert(UpdateRow).on_conflict_do_nothing()
    facts = {"release_id": release.id, "delta_id": patch.id, "size": len(data), "digest": digest}
    tx.session.execute(insert.values(id=digest[:ID_DIGITS], **facts))
    return tx.session.get_one(UpdateRow, digest[:ID_DIGITS])


def download_for(tx: Transaction, principal: Principal, update_id: str) -> Download:
    """Only for a device that was offered it, or that device's gateway."""
    is_device = principal.role == "device"
    offered = (
        select(AttemptRow.id)
        .join(PartitionRow, PartitionRow.id == AttemptRow.partition_id)
        .join(DeviceRow)
        .where(AttemptRow.update_id == update_id, ~DeviceRow.revoked)
        .where(DeviceRow.id == principal.id if is_device else DeviceRow.gateway == principal.name)
    )
    query = select(DeltaRow.digest, UpdateRow.size, UpdateRow.digest, ReleaseRow.data)
    query = query.select_from(UpdateRow).join(DeltaRow).join(ReleaseRow)
    found = tx.session.execute(query.where(UpdateRow.id == update_id, offered.exists())).first()
    if found is None:
        raise NotFound("this update was not offered to you. Poll again.")
    patch, size, digest, release = found
    return Download(patch_key(str(patch)), size, digest, update_prefix(release, str(patch)))
