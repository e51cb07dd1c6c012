"""What happens around every page: the session, the role, the form's origin, and failures."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from blobtool.errors import BlobtoolError
from service.api.routing import MAX_JSON_BYTES, limited_body
from service.core.errors import Conflict, NotFound, ServiceError, Unauthorized, Unavailable
from service.dashboard.page_request import PageRequest
from service.dashboard.sessions import (
    HEADERS,
    KEPT,
    principal_of,
    require_form_key,
    require_own_site,
)
from service.tokens.principal import Principal

Handler = Callable[[PageRequest], Response]


@dataclass(frozen=True)
class PageRoute:
    """A page, and the forms that are posted back to it. A role of None needs no session."""

    path: str
    show: Handler
    to_show: str | None = "viewer"
    act: Handler | None = None
    to_act: str | None = "admin"
    takes_file: bool = False

    def route(self) -> Route:
        return Route(self.path, self._answer, methods=["GET", "POST"] if self.act else ["GET"])

    async def _answer(self, http: Request) -> Response:
        request = PageRequest(http)
        try:
            response = await self._serve(request)
        except BlobtoolError as error:
            request.refuse(error)
            response = request.render("problem")
        response.headers.update(HEADERS)
        return response

    async def _serve(self, request: PageRequest) -> Response:
        """No file is read before its sender is known to be allowed."""
        http, settings = request.http, request.context.settings
        is_post = http.method == "POST"
        if is_post:
            require_own_site(http.headers, settings.public_url)
        try:
            if role := self.to_act if is_post else self.to_show:
                await _admit(request, role)
        except Unauthorized:
            return await _ask_to_sign_in(request)
        if "\0" in http.scope["path"] + "".join(http.query_params.values()):
            raise NotFound("no name has a null character in it. Check the address.")
        if not is_post:
            return await run_in_threadpool(self.show, request)
        async with _read_form(request, settings.max_upload_bytes * self.takes_file):
            return await run_in_threadpool(self._act, request)

    def _act(self, request: PageRequest) -> Response:
        """A form that is refused is shown again, with what was typed."""
        assert self.act
        try:
            if self.to_act and KEPT in request.form:
                raise Conflict("your sign-in had ended, so nothing was done. You can go on now.")
            if self.to_act:
                require_form_key(request.secret, request.typed("form_key"))
            return self.act(request)
        except BlobtoolError as error:
            request.refuse(error)
            return self.show(request)


async def _admit(request: PageRequest, role: str) -> None:
    def find() -> Principal:
        with request.context.reading() as tx:
            return principal_of(tx, request.secret)

    request.http.scope["principal"] = request.principal = principal = await run_in_threadpool(find)
    request.app.limits.charge(f"sessions of {principal.id}", principal.role)
    principal.require(role)


@asynccontextmanager
async def _read_form(request: PageRequest, file_limit: int) -> AsyncIterator[None]:
    form = await _parse(request.http, file_limit)
    request.form = {name: text for name, text in form.items() if isinstance(text, str)}
    request.file = file if isinstance(file := form.get("file"), UploadFile) else None
    try:
        yield
    finally:
        await form.close()


async def _parse(http: Request, file_limit: int) -> FormData:
    async def body() -> AsyncGenerator[bytes]:
        async for chunk in limited_body(http, file_limit + MAX_JSON_BYTES):
            yield chunk

    try:
        if file_limit and _has_file(http):
            return await MultiPartParser(http.headers, body(), max_files=1, max_fields=20).parse()
        return await FormParser(http.headers, body()).parse()
    except (MultiPartException, ValueError) as error:
        raise ServiceError("the form arrived damaged. Send it again.") from error
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error


def _has_file(http: Request) -> bool:
    return http.headers.get("content-type", "").startswith("multipart/form-data")


async def _ask_to_sign_in(request: PageRequest) -> Response:
    """A form that was sent travels through the sign-in page, to be shown again after it."""
    if request.http.method == "POST" and not _has_file(request.http):
        async with _read_form(request, 0):
            if "action" in request.form:
                request.form = {**request.form, KEPT: "1"}
                request.refuse(Unauthorized("your sign-in has ended, so nothing was done."))
                return request.render("sign_in", action=request.sign_in_url)
    return RedirectResponse(request.sign_in_url, 303)
