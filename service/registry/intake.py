"""Taking a new version in. Files are read and written outside the transaction that records it."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import select

from blobtool.api.registry import Version
from blobtool.blob import Blob, ProbeNeedsRun, as_blob, pack, unpack
from blobtool.blob.header import find_header
from blobtool.blob.inputs import extract_model
from blobtool.release import needs_of
from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.errors import Conflict, NotFound, PackFirst, ServiceError
from service.core.paging import view
from service.core.reach import Actor
from service.core.store import blob_key
from service.registry.comparison import (
    require_same_shapes,
    warnings_about,
    warnings_about_ports,
    warnings_about_sibling,
)
from service.registry.edits import EDITABLE, record_changes
from service.registry.lookup import (
    NUMBER,
    builds_of,
    find_version,
    latest_version,
    load_blob,
    main_build,
)
from service.registry.tables import MAIN, ModelRow, VersionRow
from service.registry.versions import check_label, relabel

_MOST_BUILDS = 16
_FILLED_IN_LATER = "notes", "commit", "run_url", "fitted_from"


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
    variant: str = MAIN
    commit: str | None = None
    run_url: str | None = None
    fitted_from: str | None = None


class Added(NamedTuple):
    version: Version
    is_new: bool


def upload_version(
    context: Context,
    actor: Actor,
    data: bytes,
    about: Description,
    parent: str | None = None,
    inherit: bool = True,
) -> Added:
    """A model is packed like its parent, with that one's keys and files. It is never run."""
    if not data:
        raise ServiceError("the upload is empty. Send a model or a blob as the body.")
    with context.reading(actor) as tx:
        row = choose_parent(tx, about, parent)
    before = load_blob(context, row.sha256) if row else None
    limit = context.settings.max_upload_bytes
    # Only a parent that is named can vouch for a file in a format that we do not read.
    if not (parent and before and before.options.raw):
        data = extract_model(data, limit)
    follows_latest = inherit and not parent and not find_header(data)
    blob = _pushed_before(context, about, data, before) if follows_latest else None
    try:
        blob = blob or as_blob(data, before if inherit else None, limit=limit, may_run=False)
    except ProbeNeedsRun as error:
        raise PackFirst(
            "the parent has a self-test, and the service runs no model to renew it. Upload with "
            "`blobtool push`, or pack the model with `blobtool pack --like PARENT.blob`."
        ) from error
    return add_version(context, actor, blob, before, about)


def choose_parent(tx: Transaction, about: Description, ref: str | None) -> VersionRow | None:
    """A build descends from the same build of an earlier version, where there is one."""
    tx.reach.require_model(about.model)
    if ref and tx.session.get(ModelRow, about.model) is None:
        raise NotFound(
            f"there is no model {about.model}. Check the name, or leave out --parent for its "
            "first version."
        )
    if ref:
        named = find_version(tx, about.model, ref)
        alike = (row for row in builds_of(tx, named) if row.variant == about.variant)
        is_hash = named.sha256.startswith(ref.lower()) and not NUMBER.fullmatch(ref)
        return named if is_hash else next(alike, named)
    own = _labelled(tx, about)
    earlier = [VersionRow.number < own.number] if own else []
    same_build = latest_version(tx, about.model, VersionRow.variant == about.variant, *earlier)
    return same_build or own or latest_version(tx, about.model)


def _pushed_before(
    context: Context, about: Description, model: bytes, parent: Blob | None
) -> Blob | None:
    """What this model file became the first time, whatever keys later versions have."""
    query = select(VersionRow.sha256).filter_by(model=about.model).order_by(VersionRow.id)
    with context.reading() as tx:
        found = tx.session.scalar(query.filter_by(model_file=_digest(model)))
        unrecorded = set(tx.session.scalars(query.filter_by(model_file=None, origin="upload")))
    if found:
        return load_blob(context, found)
    if parent and unrecorded:  # Those were packed with the defaults, if no parent was named.
        plain = as_blob(model)
        return plain if plain.sha256 in unrecorded else None
    return None


