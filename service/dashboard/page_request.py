"""One request for a page: who asks, what they typed, and the ways to answer."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from blobtool.api.registry import Version
from service.api.state import AppState, state_of
from service.core.errors import ServiceError
from service.core.paging import Paging
from service.dashboard.forms import Mistakes, plain_text
from service.dashboard.rendering import templates
from service.dashboard.sessions import COOKIE, form_key
from service.dashboard.versions import names_of, rolled_back_builds
from service.fleet.context import FleetContext, FleetTransaction
from service.registry.tables import VersionRow
from service.tokens.principal import Principal

PAGE_SIZE = 50
_LONGEST_SEARCH = 200
NOBODY = Principal(0, "", "nobody")


@dataclass
class PageRequest:
    http: Request
    principal: Principal = NOBODY
    form: Mapping[str, str] = field(default_factory=dict)
    file: UploadFile | None = None
    problem: str = ""
    """Why the form was refused. The page is then shown again, with what was typed."""
    mistakes: Mapping[str, str] = field(default_factory=dict)
    """By the name of the field."""
    status: int = 200

    @property
    def app(self) -> AppState:
        return state_of(self.http)

    @property
    def context(self) -> FleetContext:
        return self.app.context

    @property
    def secret(self) -> str:
        return self.http.cookies.get(COOKIE, "")

    @property
    def paging(self) -> Paging:
        return Paging(PAGE_SIZE, self.query("after") or None)

    @property
    def search(self) -> str:
        return self.query("search")[:_LONGEST_SEARCH]

    def path(self, name: str) -> str:
        return str(self.http.path_params.get(name, ""))

    def query(self, name: str) -> str:
        return self.http.query_params.get(name, "").strip()

    def typed(self, name: str) -> str:
        return plain_text(self.form.get(name, ""))

    def require_action(self, *known: str) -> str:
        if (action := self.typed("action")) not in known:
            raise ServiceError("the form names no action. Reload the page.")
        return action

    def refuse(self, error: Exception) -> None:
        """Have the page that is rendered next say why."""
        self.problem, self.status = str(error), getattr(error, "status", ServiceError.status)
        self.mistakes = error.fields if isinstance(error, Mistakes) else {}

    def reading(self) -> AbstractContextManager[FleetTransaction]:
        return self.context.reading(self.principal.actor)

    def writing(self) -> AbstractContextManager[FleetTransaction]:
        return self.context.writing(self.principal.actor)

    @property
    def root(self) -> str:
        """Every link is relative, so a proxy may serve the pages under any prefix."""
        depth: int = self.http.scope["raw_path"].count(b"/")
        return "../" * (depth - 1) or "./"

    @property
    def sign_in_url(self) -> str:
        """Signing in there leads back here."""
        here = self.http.scope["raw_path"].decode("latin-1").removeprefix("/")
        if query := self.http.scope["query_string"].decode("latin-1"):
            here += f"?{query}"
        return f"{self.root}?{urlencode({'next': here})}"

    @property
    def server(self) -> str:
        """The address for commands. Behind a proxy's prefix, only the browser knows it in full."""
        return self.context.settings.public_url or str(self.http.base_url).rstrip("/")

    def url(self, *steps: object, **query: object) -> str:
        path = "/".join(quote(str(step), safe="") for step in steps)
        return f"{self.root}ui/{path}{_query_string(query)}"

    def url_with(self, **changes: object) -> str:
        """This page with other options, from its first row unless `after` is among them."""
        kept = {k: v for k, v in self.http.query_params.items() if k not in ("after", "done")}
        return _query_string(kept | changes) or "?"

    def redirect(self, *steps: object, **query: object) -> Response:
        return RedirectResponse(self.url(*steps, **query), 303)

    def render(self, template: str, **values: Any) -> Response:
        @cache
        def versions_with(sha256: str, model: str | None = None) -> list[VersionRow]:
            with self.reading() as tx:
                return names_of(tx, sha256, model)

        @cache
        def rolled_back() -> dict[str, int]:
            with self.reading() as tx:
                return rolled_back_builds(tx)

        page = templates.get_template(f"{template}.html").render(
            request=self,
            url=self.url,
            may=self.principal.may,
            now=self.context.clock(),
            form_key=form_key(self.secret),
            version_url=lambda version, *more: self.url(*steps_to(version), *more),
            versions_with=versions_with,
            rolled_back_in=lambda version: rolled_back().get(version.sha256),
            **values,
        )
        return HTMLResponse(page.encode(errors="replace"), self.status)


def steps_to(version: Version | VersionRow) -> tuple[object, ...]:
    """A version's number leads to its main build, so a variant goes by its hash."""
    return (
        "models",
        version.model,
        "versions",
        version.sha256 if version.variant else version.number,
    )


def _query_string(query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"?{urlencode(given)}" if given else ""
