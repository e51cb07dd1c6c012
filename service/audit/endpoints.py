from blobtool.api.access import Event
from blobtool.api.common import Line, Page
from service.audit import service
from service.http.routing import Call, Paged, allow, new_router

router = new_router("audit")


@router.get("/v1/audit", openapi_extra=allow("admin"))
def list_events(
    call: Call, paging: Paged, action: Line | None = None, subject: Line | None = None
) -> Page[Event]:
    with call.reading() as work:
        return service.list_events(work, paging, action, subject)
