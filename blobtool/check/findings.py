"""What a check found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from blobtool.errors import BlobtoolError

Severity = Literal["error", "warning"]
Places = tuple[tuple[int, int], ...]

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

    def __str__(self) -> str:
        return f"{self.message}. {self.advice}."


def title_of(name: str, places: Places) -> str:
    shown = [f"{graph}:{index}" if graph else str(index) for graph, index in places[:_SHOWN]]
    more = f" and {len(places) - _SHOWN} more" if len(places) > _SHOWN else ""
    return f"{name} (operator{'s' * (len(places) > 1)} {', '.join(shown)}{more})"


@dataclass(frozen=True)
class Report:
    target: str | None
    findings: tuple[Finding, ...]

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
        return {"target": self.target, "ok": self.ok, "findings": findings}
