"""A simulated device at the end of a simulated line. Time is passed in, real or not."""

import math
from typing import TYPE_CHECKING

from device_agent.sim.line import LineSettings, Wire
from device_agent.transports import PortError, PortLost
from device_agent.transports.base import REOPEN_PAUSE

if TYPE_CHECKING:
    from device_agent.sim.device import SimDevice

_LOG_EVERY = 0.05


class Rig:
    def __init__(self, device: "SimDevice", line: LineSettings) -> None:
        self.device = device
        self.overrun = 0
        """Bytes that the device lost because its buffer was full or its CPU halted."""
        self._down = Wire(line.baud, line.latency / 2, line.damage, 2 * line.seed)
        self._up = Wire(line.baud, line.latency / 2, line.damage, 2 * line.seed + 1)
        self._log_at = -math.inf if line.log_text else math.inf
        self._busy_until = -math.inf
        self._work_at = math.inf
        self._off = False

    def put(self, data: bytes, now: float) -> None:
        self._down.put(data, now)

    def take(self, now: float) -> bytes:
        """Run the device up to `now`, and return what has reached the host by then."""
        while (moment := min(self._down.next_arrival(), self._work_at)) <= now:
            if self._work_at <= moment:
                self._work(moment)
            else:
                self._deliver(self._down.take(moment), moment)
            if self._up.next_arrival() <= now:
                break  # An answer should not wait for a slow self-test.
        return self._up.take(now)

    def next_event(self) -> float:
        return min(self._down.next_arrival(), self._work_at, self._up.next_arrival())

    def clear(self) -> None:
        self._down.clear()
        self._up.clear()

    def _deliver(self, data: bytes, now: float) -> None:
        if self.device.spec.halts and now < self._busy_until:
            self.overrun += len(data)
        else:
            self.overrun += len(data) - self.device.receive(data)
        if not self._off:
            self._work_at = max(now, self._busy_until)

    def _work(self, now: float) -> None:
        device = self.device
        if self._off:
            device.reboot()
        before = device.chip.microseconds
        more = device.step(now)
        chip = device.chip
        self._busy_until = now + device.spec.timed * (chip.microseconds - before) / 1e6
        self._up.put(self._log(now) + device.take_output(), self._busy_until)
        self._work_at = self._busy_until if more else math.inf
        self._off = not chip.powered and device.restart_after is not None
        if self._off:
            self._work_at = now + (device.restart_after or 0.0)

    def _log(self, now: float) -> bytes:
        if now < self._log_at:
            return b""
        self._log_at = now + _LOG_EVERY
        return f"[{now:10.3f}] <inf> app: still running\r\n".encode()


class VirtualPort:
    """A transport whose clock jumps to the next event, so waiting takes no real time."""

    name = "the simulated port"

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self._now = 0.0
        self._left = math.inf
        self._outage = 0.0
        self._back_at: float | None = None

    def unplug_after(self, size: int, seconds: float = math.inf) -> None:
        """Vanish once `size` more bytes have been written, and return after `seconds`."""
        self._left, self._outage = size, seconds

    def read(self, timeout: float) -> bytes:
        self._check()
        deadline = self._now + timeout
        while not (data := self.rig.take(self._now)) and self._now < deadline:
            self._now = max(self._now, min(deadline, self.rig.next_event()))
        return data

    def write(self, data: bytes) -> None:
        self._left -= len(data)
        if self._left < 0:
            self._left, self._back_at = math.inf, self._now + self._outage
            self.rig.clear()
        self._check()
        self.rig.put(data, self._now)

    def now(self) -> float:
        return self._now

    def reopen(self) -> None:
        self._now += REOPEN_PAUSE
        if self._back_at is not None and self._now < self._back_at:
            raise PortError(f"{self.name} is unplugged")
        self._back_at = None

    def close(self) -> None:
        pass

    def _check(self) -> None:
        if self._back_at is not None:
            raise PortLost(f"{self.name} went away. Plug it in, and try again.")
