"""Who did what, through the API or through these pages."""

from starlette.responses import Response

from service.audit.events import events_matching, list_events
from service.dashboard.page_request import PageRequest


def show(request: PageRequest) -> Response:
    with request.reading() as tx:
        events = list_events(
            tx, request.paging, events_matching(request.query("action"), request.query("subject"))
        )
    return request.render("audit", events=events)
