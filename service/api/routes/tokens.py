from blobtool.api.access import Identity, IssuedToken, NewToken, TokenInfo
from blobtool.api.common import Id, Page
from service.api.routing import Call, Paged, allow, new_router
from service.core.paging import view
from service.tokens import service
from service.tokens.principal import ROLES

router = new_router("tokens")


@router.get("/v1/whoami", openapi_extra=allow(*ROLES))
def whoami(call: Call) -> Identity:
    """The name and the role of the caller's token."""
    return view(Identity, call.principal)


@router.post("/v1/tokens", status_code=201, openapi_extra=allow("admin"))
def issue_token(call: Call, wanted: NewToken) -> IssuedToken:
    """The token is shown once. Only its hash is stored."""
    with call.writing() as tx:
        return service.issue_token(tx, wanted)


@router.get("/v1/tokens", openapi_extra=allow("admin"))
def list_tokens(call: Call, paging: Paged) -> Page[TokenInfo]:
    """Their names, roles and limits, without their secrets."""
    with call.reading() as tx:
        return service.list_tokens(tx, paging)


@router.delete("/v1/tokens/{id}", status_code=204, openapi_extra=allow("admin"))
def revoke_token(call: Call, id: Id) -> None:
    """It takes effect on the next request."""
    with call.writing() as tx:
        service.revoke_token(tx, id)
