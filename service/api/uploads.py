"""Large request bodies. They wait on disk, and only a few at a time are in memory."""

import tempfile
from collections.abc import Callable
from typing import TypeVar

from anyio import to_thread
from fastapi import Request

from service.api.routing import limited_body
from service.api.state import state_of
from service.core.errors import ServiceError, Unavailable

Result = TypeVar("Result")
_IN_MEMORY = 1 << 20


async def with_upload(request: Request, limit: int, use: Callable[[bytes], Result]) -> Result:
    """Receive the body, then call `use` on it in a thread."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise ServiceError("send the file itself as the body, as `curl --data-binary @FILE` does.")
    app = state_of(request)
    context = app.context

    def finish() -> Result:
        with context.heavy:
            spool.seek(0)
            return use(spool.read())

    try:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=str(context.settings.data)) as spool:
            async for chunk in limited_body(request, limit):
                spool.write(chunk)
            return await to_thread.run_sync(finish, limiter=app.upload_threads)
    except OSError as error:
        raise Unavailable(
            f"the service cannot hold the upload: {error.strerror}. Check its free space."
        ) from error
