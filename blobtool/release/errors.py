"""Why a release or a key is refused."""

from blobtool.errors import BlobtoolError


class ReleaseError(BlobtoolError):
    """A release cannot be made or read."""


class NewerReleaseError(ReleaseError):
    """A release uses a version, algorithm or action that this blobtool does not know."""


class SignatureError(ReleaseError):
    """A release is unsigned, is signed by another key, or was changed after signing."""


class KeyFileError(BlobtoolError):
    """A file does not hold the kind of key that was asked for."""
