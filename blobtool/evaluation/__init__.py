"""Measures a model on labelled samples, and says whether it is worse than an earlier one."""

from blobtool.evaluation.comparison import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
