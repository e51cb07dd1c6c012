"""One try at sending an update: runs the window over a channel until the device gives a verdict."""

from collections.abc import Callable
from dataclasses import dataclass

from blobtool.update import StatusCode
from device_agent.link import messages
from device_agent.link.channel import Channel
from device_agent.link.errors import LinkError
from device_agent.link.messages import Command, LinkAnswer, LinkLimits
from device_agent.link.window import SlidingWindow

OnProgress = Callable[[int, int], None]
"""Called with the bytes done and the total."""

_STALL = 60.0
"""Seconds for which a device may answer without taking a byte or saying that it is busy."""
_STALL_HALTS = 20
"""In lockstep, each lost frame costs a halt."""


@dataclass(frozen=True)
class Transfer:
    status: int
    """The receiver's verdict."""
    reached: int
    """The offset that the device had come to."""
    all_sent: bool
    resumed_from: int
    """Where the device took up an earlier try, or 0."""
    erases: int


def transfer(
    channel: Channel, limits: LinkLimits, update: bytes, progress: OnProgress | None
) -> Transfer:
    now = channel.transport.now
    begun = channel.ask(Command.BEGIN)
    if begun.status != StatusCode.OK:
        return Transfer(begun.status, 0, False, 0, 0)
    window = SlidingWindow(update, limits, channel.tags, now(), channel.latency)
    moved_at = now()
    while now() < moved_at + _STALL + _STALL_HALTS * limits.halt:
        if frames := window.to_send(now()):
            channel.write(frames)
        for answer in channel.receive(window.wake_at()):
            before = window.wanted
            if (result := _take(answer, window, len(update), now())) is not None:
                return result
            if answer.status == StatusCode.BUSY or window.wanted > before:
                moved_at = now()
            if progress and window.wanted != before:
                progress(min(window.wanted, len(update)), len(update))
    raise LinkError(
        f"the device on {channel.transport.name} answers, but the update's frames do not reach "
        "it. Try a lower baud rate, or set `lockstep` in its firmware's link."
    )


def _take(answer: LinkAnswer, window: SlidingWindow, size: int, now: float) -> Transfer | None:
    if answer.command == Command.BUSY:
        window.on_busy(now)
    if answer.command not in (Command.DATA, Command.POLL):
        return None
    reached = window.wanted
    wanted, erases = messages.parse_progress(answer.body)
    if not window.on_answer(answer.tag, wanted, now) or answer.status == StatusCode.BUSY:
        return None
    if answer.status == StatusCode.NEED_INPUT and wanted < size:
        return None
    return Transfer(answer.status, reached, window.all_sent, window.resumed_from, erases)
