"""Runs a model in a stock runtime: LiteRT, TFLite Micro, onert or ONNX Runtime, each an extra."""

from blobtool.runtimes.process import RUNTIMES, RuntimeFailed, RuntimeMissing, installed
from blobtool.runtimes.runner import Runner, predict, random_samples, run_model

__all__ = [
    "RUNTIMES",
    "Runner",
    "RuntimeFailed",
    "RuntimeMissing",
    "installed",
    "predict",
    "random_samples",
    "run_model",
]
