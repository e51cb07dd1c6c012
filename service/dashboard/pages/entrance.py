"""Signing in and out."""

import re
from contextlib import suppress

from starlette.responses import RedirectResponse, Response

from service.core.errors import NotFound, Unauthorized
from service.dashboard import sessions
from service.dashboard.visit import Visit

_OWN_PAGE = re.compile(r"ui/[a-z][!-\[\]-~]*")
_THIS_FOLDER = ""
"""A cookie without a path stays under the prefix that a proxy serves the pages at."""


def show_form(visit: Visit) -> Response:
    if visit.secret and not visit.problem:
        with suppress(Unauthorized), visit.reading() as tx:
            sessions.principal_of(tx, visit.secret)
            return _onwards(visit)
    response = visit.render("sign_in")
    if visit.secret and not visit.problem:
        response.delete_cookie(sessions.COOKIE, path=_THIS_FOLDER)
    return response


def sign_in(visit: Visit) -> Response:
    secret = sessions.start_session(visit.context, _pasted(visit.typed("token")))
    origin = visit.request.headers.get("origin", "")
    response = _onwards(visit)
    response.set_cookie(
        sessions.COOKIE,
        secret,
        path=_THIS_FOLDER,
        max_age=sessions.LIFETIME_SECONDS,
        secure=visit.request.scope["scheme"] == "https" or origin.startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


def sign_out(visit: Visit) -> Response:
    with visit.writing() as tx:
        sessions.end_session(tx, visit.principal, visit.secret)
    return RedirectResponse(visit.root, 303)


def go_home(visit: Visit) -> Response:
    return visit.redirect("fleet")


def not_found(visit: Visit) -> Response:
    if not visit.path("rest"):
        return go_home(visit)
    raise NotFound("there is no such page. Check the address.")


def _pasted(text: str) -> str:
    """People copy a token with its quotes, or with the header's first word."""
    return text.strip("\ufeff\"'` ").removeprefix("Bearer ").strip()


def _onwards(visit: Visit) -> Response:
    wanted = visit.query("next")
    return RedirectResponse(f"./{wanted}", 303) if _OWN_PAGE.fullmatch(wanted) else go_home(visit)
