"""Looks after the device on one port, a visit at a time."""

import random
import time
from collections.abc import Callable

from pydantic import ValidationError

from blobtool.api.common import in_words
from blobtool.api.updates import Offer, Poll, Registration
from blobtool.client import ServiceError, Unavailable
from blobtool.errors import BlobtoolError
from blobtool.text import printable
from blobtool.update import DeviceReport
from device_agent.gateway.collecting import Collector
from device_agent.gateway.config import DeviceConfig
from device_agent.gateway.installing import Installation
from device_agent.gateway.uplink import Stopping, Uplink
from device_agent.gateway.visits import (
    PortVisit,
    SentUpdate,
    wait_after_failure,
    wait_after_success,
)
from device_agent.link import LinkError, Session
from device_agent.transports import PortError

Connect = Callable[[DeviceConfig], Session]

_MOST_UPDATES = 8
"""In one visit, so that a device that keeps failing gives way to others."""
_STATUS_SECONDS = 3600.0
"""An unchanged status is sent again this often, in case the service was restored from a backup."""


class PortWorker:
    """Use it from one thread at a time."""

    def __init__(self, uplink: Uplink, device: DeviceConfig, connect: Connect) -> None:
        self.device = device
        self.due_at = 0.0
        self.is_waiting = False
        """Whether the service is making a patch for it."""
        self._uplink = uplink
        self._connect = connect
        self._chance = random.Random()
        self._session: Session | None = None
        self._name: str | None = None
        self._collector: Collector | None = None
        self._known: Registration | None = None
        self._known_until = 0.0
        self._failures = 0
        self._complaint: str | None = None

    def visit(self, visit: PortVisit) -> None:
        """Do all that is due, write it into `visit`, and set the time of the next."""
        self.is_waiting, visit.error = False, None
        try:
            wait = wait_after_success(self._attend(visit), self._chance)
            self._failures, self._complaint = 0, None
        except BlobtoolError as error:
            visit.error = str(error)
            wait = self._after(error)
        # Opening a serial port restarts many boards. A socket is left free for other tools.
        if "://" in self.device.port:
            self.hang_up()
        self.due_at = time.monotonic() + wait

    def hang_up(self) -> None:
        if self._session:
            self._session.close()
        self._session = None

    def close(self) -> None:
        """The board is gone, and may turn up on another port under the same name."""
        self.hang_up()
        self._uplink.release_name(self.device, self._name)

    def _attend(self, visit: PortVisit) -> float:
        session = self._session = self._session or self._connect(self.device)
        status = session.status()
        name, collector = self._identify(status)
        visit.name = name
        poll = self._check_in(name, status, visit)
        collector.send_readings(status)
        for _ in range(_MOST_UPDATES):
            if poll.update is None:
                break
            self._install(session, name, poll.update, visit)
            poll = self._check_in(name, session.status(), visit)
        self.is_waiting = poll.preparing
        if not (poll.update or poll.preparing):  # Updates come first.
            visit.trained += collector.send_trained(session, status)
        return 0 if poll.update else poll.poll_after

    def _identify(self, status: DeviceReport) -> tuple[str, Collector]:
        """Another board may have been plugged in since the last visit."""
        name = self._uplink.claim_name(self.device, status.device_id)
        if name != self._name or self._collector is None:
            self._uplink.release_name(self.device, self._name)
            self._name, self._collector, self._known = name, Collector(self._uplink, name), None
            self._uplink.say(f"{name}: found on {self.device.port}")
        return name, self._collector

    def _check_in(self, name: str, status: DeviceReport, visit: PortVisit) -> Poll:
        """Reports go first: they are older than the status, and must not overrule it."""
        partitions = status.abilities.partitions
        visit.active = {partition.name: partition.active for partition in partitions}
        self._uplink.deliver(name)
        api, registration = self._uplink.client.device_api(name), self._registration(name, status)
        if registration != self._known or time.monotonic() >= self._known_until:
            api.register(registration)
            self._known, self._known_until = registration, time.monotonic() + _STATUS_SECONDS
        return api.poll(partitions[0].active or "none", partitions[0].name)

    def _registration(self, name: str, status: DeviceReport) -> Registration:
        tags = sorted({*self._uplink.config.tags, *self.device.tags})
        try:
            return Registration(
                name=name,
                tags=tags,
                abilities=status.abilities,
                attributes=self.device.attributes,
                board=_as_line(status.device_id),
            )
        except ValidationError as error:
            raise BlobtoolError(f"it cannot be registered: {in_words(error)}") from error

    def _install(self, session: Session, name: str, offer: Offer, visit: PortVisit) -> None:
        self._known = None
        update = SentUpdate(offer.partition, offer.sha256, offer.kind, offer.size)
        visit.updates.append(update)
        Installation(self._uplink, session, name, offer, update).run()
        how = f"{update.kind} update to {update.sha256[:12]} ({update.size:,} bytes)"
        how = how if offer.action == "install" else f"order to {offer.action.replace('-', ' its ')}"
        state = "on trial" if update.state == "trial" else update.state
        self._uplink.say(f"{name}: {how}: {state}" + (f": {update.error}" if update.error else ""))

    def _after(self, error: BlobtoolError) -> float:
        """Forget what the failure has put in doubt. A lasting one is logged once."""
        if isinstance(error, LinkError | PortError):
            self.close()
        if isinstance(error, ServiceError):
            self._known = None
        if str(error) != self._complaint and not isinstance(error, Stopping):
            self._uplink.say(f"{self._name or self.device.name or self.device.port}: {error}")
        self._failures, self._complaint = self._failures + 1, str(error)
        asked = error.retry_after if isinstance(error, Unavailable) else 0.0
        return wait_after_failure(self._failures, asked, self._chance)


def _as_line(text: str | None) -> str | None:
    return text and printable(text)[:200]
