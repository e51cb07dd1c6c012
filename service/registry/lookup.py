"""Finding models, versions and builds by what people call them, within the token's reach."""

import re

from sqlalchemy import Boolean, ColumnElement, Select, column, func, select, table

from blobtool.blob import Blob
from service.audit.tables import EventRow
from service.core.context import Context, Transaction
from service.core.errors import Conflict, NotFound
from service.core.store import blob_key
from service.registry.tables import MAIN, ModelRow, VersionRow

LATEST, FLEET = "latest", "fleet"
NUMBER = re.compile(r"[0-9]{1,7}")
MAIN_FIRST = VersionRow.variant != MAIN, VersionRow.id
_HASH_START = re.compile(r"[0-9a-fA-F]{8,64}")
# The fleet builds on the registry, so its tables are named here and not imported.
_PARTITIONS = table("partitions", column("device_id"), column("active"), column("position"))
_DEVICES = table("devices", column("id"), column("revoked", Boolean), column("product"))


def find_model(tx: Transaction, name: str) -> ModelRow:
    tx.reach.require_model(name)
    row = tx.session.get(ModelRow, name)
    if row is None:
        renamings = select(EventRow.subject).filter_by(action="model.renamed")
        renamings = renamings.where(EventRow.detail["was"]["name"].as_string() == name)
        renamings = renamings.where(tx.reach.has_model(EventRow.subject))
        if now := tx.session.scalar(renamings.order_by(EventRow.id.desc()).limit(1)):
            raise NotFound(f"the model {name} was renamed to {now}. Use that name.")
        raise NotFound(f"there is no model {name}. Check the name, or push its first version.")
    return row


def find_version(tx: Transaction, model: str, ref: str, variant: str | None = None) -> VersionRow:
    """`ref` is `latest`, a number, a label, `fleet`, or the start of a hash, tried in that order.

    A hash gives its own build, and the others the main one, unless a variant is named.
    """
    tx.reach.require_model(model)
    if ref == LATEST:
        row = latest_version(tx, model)
    elif NUMBER.fullmatch(ref):
        row = main_build(tx, model, VersionRow.number == int(ref))
    else:
        row = main_build(tx, model, VersionRow.label == ref)
        row = row or (_most_run(tx, model) if ref == FLEET else _by_hash_start(tx, model, ref))
    if row is None:
        find_model(tx, model)
        if ref == FLEET:
            raise NotFound(f"no device runs a version of {model} yet. Name one, such as `latest`.")
        raise NotFound(f"{model} has no version {ref}. Give a hash, a label or a number.")
    if variant is None:
        return row
    builds = {build.variant: build for build in builds_of(tx, row)}
    if variant not in builds:
        names = ", ".join(name or "the main one" for name in builds)
        raise NotFound(f"version {row.number} of {model} has no build {variant}. It has: {names}.")
    return builds[variant]


def builds_of(tx: Transaction, version: VersionRow) -> list[VersionRow]:
    query = select(VersionRow).filter_by(model=version.model, number=version.number)
    return list(tx.session.scalars(query.order_by(*MAIN_FIRST)))


def main_build(tx: Transaction, model: str, *conditions: ColumnElement[bool]) -> VersionRow | None:
    """Of the newest version that meets the conditions. If all have variants, the first pushed."""
    query = select(VersionRow).where(VersionRow.model == model, *conditions)
    return tx.session.scalar(query.order_by(VersionRow.number.desc(), *MAIN_FIRST).limit(1))


def find_usable(tx: Transaction, model: str, ref: str) -> VersionRow:
    row = find_version(tx, model, ref)
    if row.retired:
        raise Conflict(f"version {row.number} of {model} is retired. Restore it, or use another.")
    return row


def latest_version(
    tx: Transaction, model: str, *conditions: ColumnElement[bool]
) -> VersionRow | None:
    """What a device trained is never the latest, so it ships only if somebody names it."""
    return main_build(tx, model, VersionRow.origin != "device", ~VersionRow.retired, *conditions)


def version_with_hash(
    tx: Transaction, sha256: str | None, prefer_model: str | None = None
) -> VersionRow | None:
    """The same blob may be a version of several models. This gives the first in use, to anyone."""
    return tx.session.scalar(_with_hash(sha256, prefer_model))


def visible_version(
    tx: Transaction, sha256: str | None, prefer_model: str | None = None
) -> VersionRow | None:
    """`version_with_hash` for showing: only of the models that the token may see."""
    query = _with_hash(sha256, prefer_model)
    return tx.session.scalar(query.where(tx.reach.has_model(VersionRow.model)))


def is_retired(tx: Transaction, sha256: str) -> bool:
    """In every model that has it."""
    in_use = select(VersionRow.id).where(VersionRow.sha256 == sha256, ~VersionRow.retired)
    return tx.session.scalar(in_use.limit(1)) is None


def find_by_hash(tx: Transaction, sha256: str) -> VersionRow:
    row = visible_version(tx, sha256)
    if row is None:
        raise NotFound(f"no version has the hash {sha256}. Push it first.")
    return row


def load_blob(context: Context, sha256: str) -> Blob:
    return Blob.parse(context.store.get(blob_key(sha256)))


def _with_hash(sha256: str | None, prefer_model: str | None = None) -> Select[VersionRow]:
    query = select(VersionRow).where(VersionRow.sha256 == sha256)
    return query.order_by(
        VersionRow.model != (prefer_model or ""), VersionRow.retired, VersionRow.id
    ).limit(1)


def _by_hash_start(tx: Transaction, model: str, digits: str) -> VersionRow | None:
    if not _HASH_START.fullmatch(digits):
        return None
    query = select(VersionRow).filter_by(model=model)
    found = tx.session.scalars(query.where(VersionRow.sha256.startswith(digits.lower()))).all()
    if len(found) > 1:
        raise Conflict(f"several versions of {model} start with {digits}. Give more digits.")
    return found[0] if found else None


def _most_run(tx: Transaction, model: str) -> VersionRow | None:
    """A version's builds count together. Of two that are level, the newer wins."""
    number = tx.session.scalar(
        select(VersionRow.number)
        .join(_PARTITIONS, _PARTITIONS.c.active == VersionRow.sha256)
        .join(_DEVICES, _DEVICES.c.id == _PARTITIONS.c.device_id)
        .where(VersionRow.model == model, _PARTITIONS.c.position >= 0, ~_DEVICES.c.revoked)
        .where(tx.reach.has_product(_DEVICES.c.product))
        .group_by(VersionRow.number)
        .order_by(func.count().desc(), VersionRow.number.desc())
        .limit(1)
    )
    return main_build(tx, model, VersionRow.number == number)
