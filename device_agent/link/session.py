"""Everything that a host does with one device."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from blobtool.release import Failure, Partition, Release
from blobtool.update import DeviceReport, ReportError, StatusCode, is_encrypted, parse_report
from device_agent.link import messages
from device_agent.link.channel import Channel
from device_agent.link.errors import LinkError, NoAnswer, forbidden, garbled, refusal
from device_agent.link.messages import Command, LocalInfo, ReadableArea
from device_agent.link.reading import AreaReader, LocalData, ModelReader
from device_agent.link.transfer import OnProgress, Transfer, transfer
from device_agent.transports import SerialSettings, SerialTransport, Transport, open_transport

TIMEOUT = 5.0

_MOST_RESTARTS = 5
"""In a row without getting further."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5
# Never 1200: that rate sends Arduino-style boards into their bootloader.
_USUAL_RATES = (115200, 921600, 460800, 230400, 1_000_000, 2_000_000, 57600, 9600)
_OTHER_RATE_TIMEOUT = 0.15


@dataclass(frozen=True)
class UpdateOutcome:
    state: Literal["confirmed", "trial", "pending", "reverted"]
    failure: Failure | None = None
    """Why it was reverted, if the device says."""


def outcome_of(partition: Partition, sha256: str) -> UpdateOutcome:
    """Where a model stands that the device has taken."""
    if partition.trial == sha256:
        return UpdateOutcome("trial")
    if partition.pending == sha256:
        return UpdateOutcome("pending")
    if partition.active == sha256:
        return UpdateOutcome("confirmed")
    if partition.updating and partition.slots == 1:
        return UpdateOutcome("pending")  # It is being copied into the slot.
    failure = partition.last_failure
    return UpdateOutcome(
        "reverted", failure if failure and failure.sha256 in (None, sha256) else None
    )


class Session:
    """Greets the device at once. `timeout` is how long it may be silent, beyond its own halts."""

    def __init__(self, transport: Transport, timeout: float = TIMEOUT) -> None:
        self._channel = Channel(transport, timeout)
        self._timeout = timeout
        self._greet()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.transport.close()

    @property
    def bytes_sent(self) -> int:
        """On the wire, framing and repeats included."""
        return self._channel.bytes_sent

    @property
    def bytes_received(self) -> int:
        return self._channel.bytes_received

    def now(self) -> float:
        return self._channel.transport.now()

    def status(self) -> DeviceReport:
        try:
            return parse_report(self._channel.ask(Command.REPORT).body)
        except ReportError as error:
            raise garbled("report") from error

    def send(self, update: bytes, progress: OnProgress | None = None) -> Transfer:
        """Send until the device has checked the result's hash, going on after it restarts."""
        release = Release.parse(update)
        furthest = restarts = 0
        while restarts <= _MOST_RESTARTS:
            result = transfer(self._channel, self._limits, update, progress)
            if result.status == messages.NOT_BEGUN:
                self._greet()
                if result.all_sent and self._has_arrived(release):
                    result = replace(result, status=StatusCode.OK)
            if result.status == StatusCode.OK:
                if progress:
                    progress(len(update), len(update))
                return result
            if result.status not in (messages.NOT_BEGUN, StatusCode.INTERRUPTED):
                raise refusal(result.status, is_encrypted(update))
            restarts = 0 if result.reached > furthest else restarts + 1
            furthest = max(furthest, result.reached)
        raise LinkError(
            "the device keeps restarting during the update. Check its power supply and watchdog."
        )

    def wait(self, partition: str | None, sha256: str, timeout: float = 30.0) -> UpdateOutcome:
        """Wait until the model is confirmed or dropped. After `timeout`, say where it stands."""
        deadline, pause = self.now() + timeout, _FIRST_PAUSE
        while True:
            reported = self._status_by(deadline).abilities.partition(partition)
            outcome = outcome_of(reported, sha256)
            if outcome.state in ("confirmed", "reverted") or self.now() >= deadline:
                return outcome
            self._channel.pause(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def read(self, partition: str | None = None, progress: OnProgress | None = None) -> bytes:
        """The running model, checked against its hash."""
        return self.reader(partition).read(progress)

    def reader(self, partition: str | None = None, *, spare: bool = False) -> ModelReader:
        """For the running model, or for the one in the other slot."""
        status = self.status()
        reported = status.abilities.partition(partition)
        if not status.abilities.allows_read:
            raise forbidden("reading the model back", "BLOB_ALLOW_READ")
        source = self._source(
            status, reported.name, ReadableArea.SPARE if spare else ReadableArea.MODEL
        )
        if spare and reported.spare:
            return ModelReader(source, reported.spare, status.spare_sizes[reported.name])
        if not spare and (model := status.running.get(reported.name)):
            return ModelReader(source, model.sha256, model.size)
        raise LinkError(f"the partition {reported.name} holds no model. Flash one first.")

    def local(self, partition: str | None = None) -> LocalInfo | None:
        """Describe what the firmware has saved in the local area, if anything."""
        return self._source(self.status(), partition, ReadableArea.LOCAL).describe_local()

    def pull(
        self, partition: str | None = None, progress: OnProgress | None = None
    ) -> LocalData | None:
        return self._source(self.status(), partition, ReadableArea.LOCAL).pull(progress)

    def _status_by(self, deadline: float) -> DeviceReport:
        """A device may be silent, or off the bus, for as long as it tests a model or restarts."""
        patience = self._channel.patience
        self._channel.patience = max(patience, deadline - self.now())
        try:
            return self.status()
        finally:
            self._channel.patience = patience

    def _source(
        self, status: DeviceReport, partition: str | None, area: ReadableArea
    ) -> AreaReader:
        return AreaReader(self._channel, status.index_of(partition), area, self._limits.lockstep)

    def _greet(self) -> None:
        self._limits = messages.parse_limits(self._channel.ask(Command.HELLO).body)
        self._channel.patience = self._timeout + self._limits.halt

    def _has_arrived(self, release: Release) -> bool:
        """The device may have finished, and restarted before its answer got here."""
        if release.sha256 is None:
            return False
        reported = self.status().abilities.partition(release.partition)
        return release.sha256 in (reported.pending, reported.trial, reported.active)


def open_session(
    port: str, baud: int = 115200, *, dtr: bool = True, timeout: float = TIMEOUT
) -> Session:
    """Open `/dev/ttyACM0`, `COM3`, `tcp://HOST:PORT` or a pyserial URL, and greet the device."""
    transport = open_transport(port, SerialSettings(baud, dtr))
    try:
        return _greet(transport, baud, timeout)
    except BaseException:
        transport.close()
        raise


def _greet(transport: Transport, baud: int, timeout: float) -> Session:
    try:
        return Session(transport, timeout)
    except NoAnswer:
        if isinstance(transport, SerialTransport) and (rate := _other_rate(transport, baud)):
            raise NoAnswer(
                f"the device on {transport.name} answers at {rate} baud, not at {baud}. "
                f"Give --baud {rate}."
            ) from None
        raise


def _other_rate(transport: SerialTransport, tried: int) -> int | None:
    """A rate at which the device answers, unless it has merely woken up late."""
    others = (rate for rate in _USUAL_RATES if rate != tried)
    found = next((rate for rate in others if _answers_at(transport, rate)), None)
    return None if found is None or _answers_at(transport, tried) else found


def _answers_at(transport: SerialTransport, rate: int) -> bool:
    try:
        return transport.set_baud(rate) and bool(Session(transport, _OTHER_RATE_TIMEOUT))
    except NoAnswer:
        return False
