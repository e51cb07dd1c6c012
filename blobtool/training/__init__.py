"""Weights that were trained on devices, as ordinary versions."""

from blobtool.training.checkpoints import import_checkpoint, read_trained
from blobtool.training.exporting import export_checkpoint
from blobtool.training.frame import TrainedState
from blobtool.training.merging import merge
from blobtool.training.rebasing import rebase

__all__ = [
    "TrainedState",
    "export_checkpoint",
    "import_checkpoint",
    "merge",
    "read_trained",
    "rebase",
]
