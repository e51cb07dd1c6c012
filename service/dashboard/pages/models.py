"""The models, each one's family of versions, and uploads."""

from sqlalchemy import func, select
from starlette.responses import Response

from blobtool import values
from blobtool.api.common import Metrics, Name, Request, Text
from blobtool.api.registry import Version
from service.core.context import Transaction
from service.core.errors import ServiceError, TooLarge
from service.dashboard.page_request import PageRequest
from service.dashboard.pictures.family import lay_out
from service.dashboard.plan_form import typed_pairs
from service.fleet.tables import DeviceRow, PartitionRow
from service.registry import intake
from service.registry import versions as service
from service.registry.lookup import latest_version
from service.registry.tables import VersionRow

_METRIC_COLUMNS = 4


class _Upload(Request):
    model: Name
    label: Name | None
    parent: Name | None
    notes: Text
    metrics: Metrics


def show_all(request: PageRequest) -> Response:
    with request.reading() as tx:
        models = service.list_models(tx, request.paging)
        latest = {model.name: latest_version(tx, model.name) for model in models.items}
    return request.render("models", models=models, latest=latest)


def show(request: PageRequest) -> Response:
    name = request.path("name")
    with request.reading() as tx:
        model = service.get_model(tx, name)
        versions = service.list_versions(tx, name, request.paging)
        parents = _parents(tx, name, versions.items)
        running = devices_running(tx, [version.sha256 for version in versions.items])
    tree = lay_out((v.sha256, v.parent if v.sha256 in parents else None) for v in versions.items)
    metrics = dict.fromkeys(key for version in versions.items for key in version.metrics)
    return request.render(
        "model",
        model=model,
        versions=versions,
        parents=parents,
        running=running,
        tree=tree,
        metrics=list(metrics)[:_METRIC_COLUMNS],
    )


def upload(request: PageRequest) -> Response:
    wanted = _Upload(
        model=request.path("name") or request.typed("model"),
        label=request.typed("label") or None,
        parent=request.typed("parent") or None,
        notes=request.typed("notes"),
        metrics=typed_metrics(request),
    )
    context, limit = request.context, request.context.settings.max_upload_bytes
    if request.file is None or not request.file.size:
        raise ServiceError("there is no file, or it is empty. Choose a model or a blob.")
    if request.file.size > limit:
        raise TooLarge(f"the file is over the limit of {limit:,} bytes. Choose a smaller one.")
    about = intake.Description(wanted.model, wanted.label, wanted.notes, wanted.metrics)
    with context.heavy:
        data = request.file.file.read()
        added = intake.upload_version(context, request.principal.actor, data, about, wanted.parent)
    done = "upload" if added.is_new else "known"
    return request.redirect("models", wanted.model, "versions", added.version.number, done=done)


def typed_metrics(request: PageRequest) -> dict[str, float]:
    return {
        name: values.number(text) for name, text in typed_pairs(request.typed("metrics")).items()
    }


def devices_running(tx: Transaction, hashes: list[str]) -> dict[str | None, int]:
    query = select(PartitionRow.active, func.count()).join(DeviceRow)
    query = query.where(~DeviceRow.revoked, PartitionRow.active.in_(hashes))
    return dict(tx.session.execute(query.group_by(PartitionRow.active)).all())


def _parents(tx: Transaction, model: str, versions: list[Version]) -> dict[str, VersionRow]:
    """By the child's hash. A parent that was collected, even if pushed again since, is left out."""
    query = select(VersionRow).where(
        VersionRow.model == model, VersionRow.sha256.in_([v.parent for v in versions])
    )
    known = {row.sha256: row for row in tx.session.scalars(query)}
    pairs = ((version, known.get(version.parent or "")) for version in versions)
    return {child.sha256: row for child, row in pairs if row and row.number < child.number}
