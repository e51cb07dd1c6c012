"""What a firmware can run and hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from blobtool.check.kernels import KernelTypes
from blobtool.errors import BlobtoolError
from blobtool.model import OPERATOR_NAMES

BUILT_IN = ("onert", "onert-micro", "tflite-micro")
SCHEMA_OPERATORS = frozenset(OPERATOR_NAMES.values())
MOST_VERSIONS = 999

Kernels = Mapping[str, tuple[KernelTypes, ...]]


class ProfileError(BlobtoolError):
    """A profile, a kernel list or a resolver's source cannot be read."""


@dataclass(frozen=True)
class CheckTarget:
    """What is None or empty is not checked."""

    name: str
    runtime: str | None = None
    """The built-in target that this one is a build of."""
    kernels: Kernels | None = None
    doubtful: Mapping[str, str] = field(default_factory=dict)
    """Operators that the build may lack after all, and why."""
    own_kernels: frozenset[str] = frozenset()
    """Operators whose kernels a profile describes itself."""
    unnamed_custom: str | None = None
    """A call that registers a custom operator under a name that could not be read."""
    versions: Mapping[str, frozenset[int]] = field(default_factory=dict)
    """The versions of an operator that are registered, where the firmware states them."""
    resource_variables: int | None = None
    formats: tuple[str, ...] = ()
    slot_size: int | None = None
    alignment: int | None = None
    arena: int | None = None
    accelerator: str | None = None


def loose(name: str) -> str:
    """What CONV_2D, Conv2D and conv-2d have in common."""
    return "".join(filter(str.isalnum, name)).lower()
