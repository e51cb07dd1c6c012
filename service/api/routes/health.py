from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from sqlalchemy import select

from blobtool.api.common import ErrorBody
from service.api.routing import Call, allow, gives, new_router
from service.api.state import state_of
from service.core.errors import Unavailable
from service.core.logs import log_failure
from service.core.tables import InstanceRow

router = new_router("health")
open_router = APIRouter(tags=["health"])


@open_router.get("/healthz", operation_id="check_health")
async def check_health() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@open_router.get("/readyz", operation_id="check_readiness", responses={503: {"model": ErrorBody}})
def check_readiness(request: Request) -> dict[str, str]:
    """The database and the file store answer, and so does a worker's queue in this process."""
    context = state_of(request).context
    try:
        with context.reading() as tx:
            tx.session.execute(select(InstanceRow.id))
        context.store.check()
    except Unavailable as outage:  # Its words may name hosts, and this route needs no token.
        log_failure("not ready", outage, expected=True)
        raise Unavailable("the database or the file store is down. The log says which.") from None
    if context.queue_failing.is_set():
        raise Unavailable("the job queue does not work, so no patch is made. The log says why.")
    return {"status": "ready"}


@router.get(
    "/metrics",
    response_class=Response,
    responses=gives("text/plain"),
    openapi_extra=allow("viewer"),
)
def get_metrics(call: Call) -> Response:
    """Prometheus text. Requests are counted only for the process that is asked."""
    call.principal.reach.require_all("read the whole service's metrics")
    return Response(call.app.metrics.render(), media_type=CONTENT_TYPE_LATEST)
