from typing import Annotated

from fastapi import Path, Query, Request, Response
from fastapi.responses import JSONResponse

from blobtool.api.common import Sha256
from blobtool.api.registry import DeltaPending
from blobtool.delta import LATEST_CODEC, Profile
from blobtool.release import Needs
from service.api.downloads import download_route, serve
from service.api.routing import Call, allow, new_router
from service.core.downloads import Download
from service.core.errors import ServiceError
from service.core.store import patch_key
from service.registry.deltas import find_delta, profile_for, request_delta
from service.registry.lookup import find_by_hash
from service.registry.tables import NO_BASE

router = new_router("deltas")


@download_route(
    router,
    "/v1/deltas/{base}/{result}",
    allow("viewer"),
    responses={202: {"model": DeltaPending, "description": "It is being made."}},
)
def download_delta(
    call: Call,
    request: Request,
    base: Annotated[str, Path(pattern=rf"^([0-9a-f]{{64}}|{NO_BASE})$")],
    result: Sha256,
    window: Annotated[int, Query(ge=0, le=2**30, description="For one slot.")] = 0,
    codec: Annotated[int, Query(ge=1, le=LATEST_CODEC, description="The device's highest.")] = 1,
) -> Response:
    """The patch between two blobs. Give `none` as the base for a full image."""
    if window & (window - 1):
        raise ServiceError("the window must be a power of two, or 0 for two slots.")
    with call.reading() as tx:
        if base != NO_BASE:
            find_by_hash(tx, base)
        needs = Needs.from_bytes(find_by_hash(tx, result).needs)
        profile = profile_for(Profile(codec, window=window), needs)
        row = find_delta(tx, base, result, profile)
    if row is None:
        with call.writing() as tx:
            row = request_delta(tx, base, result, profile)
    if row.state == "failed":
        raise ServiceError(f"this patch cannot be made: {row.error}")
    if row.digest is None or row.size is None:
        return JSONResponse(DeltaPending().model_dump(), 202, {"Retry-After": "1"})
    return serve(request, Download(patch_key(row.digest), row.size, row.digest))
