"""Who did what, through the API or through these pages."""

from starlette.responses import Response

from service.audit.events import list_events
from service.dashboard.visit import Visit


def show(visit: Visit) -> Response:
    with visit.reading() as tx:
        events = list_events(tx, visit.paging, visit.query("action"), visit.query("subject"))
    return visit.render("audit", events=events)
