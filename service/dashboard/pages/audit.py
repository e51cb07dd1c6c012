"""Who did what, through the API or through these pages."""

from starlette.responses import Response

from service.audit.service import list_events
from service.dashboard.visit import Visit


def show(visit: Visit) -> Response:
    with visit.reading() as work:
        events = list_events(work, visit.paging, visit.query("action"), visit.query("subject"))
    return visit.render("audit", events=events)
