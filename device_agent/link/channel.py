"""Requests and answers over a transport that loses bytes and sometimes goes away."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

from device_agent.link import messages
from device_agent.link.errors import LinkError, NoAnswer, explain_silence
from device_agent.link.framing import DELIMITER, FrameReader, frame
from device_agent.link.messages import Command, LinkAnswer
from device_agent.link.window import Batch, frame_time
from device_agent.transports import PortError, PortLost, Transport

_SHORTEST_WAIT = 0.2
_LONGEST_WAIT = 1.0
_MOST_MISSES = 100
_MOST_BUSY = 1800.0
"""Seconds. Rewriting the largest slot on the slowest flash takes minutes, not this long."""


class Channel:
    def __init__(self, transport: Transport, patience: float) -> None:
        self.transport = transport
        self.patience = patience
        """Seconds of silence after which the device counts as gone."""
        self.latency = 0.0
        """The shortest time from a request to its answer, once there has been one."""
        self.bytes_sent = 0
        self.bytes_received = 0
        # A random start keeps answers to an earlier session from passing as this one's.
        self.tags = (number % 256 for number in itertools.count(random.randrange(256)))
        self._reader = FrameReader()
        self._echoed = self._greeted = False
        self._asked_at: dict[int, float] = {}
        self._reopened_at = -math.inf
        self._heard_at = self._answered_at = transport.now()

    def expect(self) -> None:
        """Start the clock: from now on, silence counts."""
        self._heard_at = self._answered_at = self.transport.now()

    def write(self, data: bytes) -> None:
        self.bytes_sent += len(data)
        try:
            self.transport.write(data)
        except PortLost as loss:
            self._reconnect(loss)

    def receive(self, until: float) -> list[LinkAnswer]:
        """The answers in the next bytes to arrive. To the caller, a lost port is lost bytes."""
        until = min(until, self._gone_at())
        try:
            data = self.transport.read(max(0.0, until - self.transport.now()))
        except PortLost as loss:
            self._reconnect(loss)
            return []
        self.bytes_received += len(data)
        parsed = [messages.parse_answer(message) for message in self._reader.feed(data)]
        self._echoed |= None in parsed
        answers = [answer for answer in parsed if answer is not None]
        self._watch(answers)
        return answers

    def ask(self, command: Command, body: bytes = b"") -> LinkAnswer:
        return next(self.ask_each(command, [body]))[1]

    def ask_each(
        self, command: Command, bodies: Sequence[bytes], depth: int = 1
    ) -> Iterator[tuple[int, LinkAnswer]]:
        """Yield each body's index and answer, in any order, with `depth` requests under way."""
        batch, misses = Batch(len(bodies), depth), 0
        wait = max(_SHORTEST_WAIT, 4 * self.latency)
        self.expect()
        while not batch.is_done:
            for tag, index in batch.to_ask(self.tags):
                self._request(command, tag, bodies[index])
            before = self.bytes_received
            answers = self._collect(command, wait)
            misses = 0 if answers else misses + 1
            if not answers:
                batch.on_timeout()
            if self.bytes_received == before:
                wait = max(wait, min(2 * wait, _LONGEST_WAIT))
            elif misses and self._greeted:
                self._after_damage(misses)
            for answer in answers:
                if (answered := batch.on_answer(answer.tag)) is not None:
                    took = self.transport.now() - self._asked_at[answer.tag]
                    self.latency = min(self.latency or took, took)
                    yield answered, answer

    def pause(self, seconds: float) -> None:
        self.expect()
        until = self.transport.now() + seconds
        while self.transport.now() < until:
            self.receive(until)

    def _request(self, command: Command, tag: int, body: bytes = b"") -> None:
        self._asked_at[tag] = self.transport.now()
        self.write(DELIMITER + frame(messages.request(command, tag, body)))

    def _after_damage(self, misses: int) -> None:
        """A short answer gets through where long ones do not, and shows that the device lives."""
        if misses > _MOST_MISSES and self.transport.now() < self._heard_at + self.patience / 2:
            raise LinkError(
                f"the line to {self.transport.name} damages every long answer. "
                "Check the cable, or lower the baud rate."
            )
        self._request(Command.POLL, next(self.tags))

    def _collect(self, command: Command, wait: float) -> list[LinkAnswer]:
        """Wait for answers, and a little longer while bytes keep coming on a slow line."""
        until = self.transport.now() + wait
        latest = until + frame_time(self.latency)
        while self.transport.now() < until:
            before = self.bytes_received
            if answers := [a for a in self.receive(until) if a.command == command]:
                return answers
            if self.bytes_received > before:
                until = max(until, min(latest, self.transport.now() + wait))
        return []

    def _patient_until(self) -> float:
        return self._heard_at + self.patience + frame_time(self.latency)

    def _gone_at(self) -> float:
        """A port that comes back at the last moment still gets the time to answer."""
        return max(self._patient_until(), self._reopened_at + 2 * _LONGEST_WAIT)

    def _watch(self, answers: list[LinkAnswer]) -> None:
        now, port = self.transport.now(), self.transport.name
        if answers:
            self._heard_at, self._greeted = now, True
        if any(answer.command != Command.BUSY for answer in answers):
            self._answered_at = now
        if now >= self._answered_at + _MOST_BUSY:
            raise NoAnswer(f"the device on {port} is busy without end. Restart it and try again.")
        if now < self._gone_at():
            return
        if not self._greeted:
            raise NoAnswer(explain_silence(port, self._reader.noise, self._echoed))
        raise NoAnswer(
            f"the device on {port} stopped answering. Check its power and cable, and try again; "
            "an update resumes where it stopped."
        )

    def _reconnect(self, loss: PortLost) -> None:
        while self.transport.now() < self._patient_until():
            try:
                self.transport.reopen()
            except PortError:
                continue
            self._reopened_at = self.transport.now()
            return
        raise loss
