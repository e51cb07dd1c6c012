"""What a firmware can run and hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from blobtool.check.kernels import Signature
from blobtool.errors import BlobtoolError
from blobtool.model import OPERATOR_NAMES

BUILT_IN = ("onert", "onert-micro", "tflite-micro")
SCHEMA_OPERATORS = frozenset(OPERATOR_NAMES.values())

Kernels = Mapping[str, tuple[Signature, ...]]


class ProfileError(BlobtoolError):
    """A profile, a kernel list or a resolver's source cannot be read."""


@dataclass(frozen=True)
class Target:
    """What is None or empty is not checked."""

    name: str
    runtime: str | None = None
    """The built-in target that this one is a build of."""
    kernels: Kernels | None = None
    doubtful: Mapping[str, str] = field(default_factory=dict)
    """Operators that the build may lack after all, and why."""
    formats: tuple[str, ...] = ()
    slot_size: int | None = None
    alignment: int | None = None
    arena: int | None = None
    accelerator: str | None = None


def loose(name: str) -> str:
    """What CONV_2D, Conv2D and conv-2d have in common."""
    return "".join(filter(str.isalnum, name)).lower()
