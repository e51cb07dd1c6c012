from fastapi import Request

from blobtool.api.common import Page, Sha256
from blobtool.api.registry import ReleaseInfo, SigningKey
from blobtool.release import MAX_RELEASE_SIZE
from service.http.routing import BINARY, Call, Paged, allow, new_router
from service.http.uploads import with_upload
from service.releases import service

router = new_router("releases")


@router.post("/v1/releases", status_code=201, openapi_extra=allow("publisher", upload=BINARY))
async def upload_release(call: Call, request: Request) -> ReleaseInfo:
    def keep(data: bytes) -> ReleaseInfo:
        with call.writing() as work:
            return service.upload_release(work, data)

    return await with_upload(request, MAX_RELEASE_SIZE, keep)


@router.get("/v1/releases", openapi_extra=allow("viewer"))
def list_releases(call: Call, paging: Paged, sha256: Sha256 | None = None) -> Page[ReleaseInfo]:
    with call.reading() as work:
        return service.list_releases(work, paging, sha256)


@router.get("/v1/signing-key", openapi_extra=allow("viewer"))
def get_signing_key(call: Call) -> SigningKey:
    with call.reading() as work:
        return service.signing_key(work)
