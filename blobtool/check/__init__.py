"""Says whether a target can run a model, before a device finds out."""

from blobtool.check.checks import check, check_change, check_device, check_firmware, check_model
from blobtool.check.findings import Finding, IncompatibleError, Report
from blobtool.check.profile import load_target
from blobtool.check.target import ProfileError, Target

__all__ = [
    "Finding",
    "IncompatibleError",
    "ProfileError",
    "Report",
    "Target",
    "check",
    "check_change",
    "check_device",
    "check_firmware",
    "check_model",
    "load_target",
]
