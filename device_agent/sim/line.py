"""One direction of a serial line: its rate, its delay and its damage. Time is passed in."""

import math
import random
from collections import deque
from dataclasses import dataclass

_BITS_PER_BYTE = 10
_BURST = 64
"""Bytes arrive in groups of at most this many, or up to a zero, to keep events few."""


@dataclass(frozen=True)
class LineSettings:
    baud: int | None = None
    """None is an unthrottled line."""
    latency: float = 0.0
    """Seconds added to each round trip, as a USB adapter's timer does."""
    damage: float = 0.0
    """The share of bytes, in each direction, that arrive with a wrong bit."""
    seed: int = 0
    log_text: bool = False
    """Whether the firmware also prints on the line."""


class Wire:
    def __init__(self, baud: int | None, delay: float, damage: float, seed: int) -> None:
        self._byte_time = _BITS_PER_BYTE / baud if baud else 0.0
        self._delay = delay
        self._damage = damage
        self._random = random.Random(seed)
        self._intact = self._next_gap()
        self._free_at = -math.inf
        self._travelling: deque[tuple[float, bytes]] = deque()

    def put(self, data: bytes, now: float) -> None:
        data = self._spoil(data)
        start = 0
        while start < len(data):
            end = start + _BURST if self._byte_time else len(data)
            end = data.find(0, start, end) + 1 or end
            burst, start = data[start:end], end
            self._free_at = max(self._free_at, now) + len(burst) * self._byte_time
            self._travelling.append((self._free_at + self._delay, burst))

    def next_arrival(self) -> float:
        return self._travelling[0][0] if self._travelling else math.inf

    def take(self, now: float) -> bytes:
        arrived = bytearray()
        while self.next_arrival() <= now:
            arrived += self._travelling.popleft()[1]
        return bytes(arrived)

    def clear(self) -> None:
        self._travelling.clear()
        self._free_at = -math.inf

    def _spoil(self, data: bytes) -> bytes:
        spoilt = bytearray(data)
        while self._intact < len(data):
            spoilt[int(self._intact)] ^= 1 << self._random.randrange(8)
            self._intact += 1 + self._next_gap()
        self._intact -= len(data)
        return bytes(spoilt)

    def _next_gap(self) -> float:
        """How many bytes pass before the next damaged one."""
        if not self._damage:
            return math.inf
        return math.floor(math.log(1 - self._random.random()) / math.log(1 - self._damage))
