"""One version: what is said about it, and where its bytes lie in flash."""

from starlette.responses import Response

from blobtool.api.registry import VersionChange
from service.api.downloads import serve
from service.core.downloads import Download
from service.core.errors import ServiceError
from service.core.store import blob_key
from service.dashboard.pages.models import devices_running, typed_metrics
from service.dashboard.pictures.flash_map import flash_map
from service.dashboard.visit import Visit
from service.fleet.versions import change_version
from service.registry.lookup import load_blob
from service.registry.versions import get_version


def show(visit: Visit) -> Response:
    with visit.reading() as tx:
        version = get_version(tx, visit.path("name"), visit.path("ref"))
        running = devices_running(tx, [version.sha256]).get(version.sha256, 0)
    with visit.context.heavy:
        blob = load_blob(visit.context, version.sha256)
        picture = flash_map(blob)
        return visit.render("version", version=version, running=running, blob=blob, map=picture)


def change(visit: Visit) -> Response:
    action = visit.typed("action")
    if action in ("retire", "restore"):
        wanted = VersionChange(retired=action == "retire")
    elif action == "save":
        label, notes = visit.typed("label") or None, visit.typed("notes")
        wanted = VersionChange(label=label, notes=notes, metrics=typed_metrics(visit))
    else:
        raise ServiceError("the form names no action. Reload the page.")
    with visit.writing() as tx:
        version = change_version(tx, visit.path("name"), visit.path("ref"), wanted)
    return visit.redirect("models", version.model, "versions", version.number, done=action)


def download(visit: Visit) -> Response:
    with visit.reading() as tx:
        version = get_version(tx, visit.path("name"), visit.path("ref"))
    sha256 = version.sha256
    response = serve(visit.request, Download(blob_key(sha256), version.size, sha256))
    name = f"{version.model}-{version.label or version.number}.blob"
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
