"""What happens around every page: the session, the role, the form's origin, and failures."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from typer import BadParameter

from blobtool.api.words import in_words
from blobtool.errors import BlobtoolError
from service.api.limits import RateLimits
from service.api.routing import MAX_JSON_BYTES, limited_body
from service.core.errors import NotFound, ServiceError, Unauthorized, Unavailable
from service.dashboard.page_request import PageRequest
from service.dashboard.protection import HEADERS, require_form_key, require_own_site
from service.dashboard.sessions import principal_of
from service.tokens.principal import Principal

Handler = Callable[[PageRequest], Response]
_REFUSALS = BlobtoolError, ValidationError, BadParameter
_MULTIPART = "multipart/form-data"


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
        except Unauthorized:
            response = _to_sign_in(request)
        except _REFUSALS as error:
            response = _explained(request, error, lambda request: request.render("problem"))
        response.headers.update(HEADERS)
        return response

    async def _serve(self, request: PageRequest) -> Response:
        """Nothing of a form is read before its sender is known to be allowed."""
        is_post = request.http.method == "POST"
        if role := self.to_act if is_post else self.to_show:
            await _admit(request, role)
        if "\0" in request.http.scope["path"] + "".join(request.http.query_params.values()):
            raise NotFound("no name has a null character in it. Check the address.")
        if not is_post:
            return await run_in_threadpool(self.show, request)
        settings = request.context.settings
        require_own_site(request.http.headers, settings.public_url)
        async with AsyncExitStack() as stack:
            form = await _read_form(request.http, settings.max_upload_bytes * self.takes_file)
            stack.push_async_callback(form.close)
            request.form = {name: text for name, text in form.items() if isinstance(text, str)}
            request.file = file if isinstance(file := form.get("file"), UploadFile) else None
            if role:
                require_form_key(request.secret, request.typed("form_key"))
            return await run_in_threadpool(self._act, request)

    def _act(self, request: PageRequest) -> Response:
        assert self.act
        try:
            return self.act(request)
        except _REFUSALS as error:
            return _explained(request, error, self.show)


async def _admit(request: PageRequest, role: str) -> None:
    def find() -> Principal:
        with request.context.reading() as tx:
            return principal_of(tx, request.secret)

    request.http.scope["principal"] = request.principal = principal = await run_in_threadpool(find)
    request.context.part(RateLimits).charge(f"sessions of {principal.id}", principal.role)
    principal.require(role)


async def _read_form(http: Request, file_limit: int) -> FormData:
    async def body() -> AsyncGenerator[bytes]:
        async for chunk in limited_body(http, file_limit + MAX_JSON_BYTES):
            yield chunk

    is_multipart = http.headers.get("content-type", "").startswith(_MULTIPART)
    try:
        if file_limit and is_multipart:
            parser = MultiPartParser(http.headers, body(), max_files=1, max_fields=20)
            return await parser.parse()
        return await FormParser(http.headers, body()).parse()
    except (MultiPartException, ValueError) as error:
        raise ServiceError("the form arrived damaged. Send it again.") from error
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error


def _to_sign_in(request: PageRequest) -> Response:
    wanted = request.http.scope["raw_path"].decode("latin-1").removeprefix("/")
    if query := request.http.scope["query_string"].decode("latin-1"):
        wanted += f"?{query}"
    return RedirectResponse(f"{request.root}?{urlencode({'next': wanted})}", 303)


def _explained(request: PageRequest, error: Exception, show: Handler) -> Response:
    request.problem = in_words(error) if isinstance(error, ValidationError) else str(error)
    response = show(request)
    response.status_code = error.status if isinstance(error, ServiceError) else 422
    return response