def add_version(
    context: Context,
    actor: Actor,
    blob: Blob,
    parent: Blob | None,
    about: Description,
    admit: Callable[[Transaction], None] = lambda tx: None,
) -> Added:
    """`admit` may refuse a new version. It is asked before the file is stored, and again after."""
    with context.reading() as tx:
        if not (is_known := _existing(tx, blob, about) is not None):
            sibling = _version_to_join(tx, about)
            admit(tx)
    needs = needs_of(blob).to_bytes()
    warnings = warnings_about(parent, blob) if parent and not is_known else []
    # A version's first build of a new kind descends from another kind, whose types may differ.
    if parent and not is_known and not (sibling and sibling.sha256 == parent.sha256):
        warnings += warnings_about_ports(parent, blob)
    if not is_known and sibling:
        other = load_blob(context, sibling.sha256)
        require_same_shapes(other, blob)
        warnings += warnings_about_sibling(other, blob)
    is_whole_upload = about.origin == "upload" and not blob.options.weights_only
    model_file = _digest(unpack(blob)) if is_whole_upload else None
    key = blob_key(blob.sha256)
    context.store.put(key, blob.data)  # Also if it is known, which repairs a damaged file.
    with context.writing(actor) as tx:
        tx.lock()
        if not context.store.has(key):  # A collection came in between. None can under the lock.
            context.store.put(key, blob.data)
        if row := _existing(tx, blob, about):
            return Added(view(Version, _described_again(tx, row, about)), is_new=False)
        sibling = _version_to_join(tx, about)
        admit(tx)
        row = VersionRow(sha256=blob.sha256, size=len(blob.data), needs=needs, **vars(about))
        row.parent, row.warnings = parent.sha256 if parent else None, warnings
        row.model_file = model_file
        return Added(view(Version, _insert(tx, row, sibling)), is_new=True)


def without_self_test(base: Blob) -> Blob:
    """A base to put other weights into. Renewing a self-test would run the model that they make."""
    if base.probe is None:
        return base
    return pack(unpack(base), base.options, keys=base.keys, attachments=base.attachments)


def _digest(model: bytes) -> str:
    return hashlib.sha256(model).hexdigest()


def _labelled(tx: Transaction, about: Description) -> VersionRow | None:
    return main_build(tx, about.model, VersionRow.label == about.label) if about.label else None


def _version_to_join(tx: Transaction, about: Description) -> VersionRow | None:
    """None if the upload starts a new version."""
    if about.variant and not about.label:
        raise ServiceError("a variant is a build of a labelled version. Give the label too.")
    version = _labelled(tx, about) if about.origin == "upload" else None
    if version is None:
        check_label(tx, about.model, about.label)
        return None
    name = f"version {version.number} of {about.model}"
    variants = [row.variant for row in builds_of(tx, version)]
    if about.variant in variants:
        build = f" and a build {about.variant}" if about.variant else ""
        raise Conflict(
            f"{name} has the label {about.label}{build}. Choose another label, or a new variant."
        )
    if version.retired or version.origin == "device" or len(variants) >= _MOST_BUILDS:
        raise Conflict(
            f"{name} takes no more builds: it is retired, came from a device, or has "
            f"{_MOST_BUILDS}. Choose another label."
        )
    return version


def _existing(tx: Transaction, blob: Blob, about: Description) -> VersionRow | None:
    same = VersionRow.sha256 == blob.sha256, VersionRow.model == about.model
    return tx.session.scalar(select(VersionRow).where(*same))


def _described_again(tx: Transaction, row: VersionRow, about: Description) -> VersionRow:
    """A second upload fills in what the first left out, and overwrites nothing."""
    was = {name: getattr(row, name) for name in (*EDITABLE, *_FILLED_IN_LATER)}
    known = f"these bytes are already version {row.number} of {row.model}"
    if about.label and about.label != row.label:
        if row.label:
            raise Conflict(
                f"{known}, labelled {row.label}. Is it the right file? Change that label, or "
                "leave yours out."
            )
        relabel(tx, row, about.label)
    if about.variant not in (MAIN, row.variant):
        raise Conflict(f"{known}, as its {row.variant or 'main'} build. Is it the right file?")
    for name in _FILLED_IN_LATER:
        setattr(row, name, getattr(row, name) or getattr(about, name))
    row.metrics = about.metrics | row.metrics
    record_changes(tx, row, was)
    return row


def _insert(tx: Transaction, row: VersionRow, sibling: VersionRow | None) -> VersionRow:
    model = tx.session.get(ModelRow, row.model)
    model = model or tx.add(ModelRow(name=row.model, last_number=0, created_at=tx.now))
    model.last_number += sibling is None
    row.number = sibling.number if sibling else model.last_number
    row.created_at, row.created_by = tx.now, tx.actor.name
    tx.add(row)
    tx.invalidate()
    detail = {key: getattr(row, key) for key in ("sha256", "number", "label", "origin", "warnings")}
    record(tx, "version.added", row.model, **detail, variant=row.variant or None)
    return row
