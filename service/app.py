"""The web application: every resource's routes behind one check of the token."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from service.api.errors import handle_errors
from service.api.middleware import AccessMiddleware
from service.api.routes import (
    access,
    binary,
    deltas,
    devices,
    health,
    models,
    releases,
    rollouts,
    trained,
    updates,
    versions,
)
from service.api.state import AppState
from service.dashboard.routes import dashboard_routes
from service.fleet.clocks import Uptime
from service.fleet.context import FleetContext
from service.jobs.loops import Loop, log_if_it_fails
from service.jobs.worker import Worker

_ROUTERS = (
    updates.router, models.router, versions.router, deltas.router, releases.router, devices.router,
    rollouts.router, trained.router, binary.router, access.tokens_router, access.audit_router,
    access.webhooks_router, health.router, health.open_router,
)  # fmt: skip


class _Service(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema


def create_app(context: FleetContext, *, with_worker: bool = False) -> FastAPI:
    state = AppState(context)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        flush = context.presence.flush
        flushing = Loop(flush, context.settings.tick_seconds)
        ticking = Loop(Uptime(context).tick, context.settings.tick_seconds)
        worker = Worker(context) if with_worker else None
        yield
        flushing.stop()
        ticking.stop()
        log_if_it_fails(flush)
        if worker:
            worker.stop()
        state.idle_polls.close()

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
    app.state.service = state
    handle_errors(app)
    app.add_middleware(AccessMiddleware, state=state)
    # `include_router` would build every route again, which takes longer than the rest of a start.
    for router in _ROUTERS:
        app.router.routes.extend(router.routes)
    app.router.routes.extend(dashboard_routes())
    return app
