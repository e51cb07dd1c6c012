"""Lossless, tensor-aware patches between blobs."""

from blobtool.delta.header import PatchError, PatchHeader, Profile, WrongBase, is_patch, read_header
from blobtool.delta.patch import apply, describe_patch, diff

__all__ = [
    "PatchError",
    "PatchHeader",
    "Profile",
    "WrongBase",
    "apply",
    "describe_patch",
    "diff",
    "is_patch",
    "read_header",
]
