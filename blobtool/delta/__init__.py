"""Lossless, tensor-aware patches between blobs."""

from blobtool.delta.header import (
    LATEST_CODEC,
    PatchError,
    PatchHeader,
    Profile,
    WrongBase,
    is_patch,
    read_header,
)
from blobtool.delta.patch import apply, describe_patch, diff, useful_codec

__all__ = [
    "LATEST_CODEC",
    "PatchError",
    "PatchHeader",
    "Profile",
    "WrongBase",
    "apply",
    "describe_patch",
    "diff",
    "is_patch",
    "read_header",
    "useful_codec",
]
