"""Lossy updates, by choice: a version near the trained one whose ordinary patch is small."""

from blobtool.datasets import Dataset, load_dataset
from blobtool.fit.budget import Budget
from blobtool.fit.fitting import Fitted, fit

__all__ = ["Budget", "Dataset", "Fitted", "fit", "load_dataset"]
