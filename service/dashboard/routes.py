"""Everything that the dashboard adds to the service: `/`, and the paths under `/ui/`."""

from pathlib import Path

from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from service.dashboard.frame import Screen
from service.dashboard.pages import (
    audit,
    compare,
    device,
    entrance,
    fleet,
    models,
    planning,
    rollouts,
    version,
)

_SCREENS = (
    Screen("/", entrance.show_form, None, entrance.sign_in, None),
    Screen("/ui/sign-out", entrance.go_home, "viewer", entrance.sign_out, "viewer"),
    Screen("/ui/fleet", fleet.show),
    Screen("/ui/devices/{name}", device.show, "viewer", device.change, "operator"),
    Screen("/ui/models", models.show_all, "viewer", models.upload, "publisher", takes_file=True),
    Screen("/ui/models/{name}", models.show, "viewer", models.upload, "publisher", takes_file=True),
    Screen("/ui/models/{name}/compare", compare.show),
    Screen("/ui/models/{name}/versions/{ref}", version.show, "viewer", version.change, "publisher"),
    Screen("/ui/models/{name}/versions/{ref}/blob", version.download),
    Screen("/ui/rollouts", rollouts.show_all),
    Screen("/ui/rollouts/new", planning.show, "operator", planning.submit, "operator"),
    Screen("/ui/rollouts/{id}", rollouts.show, "viewer", rollouts.act, "operator"),
    Screen("/ui/audit", audit.show, "admin"),
    Screen("/ui", entrance.go_home),
    Screen("/ui/{rest:path}", entrance.not_found),
)


def dashboard_routes() -> list[BaseRoute]:
    """Plain Starlette routes, so that they stay out of the API's schema."""
    files = StaticFiles(directory=Path(__file__).with_name("static"))
    return [Mount("/ui/static", files), *(screen.route() for screen in _SCREENS)]
