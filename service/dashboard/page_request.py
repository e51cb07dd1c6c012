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

from service.api.routing import context_of
from service.core.context import Context, Transaction
from service.core.paging import Paging
from service.dashboard.rendering import templates
from service.dashboard.sessions import COOKIE, form_key
from service.registry.lookup import version_with_hash
from service.registry.tables import VersionRow
from service.tokens.principal import Principal

PAGE_SIZE = 50
NOBODY = Principal(0, "", "nobody")


@dataclass
class PageRequest:
    http: Request
    principal: Principal = NOBODY
    form: Mapping[str, str] = field(default_factory=dict)
    file: UploadFile | None = None
    problem: str = ""
    """Why the form was refused. The page is then shown again, with what was typed."""

    @property
    def context(self) -> Context:
        return context_of(self.http)

    @property
    def secret(self) -> str:
        return self.http.cookies.get(COOKIE, "")

    @property
    def paging(self) -> Paging:
        return Paging(PAGE_SIZE, self.query("after") or None)

    def path(self, name: str) -> str:
        return str(self.http.path_params.get(name, ""))

    def query(self, name: str) -> str:
        return self.http.query_params.get(name, "").strip()

    def typed(self, name: str) -> str:
        return self.form.get(name, "").strip().replace("\r\n", "\n")

    def reading(self) -> AbstractContextManager[Transaction]:
        return self.context.reading(self.principal.actor)

    def writing(self) -> AbstractContextManager[Transaction]:
        return self.context.writing(self.principal.actor)

    @property
    def root(self) -> str:
        """Every link is relative, so a proxy may serve the pages under any prefix."""
        depth: int = self.http.scope["raw_path"].count(b"/")
        return "../" * (depth - 1) or "./"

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
        def version_of(sha256: str) -> VersionRow | None:
            with self.reading() as tx:
                return version_with_hash(tx, sha256)

        page = templates.get_template(f"{template}.html").render(
            request=self,
            url=self.url,
            may=self.principal.may,
            now=self.context.clock(),
            form_key=form_key(self.secret),
            version_of=version_of,
            **values,
        )
        return HTMLResponse(page.encode(errors="replace"))


def _query_string(query: Mapping[str, object]) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"?{urlencode(given)}" if given else ""
