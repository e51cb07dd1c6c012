"""Who did what, through the API or through these pages."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from starlette.responses import Response

from blobtool.api.access import Event
from service.api.event_search import events_matching, list_events
from service.audit.tables import EventRow
from service.dashboard.listing import listing_of
from service.dashboard.page_request import PageRequest

_NAMES = {"sha256": "version", "to": "back to", "fields": "fields sent", "force": "forced"}


class Detail(NamedTuple):
    name: str
    values: list[Any]
    """One, or the old and the new."""


def show(request: PageRequest) -> Response:
    query = events_matching(request.query("action"), request.query("subject"), request.search)
    with request.reading() as tx:
        page = list_events(tx, request.paging, query)
        events = listing_of(tx, page, query, EventRow.id, request.paging)
    rows = [(event, list(_details(event))) for event in events.items]
    return request.render("audit", events=events, rows=rows)


def _details(event: Event) -> Iterator[Detail]:
    """Of a change, only what changed. Of other events, what is not empty."""
    detail = dict(event.detail)
    was = detail.pop("was", None) or {}
    was = was if isinstance(was, dict) else {"sha256": was}  # A pin that replaced another.
    for key, value in detail.items():
        name = _NAMES.get(key, key.replace("_", " "))
        if key in was and isinstance(value, dict):
            pairs = {inner: [was[key].get(inner), value.get(inner)] for inner in was[key] | value}
            yield from (Detail(inner, pair) for inner, pair in pairs.items() if pair[0] != pair[1])
        elif key in was and was[key] != value:
            yield Detail(name, [was[key], value])
        elif (
            value and not (key == "fields" and was) and not (key == "model" and "sha256" in detail)
        ):
            yield Detail(name, [value])
