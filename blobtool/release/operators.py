"""Operators travel as 16-bit ids of their names, so that custom ones need no registry.

No two built-in names share an id. A missing custom operator is overlooked with a chance of 1 in
65,536 for each operator that the firmware lists. The model then fails to load during its trial, and
is dropped.
"""

import re
from functools import cache

_BARE_ID = re.compile(r"#[0-9a-f]{4}")
_SEPARATORS = re.compile(r"[\x00- ,]")
_COMMON_CUSTOM = ("ethos-u", "TFLite_Detection_PostProcess", "CIRCULAR_BUFFER")


def name_id(name: str) -> int:
    """FNV-1a, folded. Characters that part names in a firmware's list count as underscores."""
    fnv = 2166136261
    for byte in _SEPARATORS.sub("_", name).encode(errors="replace"):
        fnv = (fnv ^ byte) * 16777619 & 0xFFFFFFFF
    return (fnv ^ fnv >> 16) & 0xFFFF


def operator_id(name: str) -> int:
    """The inverse of `operator_name`."""
    return int(name[1:], 16) if _BARE_ID.fullmatch(name) else name_id(name)


def operator_name(identifier: int) -> str:
    """The name behind an id, or the id itself, such as `#1a2b`, for an unknown custom operator."""
    return _names_by_id().get(identifier, f"#{identifier:04x}")


def split_operators(text: str) -> tuple[str, ...] | None:
    """Read `blob_runtime.operators` as a device reports it. None stands for every operator."""
    return None if text in ("", "*") else tuple(filter(None, _SEPARATORS.split(text)))


def known_names() -> set[str]:
    from circle_schema.v0_10.circle.BuiltinOperator import BuiltinOperator

    return {name for name in vars(BuiltinOperator) if name[0] != "_"} | set(_COMMON_CUSTOM)


@cache
def _names_by_id() -> dict[int, str]:
    return {name_id(name): name for name in sorted(known_names())}
