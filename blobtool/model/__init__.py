"""A read-only, bounds-checked view of .tflite and .circle models."""

from blobtool.model.edit import with_buffers, with_metadata
from blobtool.model.flatbuffer import DamagedModel, Span, Table
from blobtool.model.hashes import graph_hash, io_hash, quantization_hash
from blobtool.model.names import OPERATOR_NAMES, dtype_bits, dtype_code
from blobtool.model.needs import accelerator, arena_lower_bound
from blobtool.model.parts import Model, Operator, Quantization, Subgraph, Tensor
from blobtool.model.reader import model_format, read_model
from blobtool.model.roles import constants, first_users, structural, trainable

__all__ = [
    "OPERATOR_NAMES",
    "DamagedModel",
    "Model",
    "Operator",
    "Quantization",
    "Span",
    "Subgraph",
    "Table",
    "Tensor",
    "accelerator",
    "arena_lower_bound",
    "constants",
    "dtype_bits",
    "dtype_code",
    "first_users",
    "graph_hash",
    "io_hash",
    "model_format",
    "quantization_hash",
    "read_model",
    "structural",
    "trainable",
    "with_buffers",
    "with_metadata",
]
