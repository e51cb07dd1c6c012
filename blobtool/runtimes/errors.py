"""Why a model did not run."""

from blobtool.errors import BlobtoolError


class RuntimeMissing(BlobtoolError):
    """The runtime is not installed."""


class RuntimeFailed(BlobtoolError):
    """The runtime refused the model, crashed on it or ran out of time."""
