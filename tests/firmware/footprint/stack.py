"""An upper bound on stack use, from the call graphs that GCC's -fcallgraph-info=su writes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

_FRAME = re.compile(r'node: \{ title: "([^"]+)" label: "[^"]*\\n(\d+) bytes \(([a-z,]+)\)')
_CALL = re.compile(r'sourcename: "([^"]+)" targetname: "([^"]+)"(?: label: "([^"]+):(\d+):\d+")?')
_FIRMWARE_CALLBACK = re.compile(r"(?<!out)->(hash_\w+|verify|decrypt|read|program|erase|write)\(")
_DECRYPTION_CALL, _DECRYPTION_STEP = "->step(", "step_encrypted"  # one pointer, to one function

# Library routines come without graphs. newlib's push at most 16 bytes, and libgcc's 64-bit
# division, its deepest integer routine, 56.
_LIBC_FRAME, _LIBGCC_FRAME = 16, 56
_LIBC = {"memcpy", "memmove", "memset", "memcmp", "strlen", "strcmp"}

Chain = tuple[tuple[str, int], ...]
"""Functions that call each other, with the bytes of each one's frame."""


class Unbounded(Exception):
    """The code's stack use has no bound that can be read from its call graph."""


@dataclass
class CallGraph:
    frames: dict[str, int] = field(default_factory=dict)
    calls: dict[str, set[str]] = field(default_factory=dict)
    _deepest: dict[str, Chain] = field(default_factory=dict)

    @classmethod
    def read(cls, graphs: Iterable[str], pointed_at: set[str]) -> "CallGraph":
        """A call through a pointer may reach any function in `pointed_at`, unless the source shows
        that it is one of the firmware's callbacks. Those are not counted."""
        graph, text = cls(), "\n".join(graphs)
        for name, size, kind in _FRAME.findall(text):
            if kind == "dynamic":
                raise Unbounded(f"{name} has a frame of variable size")
            graph.frames[name] = int(size)
        reachable = {name for name in graph.frames if _plain(name) in pointed_at}
        decryption = {name for name in reachable if _plain(name) == _DECRYPTION_STEP}
        for caller, callee, file, line in _CALL.findall(text):
            callees = graph.calls.setdefault(caller, set())
            if callee != "__indirect_call":
                callees.add(callee)
                continue
            source = _source_line(file, int(line)) if file else ""
            if _DECRYPTION_CALL in source:
                callees |= decryption
            elif not _FIRMWARE_CALLBACK.search(source):
                callees |= reachable - decryption
        return graph

    def deepest(self) -> Chain:
        return max((self._from(name, ()) for name in self.frames), key=depth)

    def _from(self, name: str, callers: tuple[str, ...]) -> Chain:
        if name in callers:
            raise Unbounded(f"recursion: {' > '.join(map(_plain, (*callers, name)))}")
        if name not in self._deepest:
            below = (self._from(to, (*callers, name)) for to in sorted(self.calls.get(name, ())))
            rest = max(below, key=depth, default=())
            self._deepest[name] = ((_plain(name), self._frame(name)), *rest)
        return self._deepest[name]

    def _frame(self, name: str) -> int:
        if name in self.frames:
            return self.frames[name]
        if name in _LIBC or name.startswith("__"):
            return _LIBC_FRAME if name in _LIBC else _LIBGCC_FRAME
        raise Unbounded(f"the frame of {name} is unknown")


def depth(chain: Chain) -> int:
    return sum(size for _, size in chain)


def _plain(name: str) -> str:
    """GCC puts its file before a static function's name."""
    return name.rpartition(":")[2]


def _source_line(file: str, line: int) -> str:
    return Path(file).read_text().splitlines()[line - 1]
