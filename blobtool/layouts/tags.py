"""oneDNN's names for weight layouts, and which of them suit which operator."""

import re
from typing import NamedTuple

from blobtool.errors import BlobtoolError

# Blobs record a tag, and a kind of operator, by its position here. Add only at the end.
TAGS = (
    "oi", "io", "oihw", "ohwi", "hwio", "ihwo", "iohw", "OIhw8i8o", "OIhw16i16o", "OIhw8o8i",
    "OIhw16o16i", "OIhw4i4o", "OIhw4i16o4i", "OIhw2i8o4i", "OIhw8i16o2i", "Ohwi8o", "Ohwi16o",
    "Oihw16o", "goihw", "hwigo", "gOIhw8i8o", "gOIhw16i16o", "Goihw8g", "Goihw16g",
)  # fmt: skip


class OperatorLayout(NamedTuple):
    operator: str
    native: str
    """How models store this operator's weights."""


KINDS = {
    "conv": OperatorLayout("CONV_2D", "ohwi"),
    "depthwise": OperatorLayout("DEPTHWISE_CONV_2D", "hwigo"),
    "fc": OperatorLayout("FULLY_CONNECTED", "oi"),
    "transpose-conv": OperatorLayout("TRANSPOSE_CONV", "ohwi"),
}
PRESETS = {"utensor": {"fc": "io"}, "cmsis-nn": {}}

_KIND_NAMES = {name: name for name in KINDS} | {
    kind.operator.lower().replace("_", "-"): name for name, kind in KINDS.items()
}


class Tag(NamedTuple):
    outer: str
    """The dimensions, slowest first."""
    blocks: tuple[tuple[int, str], ...]
    """The inner blocks, slowest first: a size and a dimension each."""


def parse_tag(tag: str) -> Tag:
    if tag not in TAGS:
        raise BlobtoolError(
            f"there is no layout {tag!r}. Use one of {', '.join([*PRESETS, *TAGS])} (case matters)."
        )
    blocks = tuple((int(size), letter) for size, letter in re.findall(r"(\d+)(\w)", tag))
    return Tag(re.split(r"\d", tag)[0].lower(), blocks)


def check_choice(kind: str, tag: str) -> None:
    if kind not in KINDS:
        raise BlobtoolError(f"there is no operator kind {kind!r}. Use one of {', '.join(KINDS)}.")
    if kind != "fc" and "h" not in parse_tag(tag).outer:
        raise BlobtoolError(f"{tag} has no height or width, so it cannot hold {kind} weights.")
    parse_tag(tag)


def parse_choices(text: str) -> dict[str, str]:
    """Read `utensor`, `hwio` or `conv=hwio,fc=io` into a tag for each kind of operator."""
    choices: dict[str, str] = {}
    for word in filter(None, map(str.strip, text.split(","))):
        name, _, tag = (part.strip() for part in word.rpartition("="))
        if name:
            kind = _KIND_NAMES.get(name.lower().replace("_", "-"), name)
            check_choice(kind, tag)
            choices[kind] = tag
        elif tag.lower() in PRESETS:
            choices |= PRESETS[tag.lower()]
        else:
            rank = len(parse_tag(tag).outer)
            choices |= {name: tag for name, kind in KINDS.items() if len(kind.native) == rank}
    return choices
