"""Requests are counted for this process. The rest is read from the database at each scrape."""

from collections.abc import Iterator

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import func, select

from service.audit.tables import DeliveryRow
from service.core.context import Context, Transaction
from service.core.errors import Unavailable
from service.fleet.rules.phases import UNFINISHED
from service.fleet.tables import DeviceRow, RolloutRow
from service.jobs.tables import holds_lease
from service.registry.tables import DeltaRow

_BUCKETS = 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10
_OUTCOMES = "eligible", "in_progress", "confirmed", "failed", "reverted", "silent"
_BY_STATE = {
    "rollouts": RolloutRow.state,
    "deltas": DeltaRow.state,
    "deliveries": DeliveryRow.state,
}


class PrometheusMetrics:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "blob_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "blob_request_seconds",
            "Time to answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> list[Metric]:
        try:
            with self._context.reading() as tx:
                return [*_totals(tx), *_states(tx), _rollout_devices(tx)]
        except Unavailable:
            return []


def _totals(tx: Transaction) -> Iterator[Metric]:
    devices = select(func.count()).where(~DeviceRow.revoked)
    workers = select(func.count()).where(holds_lease(tx))
    yield GaugeMetricFamily("blob_devices", "Devices.", tx.session.scalar(devices))
    yield GaugeMetricFamily("blob_workers", "Live workers.", tx.session.scalar(workers))


def _states(tx: Transaction) -> Iterator[Metric]:
    for name, column in _BY_STATE.items():
        gauge = GaugeMetricFamily(f"blob_{name}", f"The {name} in each state.", labels=["state"])
        for state, count in tx.session.execute(select(column, func.count()).group_by(column)):
            gauge.add_metric([state], count)
        yield gauge


def _rollout_devices(tx: Transaction) -> Metric:
    gauge = GaugeMetricFamily(
        "blob_rollout_devices", "Devices of unfinished rollouts.", labels=["rollout", "outcome"]
    )
    for row in tx.session.scalars(select(RolloutRow).where(RolloutRow.state.in_(UNFINISHED))):
        for outcome in _OUTCOMES:
            gauge.add_metric([str(row.id), outcome], row.progress.get(outcome, 0))
    return gauge
