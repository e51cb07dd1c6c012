"""What to send next on a line that loses frames. No I/O, and time is passed in.

`Batch` repeats requests until each is answered. `SlidingWindow` sends an update.
Every frame has a tag, and the device answers each good frame with that tag and the offset that it
wants next. An answer proves that the frame and all before it have left the device's buffer, so
the bytes without one bound what that buffer holds, whatever was lost and however long it halts.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from device_agent.link import messages
from device_agent.link.framing import DELIMITER, frame, largest_message
from device_agent.link.messages import Command, LinkLimits

_PROBE_SIZE = len(DELIMITER + frame(messages.request(Command.POLL, 0)))
_SPARE_PROBES = 2
_SMALLEST_FRAME = 32
_FIRST_FRAME, _LARGEST_FRAME = 1024, 2048
_PROOF = 8
"""Answers after which a line without losses gets the largest frames."""
_MOST_FRAMES = 32
"""Far fewer than there are tags, so that a tag names one frame."""
_SHORTEST_WAIT = 0.05
_FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 1.0
_SHORTEST_EXCHANGE = 18
"""Bytes on the line for a request and its answer."""
_LONGEST_BYTE = 10 / 1200


def frame_time(latency: float) -> float:
    """The longest that a frame can take on a line with this round trip, whatever its rate."""
    return _LARGEST_FRAME * min(latency / _SHORTEST_EXCHANGE, _LONGEST_BYTE)


@dataclass(frozen=True)
class _Unanswered:
    tag: int
    size: int
    end: int
    """The offset that the device wants after this frame, if nothing was lost."""
    attempt: int
    sent_at: float


class SlidingWindow:
    def __init__(
        self, update: bytes, limits: LinkLimits, tags: Iterator[int], now: float, latency: float
    ) -> None:
        self.wanted = 0
        """The offset that the device last asked for."""
        self.losses = 0
        self.resumed_from = 0
        self.all_sent = False
        self._update = update
        self._limits = limits
        self._tags = tags
        self._next = 0
        self._attempt = 0
        self._sent = 0
        self._unanswered: deque[_Unanswered] = deque()
        self._round_trip: float | None = None
        self._latency = latency
        self._probes = 0
        self._answers = 0
        self._silent = False
        self._started_at = self._heard_at = self._sent_at = now

    def to_send(self, now: float) -> bytes:
        """All that may go on the line now."""
        if now >= self._drained_at():
            self._unanswered.clear()
            self._probes, self._silent = 0, True
            return self._probe(now)
        frames = bytearray()
        while data := self._data(now):
            frames += data
        if not frames and now >= self._probe_at():
            return self._probe(now)
        return bytes(frames)

    def wake_at(self) -> float:
        """When to call `to_send` again if nothing arrives."""
        return min(self._probe_at(), self._drained_at())

    def on_busy(self, now: float) -> None:
        self._heard_at = now

    def on_answer(self, tag: int, wanted: int, now: float) -> bool:
        """Returns False for an answer to something else."""
        self._heard_at = now
        if all(sent.tag != tag for sent in self._unanswered):
            return False
        while (sent := self._unanswered.popleft()).tag != tag:
            pass
        self._time_round_trip(now - sent.sent_at)
        self._probes, self._silent = 0, False
        self._answers += 1
        self.wanted = wanted
        if wanted > sent.end and sent.attempt == self._attempt:
            self.resumed_from = self.resumed_from or wanted
        if wanted > self._next:
            self._next = wanted  # The device has these bytes from an earlier try.
        elif wanted < sent.end and sent.attempt == self._attempt:
            self.losses += 1
            self._attempt += 1
            self._next = wanted
        return True

    def _data(self, now: float) -> bytes:
        size = self._frame_size()
        chunk = self._update[self._next : self._next + largest_message(size) - messages.DATA_HEAD]
        if not chunk or not self._has_room(size, now):
            return b""
        tag = next(self._tags)
        data = frame(messages.data(tag, self._next, chunk))
        self._next += len(chunk)
        self.all_sent |= self._next == len(self._update)
        return self._record(tag, data, now)

    def _probe(self, now: float) -> bytes:
        """Ask where the device stands. The leading zero ends a frame that lost its own."""
        tag = next(self._tags)
        self._probes += 1
        return self._record(tag, DELIMITER + frame(messages.request(Command.POLL, tag)), now)

    def _record(self, tag: int, data: bytes, now: float) -> bytes:
        self._unanswered.append(_Unanswered(tag, len(data), self._next, self._attempt, now))
        self._sent += len(data)
        self._sent_at = now
        return data

    def _room(self) -> int:
        return self._limits.window - sum(sent.size for sent in self._unanswered)

    def _has_room(self, size: int, now: float) -> bool:
        if self._silent:
            return False
        if self._limits.lockstep:
            return not self._unanswered
        if len(self._unanswered) >= self._most_frames(size, now):
            return False
        return size <= self._room() - _SPARE_PROBES * _PROBE_SIZE

    def _most_frames(self, size: int, now: float) -> float:
        """What follows a lost frame is sent again, so a lossy line gets just enough to fill it."""
        if not self.losses or now <= self._started_at:
            return min(_MOST_FRAMES, 2 + self._answers)  # Until the line has proved itself.
        rate = self._sent / (now - self._started_at)
        return min(_MOST_FRAMES, 1 + 1.25 * rate * self._latency / size)

    def _frame_size(self) -> int:
        """Two frames fill the window, so one is on the line while the other is answered."""
        usable = self._limits.window - _SPARE_PROBES * _PROBE_SIZE
        largest = _FIRST_FRAME if self._answers < _PROOF else _LARGEST_FRAME
        size = min(usable if self._limits.lockstep else usable // 2, largest)
        if self.losses:
            # Headers cost 1/size of the line and resending costs size/spacing: balance the two.
            spacing = self._sent / self.losses
            size = min(size, max(_SMALLEST_FRAME, int(math.sqrt(8 * spacing))))
        return size

    def _time_round_trip(self, seconds: float) -> None:
        usual = seconds if self._round_trip is None else self._round_trip
        self._round_trip = usual + (seconds - usual) / 8

    def _probe_at(self) -> float:
        if self._unanswered and (self._limits.lockstep or self._room() < _PROBE_SIZE):
            return math.inf
        wait = _FIRST_WAIT if self._round_trip is None else 1.5 * self._round_trip
        backed_off = min(_SHORTEST_WAIT * 2.0 ** min(self._probes, 8), _LONGEST_BACKOFF)
        return max(self._heard_at, self._sent_at) + max(wait, backed_off)

    def _drained_at(self) -> float:
        """A device that is silent for longer than it can halt has emptied its buffer.

        In case it has not, it gets only probes until it answers one.
        """
        work = 2 * self._latency if self._silent else self._limits.halt + frame_time(self._latency)
        return max(self._heard_at, self._sent_at) + work + _FIRST_WAIT


class Batch:
    """Requests are numbered from 0, and `depth` of them may be under way."""

    def __init__(self, count: int, depth: int) -> None:
        self._depth = depth
        self._unsent = deque(range(count))
        self._unanswered = set(self._unsent)
        self._asked: dict[int, int] = {}
        self._under_way: deque[int] = deque()

    @property
    def is_done(self) -> bool:
        return not self._unanswered

    def to_ask(self, tags: Iterator[int]) -> Iterator[tuple[int, int]]:
        """Each request to send now, as its tag and its number."""
        while self._unsent and len(self._under_way) < self._depth:
            if (number := self._unsent.popleft()) in self._unanswered:
                self._under_way.append(tag := next(tags))
                self._asked[tag] = number
                yield tag, number

    def on_timeout(self) -> None:
        self._unsent.appendleft(self._asked[self._under_way.popleft()])

    def on_answer(self, tag: int) -> int | None:
        """The request's number, unless it is none of ours or was answered before."""
        while tag in self._under_way:
            self.on_timeout()  # Answers come in order, so the requests before this one were lost.
        number = self._asked.get(tag)
        if number is None or number not in self._unanswered:
            return None
        self._unanswered.remove(number)
        return number
