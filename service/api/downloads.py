"""Bytes that never change, served with Range, If-Range, ETag and HEAD."""

import re
from collections.abc import Callable
from itertools import chain
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse

from service.api.errors import error_response
from service.api.routing import BINARY, gives
from service.api.state import state_of
from service.core.downloads import Download

_ONE_RANGE = re.compile(r"bytes=\s*([0-9]{0,30})-([0-9]{0,30})\s*", re.IGNORECASE)
Endpoint = Callable[..., Response]


def download_route(
    router: APIRouter, path: str, access: dict[str, Any], **more: Any
) -> Callable[[Endpoint], Endpoint]:
    """Register an endpoint for both GET and HEAD."""
    responses = gives(BINARY) | more.get("responses", {})
    responses |= {206: {"description": "The range."}, 304: {"description": "It has not changed."}}

    def register(endpoint: Endpoint) -> Endpoint:
        router.head(path, openapi_extra=access, include_in_schema=False)(endpoint)
        return router.get(path, openapi_extra=access, response_class=Response, responses=responses)(
            endpoint
        )

    return register


def serve(request: Request, download: Download) -> Response:
    etag = f'"{download.digest}"'
    headers = {"ETag": etag, "Accept-Ranges": "bytes", "Cache-Control": "private, no-transform"}
    known = {tag.strip(" W/") for tag in request.headers.get("if-none-match", "").split(",")}
    if known & {etag, "*"}:
        return Response(status_code=304, headers=headers)
    wanted = None
    if request.headers.get("if-range", etag) == etag:
        wanted = requested_range(request.headers.get("range", ""), download.size)
    if wanted is None:
        return _answer(request, download, range(download.size), 200, headers)
    if not wanted:
        message = f"the range lies outside the {download.size} bytes. Start from a lower offset."
        return error_response(416, message, {"Content-Range": f"bytes */{download.size}"})
    headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{download.size}"
    return _answer(request, download, wanted, 206, headers)


def gives_last_byte(request: Request, response: Response, download: Download) -> bool:
    end = f"-{download.size - 1}/{download.size}"
    has_it = response.status_code == 200 or response.headers.get("content-range", "").endswith(end)
    return request.method == "GET" and has_it


def requested_range(header: str, size: int) -> range | None:
    """None where the header is to be ignored, and an empty range where it cannot be met."""
    match = _ONE_RANGE.fullmatch(header)
    first, last = match.groups() if match else ("", "")
    if not first:
        return range(max(size - int(last), 0), size) if last else None
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last) + 1, size) if last else size)


def _answer(
    request: Request, download: Download, wanted: range, status: int, headers: dict[str, str]
) -> Response:
    headers["Content-Length"] = str(len(wanted))
    if request.method == "HEAD":
        return Response(None, status, headers, BINARY)
    chunks = download.chunks(state_of(request).context.store, wanted)
    first = next(chunks)  # Read before answering, while a store's failure can still be a 503.
    if len(first) == len(wanted):
        return Response(first, status, headers, BINARY)
    return StreamingResponse(chain([first], chunks), status, headers, BINARY)
