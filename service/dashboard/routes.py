"""Everything that the dashboard adds to the service: `/`, and the paths under `/ui/`."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from service.dashboard.pages import (
    audit,
    compare,
    device,
    fleet,
    models,
    planning,
    rollouts,
    sign_in,
    version,
)
from service.dashboard.serving import PageRoute

_MODEL = "/ui/models/{name}"
_PAGES = (
    PageRoute("/", sign_in.show_form, None, sign_in.sign_in, None),
    PageRoute("/ui/sign-out", sign_in.go_home, "viewer", sign_in.sign_out, "viewer"),
    PageRoute("/ui/fleet", fleet.show, "viewer", fleet.resume, "operator"),
    PageRoute("/ui/devices/{name}", device.show, "viewer", device.change, "operator"),
    PageRoute("/ui/models", models.show_all, "viewer", models.upload, "publisher", takes_file=True),
    PageRoute(_MODEL, models.show, "viewer", models.change, "publisher", takes_file=True),
    PageRoute(_MODEL + "/compare", compare.show),
    PageRoute(_MODEL + "/versions/{ref}", version.show, "viewer", version.change, "publisher"),
    PageRoute(_MODEL + "/versions/{ref}/blob", version.download),
    PageRoute("/ui/rollouts", rollouts.show_all),
    PageRoute("/ui/rollouts/new", planning.show, "publisher", planning.start, "operator"),
    PageRoute("/ui/rollouts/{id}", rollouts.show, "viewer", rollouts.act, "operator"),
    PageRoute("/ui/audit", audit.show, "admin"),
    PageRoute("/ui", sign_in.go_home),
    PageRoute("/ui/{rest:path}", sign_in.not_found),
)


def dashboard_routes() -> list[BaseRoute]:
    """Plain Starlette routes, so that they stay out of the API's schema."""
    files = StaticFiles(directory=Path(__file__).with_name("static"))
    return [Mount("/ui/static", files), *(page.route() for page in _PAGES)]
