"""Says whether a target can run a model, before a device finds out."""

from blobtool.check.checks import check, check_change, check_device, check_firmware, check_model
from blobtool.check.findings import CheckReport, Finding, IncompatibleError
from blobtool.check.profile import load_target
from blobtool.check.target import CheckTarget, ProfileError

__all__ = [
    "CheckReport",
    "CheckTarget",
    "Finding",
    "IncompatibleError",
    "ProfileError",
    "check",
    "check_change",
    "check_device",
    "check_firmware",
    "check_model",
    "load_target",
]
