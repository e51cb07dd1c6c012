"""Takes one offer to one device, and records each step before telling anyone."""

import time
from dataclasses import dataclass, field

from blobtool.api.updates import Offer, Report
from blobtool.update import StatusCode
from device_agent.gateway.uplink import Uplink
from device_agent.gateway.visits import SentUpdate
from device_agent.link import Refused, Session, UpdateOutcome

_NOT_NOW = StatusCode.IN_TRIAL, StatusCode.HELD, StatusCode.APPLYING, StatusCode.INTERRUPTED
"""These say nothing against the update, so the service is not told that it failed."""
_HEARTBEAT = 60.0
_VERDICT_SECONDS = 30
"""A longer trial is followed from visit to visit."""


@dataclass
class Installation:
    uplink: Uplink
    session: Session
    device: str
    offer: Offer
    update: SentUpdate
    """Filled in as it goes."""
    _beat_at: float = field(default_factory=time.monotonic)

    def run(self) -> None:
        self.uplink.client.device_api(self.device).report(self._under_way())
        if not self._send(self.uplink.download(self.offer)):
            return
        if self.offer.action == "install":
            self._record(Report(attempt=self.offer.attempt, state="trial"))
            self._conclude(self._verdict())
        else:  # An order is carried out at once.
            self._conclude(UpdateOutcome("confirmed"))

    def _send(self, data: bytes) -> bool:
        before = self.session.bytes_sent
        try:
            self.session.send(data, self._on_progress)
        except Refused as refusal:
            if refusal.code in _NOT_NOW:
                raise
            self._record(
                Report(
                    attempt=self.offer.attempt,
                    state="failed",
                    error=str(refusal),
                    code=refusal.code,
                )
            )
            return False
        finally:
            self.update.bytes_sent = self.session.bytes_sent - before
        return True

    def _on_progress(self, done: int, total: int) -> None:
        """On a slow line, keeps the device from being counted as silent."""
        if done < total:
            self.uplink.check_stop()
        if time.monotonic() >= self._beat_at + _HEARTBEAT:
            self._beat_at = time.monotonic()
            self.uplink.journal.add(self.device, self._under_way(done))

    def _verdict(self) -> UpdateOutcome:
        for _ in range(_VERDICT_SECONDS):
            outcome = self.session.wait(self.offer.partition, self.offer.sha256, 1.0)
            if outcome.state in ("confirmed", "reverted") or self.uplink.stop.is_set():
                break
        return outcome

    def _conclude(self, outcome: UpdateOutcome) -> None:
        if outcome.state == "confirmed":
            self._record(Report(attempt=self.offer.attempt, state="confirmed"))
        elif outcome.state == "reverted":
            why = outcome.failure.message if outcome.failure else "it dropped the model on trial."
            self._record(Report(attempt=self.offer.attempt, state="reverted", error=why))

    def _under_way(self, offset: int = 0) -> Report:
        return Report(attempt=self.offer.attempt, state="downloading", offset=offset)

    def _record(self, report: Report) -> None:
        assert report.state != "downloading"
        self.update.state, self.update.error = report.state, report.error
        self.uplink.journal.add(self.device, report)
