"""Why an export is refused."""

from blobtool.errors import BlobtoolError


class ExportError(BlobtoolError):
    """The blob cannot be written in the format that was asked for."""
