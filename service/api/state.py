"""What the web application builds once, when it starts, and hands to every request."""

from anyio import CapacityLimiter
from starlette.requests import Request

from service.api.metrics import PrometheusMetrics
from service.api.rate_limits import RateLimits
from service.fleet.context import FleetContext
from service.fleet.idle_polls import IdlePolls
from service.registry.comparison import Comparer


class AppState:
    def __init__(self, context: FleetContext) -> None:
        self.context = context
        self.limits = RateLimits(context)
        self.metrics = PrometheusMetrics(context)
        self.idle_polls = IdlePolls(context)
        self.comparer = Comparer(context)
        # Their own, so that a crowd of uploads cannot take the threads that polls need.
        self.upload_threads = CapacityLimiter(2)


def state_of(request: Request) -> AppState:
    state: AppState = request.app.state.service
    return state
