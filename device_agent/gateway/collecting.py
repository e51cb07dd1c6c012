"""What a device has to give: its application's readings, and weights that it has trained."""

import math
import time

from pydantic import ValidationError

from blobtool.api.updates import Readings
from blobtool.client import ServiceError, Unavailable
from blobtool.update import DeviceReport
from device_agent.gateway.uplink import Uplink
from device_agent.gateway.visits import UploadedWeights
from device_agent.link import LocalInfo, Session

_AFTER_REFUSAL = 3600.0


class Collector:
    """For one device. What the service will not take never stands in the way of an update."""

    def __init__(self, uplink: Uplink, device: str) -> None:
        self._uplink = uplink
        self._device = device
        self._api = uplink.client.device_api(device)
        self._readings: dict[str, object] = {}
        self._refused: dict[str, tuple[str, float]] = {}

    def send_readings(self, status: DeviceReport) -> None:
        """They count for the model that each partition runs, and are sent when they change."""
        for partition, model in status.running.items():
            # NaN equals nothing, itself included, so it would be news at every visit.
            values = {name: v if math.isfinite(v) else None for name, v in status.metrics.items()}
            news = model.sha256, values
            if not status.metrics or self._readings.get(partition) == news:
                continue
            try:
                readings = Readings(sha256=news[0], metrics=news[1], partition=partition)
                self._api.send_readings(readings)
            except (ServiceError, ValidationError) as refusal:
                why = refusal if isinstance(refusal, ServiceError) else "check their names."
                self._uplink.say(f"{self._device}: its readings were not taken: {why}")
            self._readings[partition] = news

    def send_trained(self, session: Session, status: DeviceReport) -> list[UploadedWeights]:
        partitions = status.local_areas if self._uplink.config.upload_trained else ()
        due = [name for name in partitions if self._is_due(name, session.local(name))]
        return [upload for name in due if (upload := self._upload(session, name))]

    def _is_due(self, partition: str, local: LocalInfo | None) -> bool:
        if local is None or self._uplink.journal.was_uploaded(
            self._device, partition, _mark(local)
        ):
            return False
        mark, until = self._refused.get(partition, ("", 0.0))
        return mark != _mark(local) or time.monotonic() >= until

    def _upload(self, session: Session, partition: str) -> UploadedWeights | None:
        local = session.pull(partition, lambda *_: self._uplink.check_stop())
        if local is None:
            return None
        try:
            version = self._api.send_trained(
                local.data, local.base, local.steps or None, local.samples or None
            )
        except (ServiceError, Unavailable) as refusal:
            pause = _AFTER_REFUSAL if isinstance(refusal, ServiceError) else refusal.retry_after
            self._refused[partition] = _mark(local), time.monotonic() + pause
            self._uplink.say(f"{self._device}: its trained weights were not taken: {refusal}")
            return None
        self._uplink.journal.note_upload(self._device, partition, _mark(local))
        self._uplink.say(
            f"{self._device}: uploaded {local.size:,} bytes of trained weights, "
            f"now version {version.number} of {version.model}"
        )
        return UploadedWeights(version.sha256, local.size)


def _mark(local: LocalInfo) -> str:
    return f"{local.base}:{local.size}:{local.crc:08x}:{local.steps}"
