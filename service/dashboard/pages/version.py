"""One version: what is said about it, and where its bytes lie in flash."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError
from sqlalchemy import select
from starlette.responses import Response

from blobtool.api.registry import Version, VersionChange, VersionNotes
from service.api.downloads import serve
from service.core.context import Transaction
from service.core.downloads import Download
from service.core.edits import EditConflict
from service.core.errors import ServiceError
from service.core.store import blob_key
from service.dashboard.forms import FormReader, Mistakes, blaming, plain_text, typed_metrics
from service.dashboard.page_request import PageRequest, steps_to
from service.dashboard.pictures.flash_map import flash_map
from service.fleet.queries import devices_running
from service.fleet.tables import DeviceRow, PartitionRow
from service.fleet.token_limits import devices_in_reach
from service.fleet.versions import change_version
from service.registry.edits import EDITABLE
from service.registry.lookup import builds_of, find_version, load_blob
from service.registry.tables import VersionRow
from service.registry.versions import get_version

_PINNED_SHOWN = 10


def show(request: PageRequest) -> Response:
    with request.reading() as tx:
        version = _find(tx, request)
        builds = builds_of(tx, find_version(tx, version.model, version.sha256))
        facts = {
            "builds": builds,
            "running": devices_running(tx, [build.sha256 for build in builds]),
            "pinned": _pinned_to(tx, builds),
            "twins": _in_other_models(tx, version),
        }
    said = version.model_dump(include={*EDITABLE})
    with request.context.heavy:
        blob = load_blob(request.context, version.sha256)
        edit = _as_fields(said) | {"was": VersionNotes(**said).model_dump_json()}
        picture = flash_map(blob)
        return request.render(
            "version", version=version, blob=blob, map=picture, edit=edit, **facts
        )


def change(request: PageRequest) -> Response:
    action = request.require_action("save", "retire", "restore")
    with request.writing() as tx:
        if action == "save":
            version = _save(tx, request)
        else:
            wanted = VersionChange(retired=action == "retire")
            version = change_version(tx, request.path("name"), request.path("ref"), wanted)
    return request.redirect(*steps_to(version), done=action)


def download(request: PageRequest) -> Response:
    with request.reading() as tx:
        version = _find(tx, request)
    sha256 = version.sha256
    response = serve(request.http, Download(blob_key(sha256), version.size, sha256))
    name = "-".join(
        filter(None, [version.model, version.label or str(version.number), version.variant])
    )
    response.headers["Content-Disposition"] = f'attachment; filename="{name}.blob"'
    return response


def _find(tx: Transaction, request: PageRequest) -> Version:
    return get_version(tx, request.path("name"), request.path("ref"))


def _save(tx: Transaction, request: PageRequest) -> Version:
    """After a conflict the form holds both people's changes, and saving it again is deliberate."""
    wanted = _edit_in(FormReader(request.form))
    with blaming("label"):
        try:
            return change_version(tx, request.path("name"), request.path("ref"), wanted)
        except EditConflict as conflict:
            theirs = VersionNotes(**_find(tx, request).model_dump(include={*EDITABLE}))
            merged = _as_fields(conflict.merged) | {"was": theirs.model_dump_json()}
            request.form, shown = {**request.form, **merged}, _as_fields(theirs.model_dump())
            words = "Somebody else has changed this to “{}”. Save again to replace theirs."
            disputed = {name: words.format(shown[name]) for name in conflict.fields}
            raise Mistakes(disputed, conflict.status) from conflict


def _edit_in(form: FormReader) -> VersionChange:
    """Only the fields whose text is no longer what the form was filled with."""
    try:
        was = VersionNotes.model_validate_json(form.text("was"))
    except ValidationError as error:
        raise ServiceError("the form arrived damaged. Reload the page.") from error
    shown = _as_fields(was.model_dump())
    changed: dict[str, object] = {
        name: form.text(name) for name in EDITABLE if form.text(name) != plain_text(shown[name])
    }
    if "label" in changed:
        changed["label"] = changed["label"] or None
    if "metrics" in changed:
        changed["metrics"] = form.read("metrics", typed_metrics) or {}
    return form.finish(VersionChange, changed | {"was": was})


def _as_fields(said: Mapping[str, Any]) -> dict[str, str]:
    metrics = "\n".join(f"{name}={value}" for name, value in (said["metrics"] or {}).items())
    return {"label": said["label"] or "", "notes": said["notes"] or "", "metrics": metrics}


def _pinned_to(tx: Transaction, builds: list[VersionRow]) -> list[str]:
    """One more than is shown, to tell whether there are more."""
    is_pinned = DeviceRow.partitions.any(PartitionRow.pinned.in_([row.sha256 for row in builds]))
    query = select(DeviceRow.name).where(is_pinned, ~DeviceRow.revoked, devices_in_reach(tx))
    return list(tx.session.scalars(query.order_by(DeviceRow.name).limit(_PINNED_SHOWN + 1)))


def _in_other_models(tx: Transaction, version: Version) -> list[VersionRow]:
    others = VersionRow.model != version.model, tx.reach.has_model(VersionRow.model)
    return list(
        tx.session.scalars(select(VersionRow).filter_by(sha256=version.sha256).where(*others))
    )
