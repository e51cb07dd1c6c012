"""A simulated device: the real C receiver and link on a model of NOR flash, and an application."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from blobtool.errors import BlobtoolError
from blobtool.update import StatusCode, describe_status
from device_agent.link.errors import refusal
from device_agent.sim import _receiver
from device_agent.sim.flash_file import map_flash
from device_agent.sim.line import LineSettings
from device_agent.sim.rig import Rig, VirtualPort
from device_agent.sim.services import FLEET_STORAGE, FleetServices, Services
from device_agent.sim.spec import DeviceSpec, check_names, geometry_of, lay_out

_OFF = -1
_HALT_MS = 1000
_DEVICE_TOKEN_PREFIX = "bd_"


class PowerCut(BlobtoolError):
    """The simulated device is off. `reboot` starts it again."""


class Chip(NamedTuple):
    powered: bool
    microseconds: int
    """What the real part would have spent writing and erasing."""
    erases: int
    writes: int
    violation: str | None
    """The first rule of the flash that the receiver broke."""


class FleetRequest(NamedTuple):
    """With a body it is a POST, and without one a GET of the bytes from `first` to `last`."""

    path: str
    token: str
    body: bytes
    first: int
    last: int


class SimDevice:
    """Its flash is in memory, or the file at `path`. Use it from one thread at a time."""

    def __init__(
        self,
        spec: DeviceSpec | None = None,
        path: Path | None = None,
        self_test: Callable[[bytes], bool | StatusCode] | None = None,
        stop_at: Literal["pending", "trial", "confirmed"] = "confirmed",
        metrics_of: Callable[[bytes], Mapping[str, float]] | None = None,
    ) -> None:
        self.spec = spec or DeviceSpec()
        self.self_test = self_test
        """Given a blob on trial, whether to confirm it, or why not. None confirms all."""
        self.stop_at = stop_at
        """How far the application takes a new model."""
        self.metrics_of = metrics_of
        """Given the blob that the first partition runs, what the application reports of it."""
        self.restart_after: float | None = 0.5
        """Seconds until the power returns, when it fails during a connection."""
        check_names(self.spec)
        self.layouts, size = lay_out(self.spec)
        erased = geometry_of(self.spec).erased
        in_fleet = self.spec.fleet is not None
        self.flash = (
            map_flash(path, size, erased, in_fleet)
            if path
            else bytearray([erased]) * size + bytes(FLEET_STORAGE * in_fleet)
        )
        self._services = Services()
        self._metrics: Mapping[str, float] = {}
        self._metric_names: dict[str, str] = {}
        self._native = self._build(memoryview(self.flash)[:size])
        self.fleet_services = FleetServices(memoryview(self.flash)[size:])
        self.restart_fleet_client()
        self.reboot()

    @property
    def chip(self) -> Chip:
        return Chip(*self._native.chip())

    @property
    def metrics(self) -> Mapping[str, float]:
        return self._metrics

    @metrics.setter
    def metrics(self, values: Mapping[str, float]) -> None:
        self._native.set_metrics(tuple(values.items()))
        self._metrics = dict(values)

    def connect(self, line: LineSettings | None = None) -> VirtualPort:
        """A transport to the device's link, on a clock that takes no real time."""
        return VirtualPort(Rig(self, line or LineSettings()))

    def install(self, update: bytes) -> None:
        """Give an update straight to the receiver, as a download would, and run the application."""
        status = self._native.feed(update)
        if status not in (StatusCode.OK, _OFF):
            raise refusal(status)
        self.settle()
        self._check(StatusCode.OK)

    def model(self, partition: str | None = None) -> bytes | None:
        """The running model's bytes in flash."""
        self._check(StatusCode.OK)
        return self._native.model(self._index(partition))

    def hold(self, partition: str | None = None, held: bool = True) -> None:
        """Keep the running model's slot from being overwritten, or let go of it."""
        self._check(self._native.hold(self._index(partition), held))

    def save_local(
        self, data: bytes, steps: int = 0, samples: int = 0, partition: str | None = None
    ) -> None:
        self._check(self._native.save_local(self._index(partition), data, steps, samples))

    def cut_power_after(self, operations: int, seed: int = 0) -> None:
        """Fail in the middle of the nth write or erase from now, or for 0 at once."""
        self._native.cut(operations == 0, operations, seed)

    def reboot(self) -> None:
        """Start from flash, and run the application. A cut that is due may strike meanwhile."""
        if (status := self._native.boot()) not in (StatusCode.OK, _OFF):
            raise BlobtoolError(f"the simulated device cannot start: {describe_status(status)}")
        self.settle()
        self._note_metrics()

    def settle(self) -> None:
        """Work until there is nothing to do."""
        while self.step(0.0):
            pass

    def receive(self, data: bytes) -> int:
        """Put bytes in the link's buffer, as the UART's interrupt would. Returns how many fit."""
        return self._native.receive(data)

    def step(self, now: float) -> bool:
        """One turn of the firmware's main loop. Returns whether there is more to do."""
        status = self._native.step(_milliseconds(now), self.spec.timed)
        if status != StatusCode.OK:
            return status != _OFF
        if changed := any([self._run_application(n) for n in range(len(self.layouts))]):  # noqa: C419
            self._note_metrics()
        return changed

    def next_request(self, now: float) -> FleetRequest | float:
        """What the fleet client wants sent, or the seconds for which it has nothing to do."""
        wanted = self._native.fleet_next(_milliseconds(now))
        self._check(StatusCode.OK)
        return wanted / 1000 if isinstance(wanted, int) else FleetRequest(*wanted)

    def take_answer(self, http_status: int, body: bytes, now: float, retry_after: int = 0) -> None:
        """End the fleet client's request. The status is 0 if no answer came."""
        self._check(self._native.fleet_answer(http_status, body, _milliseconds(now), retry_after))

    def measure(self, name: str, value: float, partition: str | None = None) -> None:
        """Give the fleet client a sample of how the running model does, if there is one."""
        kept = self._metric_names.setdefault(name, name)  # The C code points into it.
        status = self._native.fleet_measure(self._index(partition), kept, value)
        self._check(StatusCode.OK if status == StatusCode.NO_MODEL else status)

    def restart_fleet_client(self) -> None:
        """It forgets any download, as it must once the link has used the receiver."""
        if (fleet := self.spec.fleet) is None:
            return
        is_own = fleet.token.startswith(_DEVICE_TOKEN_PREFIX)
        enrolment, own = (None, fleet.token) if is_own else (fleet.token, None)
        self._native.fleet_join(
            self.fleet_services, fleet.name, enrolment, own, fleet.attributes, fleet.range_size
        )

    def take_output(self) -> bytes:
        output = bytes(self._services.written)
        self._services.written.clear()
        return output

    def _run_application(self, index: int) -> bool:
        pending, trial = self._native.state(index)
        if pending and self.stop_at != "pending":
            return self._native.activate(index) in (StatusCode.OK, StatusCode.BUSY)
        if trial and self.stop_at == "confirmed":
            verdict = self.self_test is None or self.self_test(self._native.model(index) or b"")
            if not isinstance(verdict, StatusCode):
                verdict = StatusCode.OK if verdict else StatusCode.SELF_TEST
            return self._native.end_trial(index, verdict) == StatusCode.OK
        return False

    def _note_metrics(self) -> None:
        if self.metrics_of:
            model = self._native.model(0)
            self.metrics = self.metrics_of(model) if model else {}

    def _index(self, partition: str | None) -> int:
        names = [known.name for known in self.spec.partitions]
        return 0 if partition is None else names.index(partition)

    def _check(self, status: int) -> None:
        if not self.chip.powered:
            raise PowerCut("the simulated device has lost power. Reboot it.")
        if status != StatusCode.OK:
            raise BlobtoolError(f"the simulated device refused: {describe_status(status)}")

    def _build(self, cells: memoryview) -> _receiver.Device:
        spec = self.spec
        partitions = tuple(
            (p.name, layout, p.builtin, (p.interface, p.io, p.graph, p.quantization))
            for p, layout in zip(spec.partitions, self.layouts, strict=True)
        )
        secret = spec.encryption_key.secret if spec.encryption_key else None
        allow_read = not (spec.keys or secret) if spec.allow_read is None else spec.allow_read
        allowed = (not spec.keys, allow_read, spec.allow_pull, spec.allow_overwrite)
        operators = None if spec.operators is None else " ".join(spec.operators)
        halt_ms = _HALT_MS + int(1000 * spec.timed * geometry_of(spec).longest_step)
        return _receiver.Device(
            self._services,
            cells,
            spec.geometry,
            spec.product,
            partitions,
            tuple(key.point for key in spec.keys),
            secret,
            sum(flag << bit for bit, flag in enumerate(allowed)),
            (spec.runtime, spec.format, operators, spec.accelerator, spec.arena),
            (spec.buffer_size, halt_ms, spec.halts, spec.device_id),
        )


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000) % 2**32
