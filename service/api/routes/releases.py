from fastapi import Request

from blobtool.api.common import Id, Line, Page, Sha256
from blobtool.api.registry import EncryptionKeyInfo, NewEncryptionKey, ReleaseInfo, SigningKey
from blobtool.release import MAX_RELEASE_SIZE
from service.api.routing import BINARY, Call, Paged, allow, new_router, with_upload
from service.fleet.abilities import encryption_warnings
from service.registry import encryption
from service.registry import releases as service

router = new_router("releases")


@router.post("/v1/releases", status_code=201, openapi_extra=allow("publisher", upload=BINARY))
async def upload_release(call: Call, request: Request) -> ReleaseInfo:
    """A release that was signed offline. The answer is 201 even if it was there."""

    def keep(data: bytes) -> ReleaseInfo:
        with call.writing() as tx:
            return service.upload_release(tx, data)

    return await with_upload(request, MAX_RELEASE_SIZE, keep)


@router.get("/v1/releases", openapi_extra=allow("viewer"))
def list_releases(call: Call, paging: Paged, sha256: Sha256 | None = None) -> Page[ReleaseInfo]:
    """Those that were uploaded, and those that the service signed."""
    with call.reading() as tx:
        return service.list_releases(tx, paging, sha256)


@router.post("/v1/releases/{id}/withdraw", openapi_extra=allow("operator"))
def withdraw_release(call: Call, id: Id) -> ReleaseInfo:
    """Stop serving it. Its sequence number stays taken."""
    with call.writing() as tx:
        return service.withdraw_release(tx, id)


@router.get("/v1/signing-key", openapi_extra=allow("viewer"))
def get_signing_key(call: Call) -> SigningKey:
    """The public key for firmware to trust, or 404 if signing is offline."""
    with call.reading() as tx:
        return service.signing_key(tx)


@router.post("/v1/encryption-keys", status_code=201, openapi_extra=allow("admin"))
def add_encryption_key(call: Call, wanted: NewEncryptionKey) -> EncryptionKeyInfo:
    """From now on, none of the product's devices gets a plain update."""
    with call.writing() as tx:
        added = encryption.add_key(tx, wanted)
        key_ids = encryption.key_ids_of(tx, added.product)
        added.warnings = encryption_warnings(tx, added.product, key_ids)
        return added


@router.get("/v1/encryption-keys", openapi_extra=allow("viewer"))
def list_encryption_keys(call: Call) -> Page[EncryptionKeyInfo]:
    """Their ids, in one page. No route gives a key back."""
    with call.reading() as tx:
        return Page(items=encryption.list_keys(tx))


@router.delete("/v1/encryption-keys/{id}", status_code=204, openapi_extra=allow("admin"))
def remove_encryption_key(call: Call, id: Line, product: Line, allow_plain: bool = False) -> None:
    """Removing a product's last key needs `allow_plain`."""
    with call.writing() as tx:
        encryption.remove_key(tx, product, id, allow_plain)
