"""Runs a simulated device in real time, behind a pty or a TCP port."""

import contextlib
import threading
import time
from collections.abc import Iterator

from device_agent.sim.device import SimDevice
from device_agent.sim.line import LineSettings
from device_agent.sim.listeners import Listener, listen
from device_agent.sim.rig import Rig

_LONGEST_SLEEP = 0.1


def serve(device: SimDevice, listener: Listener, line: LineSettings, stop: threading.Event) -> None:
    rig, started = Rig(device, line), time.monotonic()

    def now() -> float:
        return time.monotonic() - started

    while not stop.is_set():
        if data := listener.read(min(max(rig.next_event() - now(), 0.0), _LONGEST_SLEEP)):
            rig.put(data, now())
        if answer := rig.take(now()):
            listener.write(answer)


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
