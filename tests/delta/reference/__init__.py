"""A second, slow patch decoder, which follows the two pages of the format section by section.

They are docs/formats/patch.md and, for codec 2, docs/formats/patch-ethos-u.md.

It shares no code with the product. When the two disagree, correct the document first, and then
change this decoder only as the document says.
"""

from tests.delta.reference.notation import Refused
from tests.delta.reference.operations import decode

__all__ = ["Refused", "decode"]
