"""The web application: every resource's routes behind one gate."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from service.audit import endpoints as audit
from service.core.context import Context
from service.dashboard.routes import dashboard_routes
from service.deltas import endpoints as deltas
from service.devices import endpoints as devices
from service.garbage import endpoints as garbage
from service.health import endpoints as health
from service.http.errors import handle_errors
from service.http.gate import Gate
from service.jobs.loops import Loop, attempt
from service.jobs.worker import Worker
from service.releases import endpoints as releases
from service.rollouts import endpoints as rollouts
from service.tokens import endpoints as tokens
from service.trained import endpoints as trained
from service.updates import endpoints as updates
from service.updates.presence import Presence
from service.versions import endpoints as versions
from service.webhooks import endpoints as webhooks

_RESOURCES = (
    updates, versions, deltas, releases, garbage, devices, rollouts,
    trained, tokens, audit, webhooks, health,
)  # fmt: skip


class _Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema


def create_app(context: Context, *, with_worker: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        flush = context.part(Presence).flush
        flushing = Loop(flush, context.settings.tick_seconds)
        worker = Worker(context) if with_worker else None
        yield
        flushing.stop()
        attempt(flush)
        if worker:
            worker.stop()

    public_url = context.settings.public_url
    app = _Service(
        title="blob-service",
        version=version("blobtool"),
        servers=[{"url": public_url}] if public_url else None,
        lifespan=lifespan,
        redirect_slashes=False,
        docs_url=None,  # FastAPI's pages load their scripts from a CDN.
        redoc_url=None,
    )
    app.state.context = context
    handle_errors(app)
    app.add_middleware(Gate, context=context)
    # `include_router` would build every route again, which takes longer than the rest of a start.
    for router in *(resource.router for resource in _RESOURCES), health.open_router:
        app.router.routes.extend(router.routes)
    app.router.routes.extend(dashboard_routes())
    return app
