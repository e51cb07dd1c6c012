from dataclasses import replace
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from pydantic import Field, TypeAdapter, ValidationError

from blobtool.api.common import Line, Metrics, Name, Page, Sha256, Text, VersionRef
from blobtool.api.registry import RunUrl, Version, VersionChange, VersionComparison
from blobtool.blob import manifest_of
from service.api.downloads import download_route, serve
from service.api.routing import BINARY, Call, Paged, allow, new_router, with_upload
from service.core.downloads import Download
from service.core.errors import NotFound, ServiceError
from service.core.paging import view
from service.core.store import blob_key
from service.fleet.versions import change_version
from service.registry import intake
from service.registry import versions as service
from service.registry.lookup import find_by_hash, find_version, load_blob
from service.registry.tables import MAIN

router = new_router("registry")
ALREADY_THERE: dict[int | str, dict[str, Any]] = {
    200: {"model": Version, "description": "It was there already."}
}
_METRICS = TypeAdapter(Metrics)


@router.post(
    "/v1/models/{name}/versions",
    status_code=201,
    responses=ALREADY_THERE,
    openapi_extra=allow("publisher", upload=BINARY),
)
async def upload_version(
    call: Call,
    request: Request,
    response: Response,
    name: Name,
    metric: Annotated[list[Line], Query(default_factory=list), Field(max_length=50)],
    label: Name | None = None,
    notes: Text = "",
    parent: VersionRef | None = None,
    inherit: Annotated[bool, Query(description="Pack a model with its parent's keys.")] = True,
    variant: Name | None = None,
    commit: Line | None = None,
    run_url: RunUrl | None = None,
    fitted_from: Sha256 | None = None,
) -> Version:
    """A blob, which is stored as it is, or a model, which is packed like its parent.

    If that parent has a self-test, the answer is 422 with the code `pack_first`, because the
    service runs no model. Uploading known bytes again fills in what was missing, and overwrites
    nothing. A `metric` is written as `accuracy=0.93`.
    """
    about = intake.Description(name, label, notes, _parse_metrics(metric), variant=variant or MAIN)
    about = replace(about, commit=commit, run_url=run_url, fitted_from=fitted_from)
    actor = call.principal.actor
    added = await with_upload(
        request,
        call.context.settings.max_upload_bytes,
        lambda data: intake.upload_version(call.context, actor, data, about, parent, inherit),
    )
    return answer_with(response, added)


@router.get("/v1/models/{name}/parent", openapi_extra=allow("viewer"))
def get_parent(
    call: Call,
    name: Name,
    label: Name | None = None,
    parent: VersionRef | None = None,
    variant: Name | None = None,
) -> Version:
    """The build that an upload with these values would be packed like."""
    with call.reading() as tx:
        about = intake.Description(name, label, variant=variant or MAIN)
        if row := intake.choose_parent(tx, about, parent):
            return view(Version, row)
    raise NotFound(f"{name} has no version to be a parent. Push its first one.")


def answer_with(response: Response, added: intake.Added) -> Version:
    response.status_code = 201 if added.is_new else 200
    return added.version


def _parse_metrics(pairs: list[str]) -> dict[str, float]:
    try:
        split = (pair.split("=") for pair in pairs)
        return _METRICS.validate_python({name.strip(): value.strip() for name, value in split})
    except (ValidationError, ValueError) as error:
        raise ServiceError("a metric is a name and a number, as in accuracy=0.93.") from error


@router.get("/v1/models/{name}/versions", openapi_extra=allow("viewer"))
def list_versions(
    call: Call,
    name: Name,
    paging: Paged,
    parent: VersionRef | None = None,
    origin: Literal["upload", "device", "merge"] | None = None,
) -> Page[Version]:
    """One item for each build."""
    with call.reading() as tx:
        return service.list_versions(tx, name, paging, parent, origin)


@router.get("/v1/models/{name}/versions/{ref}", openapi_extra=allow("viewer"))
def get_version(call: Call, name: Name, ref: VersionRef, variant: Name | None = None) -> Version:
    """`ref` is a hash or at least 8 of its digits, a label, a number, `latest` or `fleet`.

    `fleet` is the version that most devices run. A hash gives its own build, and the others give
    the main one.
    """
    with call.reading() as tx:
        return service.get_version(tx, name, ref, variant)


@router.patch(
    "/v1/models/{name}/versions/{ref}", name="change_version", openapi_extra=allow("publisher")
)
def edit_version(call: Call, name: Name, ref: VersionRef, change: VersionChange) -> Version:
    """Describe a version, or retire it with `{"retired": true}`.

    With `was`, a field that somebody else has changed meanwhile gives 409.
    """
    with call.writing() as tx:
        return change_version(tx, name, ref, change)


@router.get("/v1/models/{name}/versions/{ref}/manifest", openapi_extra=allow("viewer"))
def get_manifest(call: Call, name: Name, ref: VersionRef) -> dict[str, Any]:
    """What `blobtool pack` writes beside the blob."""
    with call.reading() as tx:
        sha256 = find_version(tx, name, ref).sha256
    with call.context.heavy:
        return manifest_of(load_blob(call.context, sha256)).model_dump(mode="json")


@router.get("/v1/models/{name}/compare/{old}/{new}", openapi_extra=allow("viewer"))
def compare_versions(call: Call, name: Name, old: VersionRef, new: VersionRef) -> VersionComparison:
    """What differs between them, and the size of the patch."""
    return call.app.comparer.compare(call.principal.actor, name, old, new)


@download_route(router, "/v1/blobs/{sha256}", allow("viewer"))
def download_blob(call: Call, request: Request, sha256: Sha256) -> Response:
    """The bytes of one build."""
    with call.reading() as tx:
        size = find_by_hash(tx, sha256).size
    return serve(request, Download(blob_key(sha256), size, sha256))
