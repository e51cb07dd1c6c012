from blobtool.api.access import Event
from blobtool.api.common import Line, Page
from service.api.routing import Call, Paged, allow, new_router
from service.audit import events as service

router = new_router("audit")


@router.get("/v1/audit", openapi_extra=allow("admin"))
def list_events(
    call: Call,
    paging: Paged,
    action: Line | None = None,
    subject: Line | None = None,
    search: Line | None = None,
) -> Page[Event]:
    """`action` may end in `*`. Each word of `search` must be somewhere in the event."""
    with call.reading() as tx:
        return service.list_events(tx, paging, service.events_matching(action, subject, search))
