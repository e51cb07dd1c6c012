"""Which of a set of requests to ask next, when any may be lost. No I/O."""

from collections import deque
from collections.abc import Iterator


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
