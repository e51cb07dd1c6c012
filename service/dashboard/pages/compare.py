"""Two versions layer by layer: what changed, and what it costs to send."""

from starlette.responses import Response

from blobtool.explain.link import UART, Link
from service.dashboard.page_request import PageRequest
from service.dashboard.versions import usable_builds
from service.fleet.queries import devices_running
from service.registry.lookup import find_version


def show(request: PageRequest) -> Response:
    """By default, the latest version against its parent."""
    name = request.path("name")
    with request.reading() as tx:
        new = find_version(tx, name, request.query("new") or "latest")
        old = find_version(tx, name, request.query("old") or new.parent or new.sha256)
        choices = list(dict.fromkeys([*usable_builds(tx, name), new, old]))
        running = devices_running(tx, [old.sha256]).get(old.sha256, 0)
    pair = request.principal.actor, name, old.sha256, new.sha256
    found = None if old is new else request.app.comparer.compare(*pair)
    return request.render(
        "compare",
        old=old,
        new=new,
        choices=choices,
        found=found,
        running=running,
        link=_link(request),
    )


def _link(request: PageRequest) -> Link:
    try:
        return Link.parse(request.query("link") or UART.name)
    except ValueError as error:
        request.mistakes = {"link": str(error)}
        return UART
