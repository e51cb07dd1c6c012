"""Large request bodies. They wait on disk, and only a few at a time are in memory."""

import tempfile
from collections.abc import Callable
from typing import TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from service.core.errors import ServiceError, Unavailable
from service.http.routing import context_of, limited_body

Result = TypeVar("Result")
_IN_MEMORY = 1 << 20


async def with_upload(request: Request, limit: int, use: Callable[[bytes], Result]) -> Result:
    """Receive the body, then call `use` on it in a thread."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise ServiceError("send the file itself as the body, as `curl --data-binary @FILE` does.")
    context = context_of(request)

    def finish() -> Result:
        with context.heavy:
            spool.seek(0)
            return use(spool.read())

    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(context.settings.data)) as spool:
            async for chunk in limited_body(request, limit):
                spool.write(chunk)
            return await run_in_threadpool(finish)
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error
