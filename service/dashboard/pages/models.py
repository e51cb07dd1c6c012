"""The models, each one's family of versions, and uploads."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import func, select
from starlette.responses import Response

from blobtool.api.common import Line, Metrics, Name, Request, Text
from blobtool.api.devices import ModelChange
from blobtool.api.registry import RunUrl, Version
from service.core.context import Transaction
from service.core.errors import TooLarge
from service.dashboard.forms import FormReader, Mistakes, blaming, typed_metrics
from service.dashboard.listing import listing_of
from service.dashboard.page_request import PageRequest, steps_to
from service.dashboard.pictures.family import lay_out
from service.fleet.models import remove_model, rename_model
from service.fleet.queries import devices_running
from service.registry import intake
from service.registry import versions as service
from service.registry.lookup import latest_version
from service.registry.tables import MAIN, ModelRow, VersionRow

_METRIC_COLUMNS = 4
_OPTIONAL = "label", "variant", "parent", "commit", "run_url"


class _Upload(Request):
    model: Name
    label: Name | None
    variant: Name | None
    parent: Name | None
    notes: Text
    metrics: Metrics
    commit: Line | None
    run_url: RunUrl | None


def show_all(request: PageRequest) -> Response:
    with request.reading() as tx:
        page = service.list_models(tx, request.paging)
        query = select(ModelRow).where(tx.reach.has_model(ModelRow.name))
        models = listing_of(tx, page, query, ModelRow.name, request.paging)
        latest = {model.name: latest_version(tx, model.name) for model in models.items}
    return request.render("models", models=models, latest=latest)


def show(request: PageRequest) -> Response:
    name = request.path("name")
    firsts = select(func.min(VersionRow.id)).filter_by(model=name).group_by(VersionRow.number)
    query = select(VersionRow).where(VersionRow.id.in_(firsts.correlate(None)))
    with request.reading() as tx:
        model, page = service.get_model(tx, name), service.list_versions(tx, name, request.paging)
        versions = listing_of(tx, page, query, VersionRow.number, request.paging)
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


def change(request: PageRequest) -> Response:
    name, form = request.path("name"), FormReader(request.form)
    if not form.text("action"):
        return upload(request)
    if request.require_action("rename", "remove") == "remove":
        request.principal.require("admin")
        with request.writing() as tx:
            remove_model(tx, name)
        return request.redirect("models", done="remove")
    new_name = form.finish(ModelChange, {"name": form.text("name")}).name
    with blaming("name"), request.writing() as tx:
        rename_model(tx, name, new_name)
    return request.redirect("models", new_name, done="rename")


def upload(request: PageRequest) -> Response:
    form, file, context = FormReader(request.form), request.file, request.context
    if file is None or not file.size:
        form.refuse("file", "There is no file, or it is empty. Choose a model or a blob.")
    typed = {name: form.text(name) or None for name in _OPTIONAL} | {
        "model": request.path("name") or form.text("model"),
        "notes": form.text("notes"),
        "metrics": form.read("metrics", typed_metrics) or {},
    }
    wanted, limit = form.finish(_Upload, typed), context.settings.max_upload_bytes
    about = intake.Description(**wanted.model_dump(exclude={"parent", "variant"}))
    about, inherit = replace(about, variant=wanted.variant or MAIN), not form.is_ticked("plain")
    with blaming("file", "label", "variant"), context.heavy:
        assert file and file.size
        if file.size > limit:
            raise TooLarge(f"the file is over the limit of {limit:,} bytes. Choose a smaller one.")
        data, actor = file.file.read(), request.principal.actor
        added = intake.upload_version(context, actor, data, about, wanted.parent, inherit)
    if dropped := list(_not_stored(wanted, added.version)):
        words = f"This file is version {added.version.number} already, and keeps what it has here."
        raise Mistakes(dict.fromkeys(dropped, f"{words} What you typed was not stored."), 409)
    return request.redirect(*steps_to(added.version), done="upload" if added.is_new else "known")


def _not_stored(wanted: _Upload, version: Version) -> Iterator[str]:
    """A second upload of a file overwrites nothing."""
    for name in "notes", "commit", "run_url":
        if getattr(wanted, name) not in (None, "", getattr(version, name)):
            yield name
    if not wanted.metrics.items() <= version.metrics.items():
        yield "metrics"


def _parents(tx: Transaction, model: str, versions: list[Version]) -> dict[str, VersionRow]:
    """By the child's hash. A parent that was collected, even if pushed again since, is left out."""
    query = select(VersionRow).where(
        VersionRow.model == model, VersionRow.sha256.in_([v.parent for v in versions])
    )
    known = {row.sha256: row for row in tx.session.scalars(query)}
    pairs = ((version, known.get(version.parent or "")) for version in versions)
    return {child.sha256: row for child, row in pairs if row and row.number < child.number}
