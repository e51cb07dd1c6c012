"""Writes a blob in the forms that firmware, debug probes and factory lines take."""

from blobtool.export.errors import ExportError
from blobtool.export.header import c_header
from blobtool.export.images import Segment, changed_sectors, to_bin, to_hex, to_srec
from blobtool.export.tflite_micro import tflite_micro_header
from blobtool.export.uf2 import family_id, to_uf2
from blobtool.export.utensor import utensor_header
from blobtool.export.wof import divide

__all__ = [
    "ExportError",
    "Segment",
    "c_header",
    "changed_sectors",
    "divide",
    "family_id",
    "tflite_micro_header",
    "to_bin",
    "to_hex",
    "to_srec",
    "to_uf2",
    "utensor_header",
]
