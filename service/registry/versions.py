"""Reading the registry, and changing what is said about a version."""

from collections.abc import Sequence

from sqlalchemy import func, select

from blobtool.api.common import Page
from blobtool.api.registry import ModelInfo, Version, VersionChange
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, ServiceError
from service.core.paging import Paging, page_of, shown_as, view
from service.registry.edits import EDITABLE, changes_to, record_changes
from service.registry.lookup import (
    FLEET,
    LATEST,
    MAIN_FIRST,
    NUMBER,
    builds_of,
    find_model,
    find_version,
    latest_version,
)
from service.registry.tables import ModelRow, VersionRow


def list_models(tx: Transaction, paging: Paging) -> Page[ModelInfo]:
    def show(rows: Sequence[ModelRow]) -> list[ModelInfo]:
        return [get_model(tx, row.name) for row in rows]

    query = select(ModelRow).where(tx.reach.has_model(ModelRow.name))
    return page_of(tx, query, ModelRow.name, paging, show)


def get_model(tx: Transaction, name: str) -> ModelInfo:
    row, latest = find_model(tx, name), latest_version(tx, name)
    count = tx.session.scalar(
        select(func.count(VersionRow.number.distinct())).filter_by(model=name)
    )
    return view(ModelInfo, row, versions=count, latest=latest and latest.sha256)


def list_versions(
    tx: Transaction,
    model: str,
    paging: Paging,
    parent: str | None = None,
    origin: str | None = None,
) -> Page[Version]:
    query = select(VersionRow).where(VersionRow.model == find_model(tx, model).name)
    if parent:
        query = query.where(VersionRow.parent == find_version(tx, model, parent).sha256)
    if origin:
        query = query.where(VersionRow.origin == origin)

    def with_builds(rows: Sequence[VersionRow]) -> list[Version]:
        builds = query.where(VersionRow.number.in_([row.number for row in rows]))
        builds = builds.order_by(VersionRow.number.desc(), *MAIN_FIRST)
        return shown_as(Version)(tx.session.scalars(builds).all())

    # A page holds whole versions, each of which stands in the paging by its first build.
    firsts = query.with_only_columns(func.min(VersionRow.id)).group_by(VersionRow.number)
    versions = select(VersionRow).where(VersionRow.id.in_(firsts.correlate(None)))
    return page_of(tx, versions, VersionRow.number, paging, with_builds)


def get_version(tx: Transaction, model: str, ref: str, variant: str | None = None) -> Version:
    return view(Version, find_version(tx, model, ref, variant))


def change_version(tx: Transaction, model: str, ref: str, change: VersionChange) -> Version:
    """Callers go through service.fleet.versions, which knows what may be retired.

    The label and retirement are the whole version's. Notes and metrics are one build's.
    """
    tx.lock()
    row = find_version(tx, model, ref)
    was = {name: getattr(row, name) for name in EDITABLE}
    for name, value in changes_to(row, change).items():
        if name == "label":
            relabel(tx, row, value)
        else:
            setattr(row, name, value)
    record_changes(tx, row, was)
    if change.retired is not None and change.retired != row.retired:
        _set_retired(tx, row, change.retired)
    return view(Version, row)


def relabel(tx: Transaction, version: VersionRow, label: str | None) -> None:
    check_label(tx, version.model, label)
    for build in builds_of(tx, version):
        build.label = label


def check_label(tx: Transaction, model: str, label: str | None) -> None:
    if label is None:
        return
    if label in (LATEST, FLEET) or NUMBER.fullmatch(label):
        raise ServiceError(f"`{label}` already has a meaning as a version. Use a label like v7.")
    taken = select(VersionRow.number).where(VersionRow.model == model, VersionRow.label == label)
    if number := tx.session.scalar(taken):
        raise Conflict(f"version {number} of {model} has the label {label}. Choose another.")


def _set_retired(tx: Transaction, row: VersionRow, retired: bool) -> None:
    for build in builds_of(tx, row):
        build.retired = retired
    tx.invalidate()
    record(tx, "version.retired" if retired else "version.restored", row.model, sha256=row.sha256)
