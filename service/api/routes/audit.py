from blobtool.api.access import Event
from blobtool.api.common import Line, Page
from service.api import event_search
from service.api.routing import Call, Paged, allow, new_router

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
        return event_search.list_events(
            tx, paging, event_search.events_matching(action, subject, search)
        )
