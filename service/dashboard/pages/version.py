"""One version: what is said about it, and where its bytes lie in flash."""

from starlette.responses import Response

from blobtool.api.registry import VersionChange
from service.api.downloads import serve
from service.core.downloads import Download
from service.core.errors import ServiceError
from service.core.store import blob_key
from service.dashboard.page_request import PageRequest
from service.dashboard.pages.models import devices_running, typed_metrics
from service.dashboard.pictures.flash_map import flash_map
from service.fleet.versions import change_version
from service.registry.lookup import load_blob
from service.registry.versions import get_version


def show(request: PageRequest) -> Response:
    with request.reading() as tx:
        version = get_version(tx, request.path("name"), request.path("ref"))
        running = devices_running(tx, [version.sha256]).get(version.sha256, 0)
    with request.context.heavy:
        blob = load_blob(request.context, version.sha256)
        picture = flash_map(blob)
        return request.render("version", version=version, running=running, blob=blob, map=picture)


def change(request: PageRequest) -> Response:
    action = request.typed("action")
    if action in ("retire", "restore"):
        wanted = VersionChange(retired=action == "retire")
    elif action == "save":
        label, notes = request.typed("label") or None, request.typed("notes")
        wanted = VersionChange(label=label, notes=notes, metrics=typed_metrics(request))
    else:
        raise ServiceError("the form names no action. Reload the page.")
    with request.writing() as tx:
        version = change_version(tx, request.path("name"), request.path("ref"), wanted)
    return request.redirect("models", version.model, "versions", version.number, done=action)


def download(request: PageRequest) -> Response:
    with request.reading() as tx:
        version = get_version(tx, request.path("name"), request.path("ref"))
    sha256 = version.sha256
    response = serve(request.http, Download(blob_key(sha256), version.size, sha256))
    name = f"{version.model}-{version.label or version.number}.blob"
    response.headers["Content-Disposition"] = f'attachment; filename="{name}"'
    return response
