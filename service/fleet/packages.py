"""Updates as devices download them: a release, then a patch.

A plain update is served from its two parts. An encrypted one is made once and stored whole, so
that a range of it is only a read.
"""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import Select, bindparam, case, select

from blobtool.release.release import SIGNATURE_SIZE
from blobtool.update import build_update, encrypt_update, encrypted_size, update_prefix
from service.core.context import Transaction
from service.core.downloads import Download
from service.core.errors import NotFound
from service.core.store import patch_key, update_key
from service.fleet.rules.routes import Route
from service.fleet.tables import AttemptRow, DeviceRow, PartitionRow, UpdateRow
from service.registry.deltas import request_delta
from service.registry.encryption import load_key
from service.registry.releases import release_row
from service.registry.tables import NO_BASE, UNSIGNED, DeltaRow, EncryptionKeyRow, ReleaseRow
from service.tokens.principal import Principal

ID_DIGITS = 20


class Package(NamedTuple):
    id: str
    size: int
    digest: str
    sequence: int


_KEYS = select(EncryptionKeyRow.key_id).where(EncryptionKeyRow.product == ReleaseRow.product)
# An offer that was made before a key was added or removed must not outlive the change.
_MAY_BE_SERVED = ~ReleaseRow.withdrawn & case(
    (UpdateRow.encryption_key_id.is_not(None), UpdateRow.encryption_key_id.in_(_KEYS)),
    else_=UpdateRow.delta_id.is_(None) | ~_KEYS.exists(),
)
_ENCRYPTED_FOR = UpdateRow.encryption_key_id.is_not_distinct_from
_PACKAGES = select(UpdateRow.id, UpdateRow.size, UpdateRow.digest, ReleaseRow.sequence).join(
    ReleaseRow
)
_BY_ID = _PACKAGES.where(UpdateRow.id == bindparam("update"), _MAY_BE_SERVED)
_BY_PARTS = _PACKAGES.where(
    UpdateRow.delta_id == bindparam("delta"),
    _ENCRYPTED_FOR(bindparam("encryption")),
    *(getattr(ReleaseRow, name) == bindparam(name) for name in ("product", "partition", "key_id")),
    ReleaseRow.sequence == bindparam("sequence"),
)


def _downloads(owner: object) -> Select[*tuple[Any, ...]]:
    about = ReleaseRow.product, UpdateRow.encryption_key_id, AttemptRow.has_stale_failure
    return (
        select(DeltaRow.digest, UpdateRow.size, UpdateRow.digest, ReleaseRow.data, *about)
        .select_from(DeviceRow)
        .join(PartitionRow)
        .join(AttemptRow, AttemptRow.partition_id == PartitionRow.id)
        .join(UpdateRow, UpdateRow.id == AttemptRow.update_id)
        .join(ReleaseRow)
        .outerjoin(DeltaRow)
        .where(UpdateRow.id == bindparam("update"), ~DeviceRow.revoked, bindparam("owner") == owner)
        # A withdrawn offer must not stay within reach.
        .where(AttemptRow.state != "cancelled", AttemptRow.id == PartitionRow.attempt_id)
        .where(_MAY_BE_SERVED)
        .limit(1)
    )


_DOWNLOADS = {"device": _downloads(DeviceRow.id), "gateway": _downloads(DeviceRow.gateway)}
_DOWNLOAD_BY_TOKEN = _downloads(DeviceRow.token_digest)


def size_of_update(route: Route) -> int:
    """Also for a release that is not signed yet."""
    release = route.release
    data = replace(release, signature=bytes(SIGNATURE_SIZE) if release.key_id else None).to_bytes()
    size = len(update_prefix(data, "0" * 64)) + route.patch.size if route.patch else len(data)
    return encrypted_size(size, len(data)) if route.encryption_key_id else size


def request_patches(tx: Transaction, routes: list[Route]) -> None:
    wanted = {
        (route.patch.base or NO_BASE, route.sha256, route.patch.profile)
        for route in routes
        if route.patch and route.patch.id is None
    }
    # One order everywhere, so that two transactions never wait for each other's inserts.
    for base, result, profile in sorted(wanted, key=repr):
        request_delta(tx, base, result, profile)


def package_with_id(tx: Transaction, update_id: str | None) -> Package | None:
    row = tx.session.connection().execute(_BY_ID, {"update": update_id}).first()
    return row and Package(*row)


def package(tx: Transaction, route: Route, keep_number: bool) -> Package:
    """Sign the route's release if it needs it, and join it to the patch."""
    release, delta_id = route.release, route.patch and route.patch.id
    parts = {"product": release.product, "partition": release.partition, "delta": delta_id}
    parts |= {"key_id": release.key_id or UNSIGNED, "sequence": release.sequence}
    parts["encryption"] = key_id = route.encryption_key_id
    if release.signature and (row := tx.session.connection().execute(_BY_PARTS, parts).first()):
        return Package(*row)
    signed = release_row(tx, release, exactly=keep_number and release.key_id is not None)
    query = _PACKAGES.where(UpdateRow.release_id == signed.id, UpdateRow.delta_id == delta_id)
    if row := tx.session.execute(query.where(_ENCRYPTED_FOR(key_id))).first():
        return Package(*row)
    patch = tx.session.get_one(DeltaRow, delta_id).digest if delta_id else None
    data = build_update(signed.data, tx.context.store.get(patch_key(patch)) if patch else b"")
    if key_id:
        data = encrypt_update(data, load_key(tx, release.product, key_id))
    digest = hashlib.sha256(data).hexdigest()
    if key_id:
        tx.context.store.put(update_key(digest), data)
    facts = {"release_id": signed.id, "delta_id": delta_id, "size": len(data), "digest": digest}
    insert = tx.context.database.insert(UpdateRow).on_conflict_do_nothing()
    tx.session.execute(insert.values(id=digest[:ID_DIGITS], encryption_key_id=key_id, **facts))
    return Package(digest[:ID_DIGITS], len(data), digest, signed.sequence)


def download_for(tx: Transaction, principal: Principal, update_id: str) -> tuple[Download, bool]:
    """Only for a device that is offered it, or that device's gateway.

    The flag says that the service needs to know when the device has all of it.
    """
    is_device = principal.role == "device"
    values = {"update": update_id, "owner": principal.id if is_device else principal.name}
    found = tx.session.connection().execute(_DOWNLOADS[principal.role], values).first()
    if found is None:
        raise NotFound("this update is not on offer to you. Poll again.")
    tx.reach.require_product(found.product)
    return _download(found), is_device and found.has_stale_failure


def plain_download_for(tx: Transaction, token_digest: str, update_id: str) -> Download | None:
    """Likewise in one read, for a device's own token. None where there is more to do or to say."""
    values = {"update": update_id, "owner": token_digest}
    found = tx.session.connection().execute(_DOWNLOAD_BY_TOKEN, values).first()
    return _download(found) if found and not found.has_stale_failure else None


def _download(found: Any) -> Download:
    patch, size, digest, release = found[:4]
    if patch is None:
        return Download("", size, digest, release)
    if found.encryption_key_id:
        return Download(update_key(digest), size, digest)
    return Download(patch_key(patch), size, digest, update_prefix(release, patch))
