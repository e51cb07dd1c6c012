"""A second, slow patch decoder, which follows docs/formats/patch.md section by section.

It shares no code with the product. When the two disagree, correct the document first, and then
change this decoder only as the document says.
"""

from tests.delta.reference.notation import Refused
from tests.delta.reference.operations import decode

__all__ = ["Refused", "decode"]
