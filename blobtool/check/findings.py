"""What a check found, in fields for programs and in words for people."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from blobtool.errors import BlobtoolError
from blobtool.model.parts import Place

Severity = Literal["error", "warning"]
Places = tuple[Place, ...]

_SHOWN = 5


class IncompatibleError(BlobtoolError):
    """A target cannot run or hold a model."""


@dataclass(frozen=True)
class Finding:
    severity: Severity
    code: str
    """Stable, for programs. docs/check.md lists them."""
    message: str
    advice: str
    operator: str | None = None
    places: Places = ()
    """The subgraph and the index of each operator that is meant."""
    tensor: str | None = None
    """The name of the input, output or weights that are meant."""
    found: int | str | None = None
    """What the model has or needs, such as the bytes of its arena or an output's type."""
    expected: int | str | None = None
    """What the target, or the earlier version, has in its place."""
    receiver_refuses: bool = False
    """Whether the device itself turns the update down, so that forcing it is no use.

    Any other error is a model that a device would install, and then fail on or answer wrongly.
    """

    def __str__(self) -> str:
        return f"{self.message}. {self.advice}."


def title_of(name: str, places: Places) -> str:
    shown = [f"{graph}:{index}" if graph else str(index) for graph, index in places[:_SHOWN]]
    more = f" and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return f"{name} (operator{'s' * (len(places) > 1)} {', '.join(shown)}{more})"


@dataclass(frozen=True)
class Arena:
    """What is known of the bytes that a model's tensor arena needs."""

    least: int
    """The activations and the state, which no build gets by without."""
    estimate: int | None = None
    """The whole arena of TFLite Micro on a 32-bit processor."""
    measured: int | None = None
    """The whole arena of the TFLite Micro on this computer."""
    stated: int | None = None
    """The blob's own figure, from `--meta arena=N`."""


@dataclass(frozen=True)
class CheckReport:
    target: str | None
    findings: tuple[Finding, ...]
    arena: Arena | None = None

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "warning"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def raise_for_errors(self) -> None:
        if errors := self.errors:
            more = f" There are {len(errors) - 3} more." if len(errors) > 3 else ""
            raise IncompatibleError(" ".join(map(str, errors[:3])) + more)

    def to_json(self) -> dict[str, Any]:
        findings = [asdict(finding) for finding in self.findings]
        arena = self.arena and asdict(self.arena)
        return {"target": self.target, "ok": self.ok, "findings": findings, "arena": arena}
