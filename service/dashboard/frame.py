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
from service.dashboard.protection import HEADERS, require_form_key, require_own_site
from service.dashboard.sessions import principal_of
from service.dashboard.visit import Visit
from service.tokens.principal import Principal

Handler = Callable[[Visit], Response]
_REFUSALS = BlobtoolError, ValidationError, BadParameter
_MULTIPART = "multipart/form-data"


@dataclass(frozen=True)
class Screen:
    """A page, and the forms that are posted back to it. A role of None needs no session."""

    path: str
    show: Handler
    to_show: str | None = "viewer"
    act: Handler | None = None
    to_act: str | None = "admin"
    takes_file: bool = False

    def route(self) -> Route:
        return Route(self.path, self._answer, methods=["GET", "POST"] if self.act else ["GET"])

    async def _answer(self, request: Request) -> Response:
        visit = Visit(request)
        try:
            response = await self._serve(visit)
        except Unauthorized:
            response = _to_sign_in(visit)
        except _REFUSALS as error:
            response = _explained(visit, error, lambda visit: visit.render("problem"))
        response.headers.update(HEADERS)
        return response

    async def _serve(self, visit: Visit) -> Response:
        """Nothing of a form is read before its sender is known to be allowed."""
        is_post = visit.request.method == "POST"
        if role := self.to_act if is_post else self.to_show:
            await _admit(visit, role)
        if "\0" in visit.request.scope["path"] + "".join(visit.request.query_params.values()):
            raise NotFound("no name has a null character in it. Check the address.")
        if not is_post:
            return await run_in_threadpool(self.show, visit)
        settings = visit.context.settings
        require_own_site(visit.request.headers, settings.public_url)
        async with AsyncExitStack() as stack:
            form = await _read_form(visit.request, settings.max_upload_bytes * self.takes_file)
            stack.push_async_callback(form.close)
            visit.form = {name: text for name, text in form.items() if isinstance(text, str)}
            visit.file = file if isinstance(file := form.get("file"), UploadFile) else None
            if role:
                require_form_key(visit.secret, visit.typed("form_key"))
            return await run_in_threadpool(self._act, visit)

    def _act(self, visit: Visit) -> Response:
        assert self.act
        try:
            return self.act(visit)
        except _REFUSALS as error:
            return _explained(visit, error, self.show)


async def _admit(visit: Visit, role: str) -> None:
    def find() -> Principal:
        with visit.context.reading() as tx:
            return principal_of(tx, visit.secret)

    visit.request.scope["principal"] = visit.principal = principal = await run_in_threadpool(find)
    visit.context.part(RateLimits).charge(f"sessions of {principal.id}", principal.role)
    principal.require(role)


async def _read_form(request: Request, file_limit: int) -> FormData:
    async def body() -> AsyncGenerator[bytes]:
        async for chunk in limited_body(request, file_limit + MAX_JSON_BYTES):
            yield chunk

    is_multipart = request.headers.get("content-type", "").startswith(_MULTIPART)
    try:
        if file_limit and is_multipart:
            parser = MultiPartParser(request.headers, body(), max_files=1, max_fields=20)
            return await parser.parse()
        return await FormParser(request.headers, body()).parse()
    except (MultiPartException, ValueError) as error:
        raise ServiceError("the form arrived damaged. Send it again.") from error
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error


def _to_sign_in(visit: Visit) -> Response:
    wanted = visit.request.scope["raw_path"].decode("latin-1").removeprefix("/")
    if query := visit.request.scope["query_string"].decode("latin-1"):
        wanted += f"?{query}"
    return RedirectResponse(f"{visit.root}?{urlencode({'next': wanted})}", 303)


def _explained(visit: Visit, error: Exception, show: Handler) -> Response:
    visit.problem = in_words(error) if isinstance(error, ValidationError) else str(error)
    response = show(visit)
    response.status_code = error.status if isinstance(error, ServiceError) else 422
    return response
