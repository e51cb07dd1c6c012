"""Writes a blob in the forms that firmware, debug probes and factory lines take."""

from blobtool.export.errors import ExportError
from blobtool.export.families import family_id
from blobtool.export.images import Segment, changed_sectors, to_bin, to_hex, to_srec, to_uf2

__all__ = [
    "ExportError",
    "Segment",
    "changed_sectors",
    "family_id",
    "to_bin",
    "to_hex",
    "to_srec",
    "to_uf2",
]
