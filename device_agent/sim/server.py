"""Runs a simulated device in real time, behind a pty or a TCP port."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator

from device_agent.sim.device import SimDevice
from device_agent.sim.line import LineSettings
from device_agent.sim.listeners import Listener, listen
from device_agent.sim.rig import Rig

_LONGEST_SLEEP = 0.1
_LINK_QUIET_SECONDS = 1.5


def serve(
    device: SimDevice,
    listener: Listener,
    line: LineSettings,
    stop: threading.Event,
    fleet_turn: Callable[[], float] | None = None,
) -> None:
    """`fleet_turn` gives the seconds until its next turn. It waits while the line is in use."""
    rig, started = Rig(device, line), time.monotonic()
    turn_at, link_was_used = 0.0 if fleet_turn else math.inf, False

    def now() -> float:
        return time.monotonic() - started

    while not stop.is_set():
        due = min(rig.next_event(), turn_at)
        if data := listener.read(min(max(due - now(), 0.0), _LONGEST_SLEEP)):
            rig.put(data, now())
        if answer := rig.take(now()):
            listener.write(answer)
        if fleet_turn and (data or answer):
            turn_at, link_was_used = now() + _LINK_QUIET_SECONDS, True
        elif fleet_turn and now() >= turn_at:
            if link_was_used:
                device.restart_fleet_client()
            turn_at, link_was_used = fleet_turn() + now(), False


@contextlib.contextmanager
def serve_in_thread(
    device: SimDevice, where: str = "tcp://127.0.0.1:0", line: LineSettings | None = None
) -> Iterator[str]:
    """Yield the name of the port. `where` is as for `blob-agent sim --listen`."""
    stop = threading.Event()
    with contextlib.closing(listen(where)) as listener:
        arguments = device, listener, line or LineSettings(), stop
        thread = threading.Thread(target=serve, args=arguments, daemon=True)
        thread.start()
        try:
            yield listener.port
        finally:
            stop.set()
            thread.join()
