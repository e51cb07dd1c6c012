"""Taking a new version in. Files are read and written outside the transaction that records it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import select

from blobtool.api.registry import Version
from blobtool.blob import Blob, as_blob
from blobtool.release import needs_of
from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.errors import Conflict, ServiceError
from service.core.paging import view
from service.core.store import blob_key
from service.registry.comparison import warnings_about
from service.registry.lookup import find_version, latest_version, load_blob
from service.registry.tables import ModelRow, VersionRow
from service.registry.versions import check_label


@dataclass(frozen=True)
class Description:
    model: str
    label: str | None = None
    notes: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    origin: str = "upload"
    device: str | None = None
    steps: int | None = None
    samples: int | None = None


class Added(NamedTuple):
    version: Version
    is_new: bool


def upload_version(
    context: Context, actor: str, data: bytes, about: Description, parent: str | None = None
) -> Added:
    """A model is packed like the parent that is named, and otherwise with the defaults."""
    if not data:
        raise ServiceError("the upload is empty. Send a model or a blob as the body.")
    with context.reading() as tx:
        if parent:
            row: VersionRow | None = find_version(tx, about.model, parent)
        else:
            row = latest_version(tx, about.model)
    before = load_blob(context, row.sha256) if row else None
    blob = as_blob(data, before if parent else None, limit=context.settings.max_upload_bytes)
    return add_version(context, actor, blob, before, about)


def add_version(
    context: Context,
    actor: str,
    blob: Blob,
    parent: Blob | None,
    about: Description,
    admit: Callable[[Transaction], None] = lambda tx: None,
) -> Added:
    """`admit` may refuse a new version. It is asked before the file is stored, and again after."""
    with context.reading() as tx:
        if not (is_known := _existing(tx, blob, about) is not None):
            check_label(tx, about.model, about.label)
            admit(tx)
    needs = needs_of(blob).to_bytes()
    warnings = warnings_about(parent, blob) if parent and not is_known else []
    key = blob_key(blob.sha256)
    context.store.put(key, blob.data)  # Also if it is known, which repairs a damaged file.
    with context.writing(actor) as tx:
        tx.lock()
        if not context.store.has(key):  # A collection came in between. None can under the lock.
            context.store.put(key, blob.data)
        if row := _existing(tx, blob, about):
            return Added(view(Version, _described_again(tx, row, about)), is_new=False)
        check_label(tx, about.model, about.label)
        admit(tx)
        row = VersionRow(sha256=blob.sha256, size=len(blob.data), needs=needs, **vars(about))
        row.parent, row.warnings = parent.sha256 if parent else None, warnings
        return Added(view(Version, _insert(tx, row)), is_new=True)


def _existing(tx: Transaction, blob: Blob, about: Description) -> VersionRow | None:
    same = VersionRow.sha256 == blob.sha256, VersionRow.model == about.model
    return tx.session.scalar(select(VersionRow).where(*same))


def _described_again(tx: Transaction, row: VersionRow, about: Description) -> VersionRow:
    """A second upload fills in what the first left out, and overwrites nothing."""
    before = row.label, row.notes, row.metrics
    if about.label and about.label != row.label:
        if row.label:
            raise Conflict(
                f"these bytes are already version {row.number} of {row.model}, labelled "
                f"{row.label}. Is it the right file? Change that label, or leave yours out."
            )
        check_label(tx, row.model, about.label)
        row.label = about.label
    row.notes = row.notes or about.notes
    row.metrics = about.metrics | row.metrics
    if before != (row.label, row.notes, row.metrics):
        record(tx, "version.changed", row.model, sha256=row.sha256)
    return row


def _insert(tx: Transaction, row: VersionRow) -> VersionRow:
    model = tx.session.get(ModelRow, row.model)
    model = model or tx.add(ModelRow(name=row.model, last_number=0, created_at=tx.now))
    model.last_number += 1
    row.number, row.created_at, row.created_by = model.last_number, tx.now, tx.actor
    tx.add(row)
    tx.invalidate()
    detail = {key: getattr(row, key) for key in ("sha256", "number", "label", "origin", "warnings")}
    record(tx, "version.added", row.model, **detail)
    return row
