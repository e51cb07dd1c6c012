"""Decides whether a model may go to a device, for the bench, a file and the service alike."""

from blobtool.gate.decision import (
    Decision,
    Plan,
    choose_partition,
    decide,
    decide_without_device,
    judge,
)
from blobtool.gate.receiver import (
    check_encryption,
    check_needs,
    check_patch,
    check_release,
    check_staging,
)
from blobtool.gate.succession import Outline, check_succession

__all__ = [
    "Decision",
    "Outline",
    "Plan",
    "check_encryption",
    "check_needs",
    "check_patch",
    "check_release",
    "check_staging",
    "check_succession",
    "choose_partition",
    "decide",
    "decide_without_device",
    "judge",
]
