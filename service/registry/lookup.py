"""Finding models and versions by what people call them."""

import re

from sqlalchemy import ColumnElement, select

from blobtool.blob import Blob
from service.core.context import Context, Transaction
from service.core.errors import Conflict, NotFound
from service.core.store import blob_key
from service.registry.tables import ModelRow, VersionRow

LATEST = "latest"
NUMBER = re.compile(r"[0-9]{1,7}")
_HASH_START = re.compile(r"[0-9a-fA-F]{8,64}")


def find_model(tx: Transaction, name: str) -> ModelRow:
    row = tx.session.get(ModelRow, name)
    if row is None:
        raise NotFound(f"there is no model {name}. Check the name, or push its first version.")
    return row


def find_version(tx: Transaction, model: str, ref: str) -> VersionRow:
    """`ref` is `latest`, a number, a label, or the start of a hash, tried in that order."""
    if ref == LATEST:
        found = [row] if (row := latest_version(tx, model)) else []
    elif NUMBER.fullmatch(ref):
        found = _having(tx, model, VersionRow.number == int(ref))
    else:
        found = _having(tx, model, VersionRow.label == ref)
        if not found and _HASH_START.fullmatch(ref):
            found = _having(tx, model, VersionRow.sha256.startswith(ref.lower()))
    if len(found) > 1:
        raise Conflict(f"several versions of {model} start with {ref}. Give more digits.")
    if not found:
        find_model(tx, model)
        raise NotFound(f"{model} has no version {ref}. Give a hash, a label or a number.")
    return found[0]


def find_usable(tx: Transaction, model: str, ref: str) -> VersionRow:
    row = find_version(tx, model, ref)
    if row.retired:
        raise Conflict(f"version {row.number} of {model} is retired. Restore it, or use another.")
    return row


def latest_version(tx: Transaction, model: str) -> VersionRow | None:
    """What a device trained is never the latest, so it ships only if somebody names it."""
    query = select(VersionRow).where(
        VersionRow.model == model, VersionRow.origin != "device", ~VersionRow.retired
    )
    return tx.session.scalar(query.order_by(VersionRow.number.desc()).limit(1))


def version_with_hash(
    tx: Transaction, sha256: str | None, prefer_model: str | None = None
) -> VersionRow | None:
    """The same blob may be a version of several models. This gives the first."""
    query = select(VersionRow).where(VersionRow.sha256 == sha256)
    query = query.order_by(VersionRow.model != (prefer_model or ""), VersionRow.id)
    return tx.session.scalar(query.limit(1))


def is_retired(tx: Transaction, sha256: str) -> bool:
    """In every model that has it."""
    in_use = select(VersionRow.id).where(VersionRow.sha256 == sha256, ~VersionRow.retired)
    return tx.session.scalar(in_use.limit(1)) is None


def find_by_hash(tx: Transaction, sha256: str) -> VersionRow:
    row = version_with_hash(tx, sha256)
    if row is None:
        raise NotFound(f"no version has the hash {sha256}. Push it first.")
    return row


def load_blob(context: Context, sha256: str) -> Blob:
    return Blob.parse(context.store.get(blob_key(sha256)))


def _having(tx: Transaction, model: str, condition: ColumnElement[bool]) -> list[VersionRow]:
    query = select(VersionRow).where(VersionRow.model == model, condition)
    return list(tx.session.scalars(query.limit(2)))
