"""Signing in and out."""

import re
from contextlib import suppress

from starlette.responses import RedirectResponse, Response

from service.core.errors import NotFound, Unauthorized
from service.dashboard import sessions
from service.dashboard.page_request import PageRequest

_OWN_PAGE = re.compile(r"ui/[a-z][!-\[\]-~]*")
_THIS_FOLDER = ""
"""A cookie without a path stays under the prefix that a proxy serves the pages at."""


def show_form(request: PageRequest) -> Response:
    if request.secret and not request.problem:
        with suppress(Unauthorized), request.reading() as tx:
            sessions.principal_of(tx, request.secret)
            return _onwards(request)
    response = request.render("sign_in", action="")
    if request.secret and not request.problem:
        response.delete_cookie(sessions.COOKIE, path=_THIS_FOLDER)
    return response


def sign_in(request: PageRequest) -> Response:
    secret = sessions.start_session(request.context, _pasted(request.typed("token")))
    origin = request.http.headers.get("origin", "")
    response = _onwards(request)
    response.set_cookie(
        sessions.COOKIE,
        secret,
        path=_THIS_FOLDER,
        max_age=sessions.LIFETIME_SECONDS,
        secure=request.http.scope["scheme"] == "https" or origin.startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return response


def sign_out(request: PageRequest) -> Response:
    with request.writing() as tx:
        sessions.end_session(tx, request.principal, request.secret)
    return RedirectResponse(request.root, 303)


def go_home(request: PageRequest) -> Response:
    return request.render("problem") if request.problem else request.redirect("fleet")


def not_found(request: PageRequest) -> Response:
    if not request.path("rest"):
        return go_home(request)
    raise NotFound("there is no such page. Check the address.")


def _pasted(text: str) -> str:
    """People copy a token with its quotes, or with the header's first word."""
    return text.strip("\ufeff\"'` ").removeprefix("Bearer ").strip()


def _onwards(request: PageRequest) -> Response:
    """307 has the browser send a kept form on."""
    wanted, status = request.query("next"), 307 if sessions.KEPT in request.form else 303
    return (
        RedirectResponse(f"./{wanted}", status) if _OWN_PAGE.fullmatch(wanted) else go_home(request)
    )
