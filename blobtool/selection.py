"""A choice of operators, as people type it."""

import re

from blobtool.errors import BlobtoolError

_RANGE = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?")
_LAST = re.compile(r"last[ -]?(\d{0,9})")


def parse_operators(text: str, count: int) -> list[int]:
    """The sorted indices that `all`, `none`, `last2` or `1-5,7` means among `count` operators."""
    plain = re.sub(r"\s*(?:[-–—]|\.\.)\s*", "-", " ".join(text.lower().split())).strip("[] ")
    if plain in ("all", "none"):
        return list(range(count if plain == "all" else 0))
    if last := _LAST.fullmatch(plain):
        wanted = int(last[1] or 1)
        if wanted > count:
            raise BlobtoolError(f"the model has only {count} operators. Choose fewer, or `all`.")
        return list(range(count - wanted, count))
    words = re.findall(r"[^,; ]+", plain) or [""]
    return sorted({index for word in set(words) for index in _indices(word, text, count)})


def _indices(word: str, text: str, count: int) -> range:
    found = _RANGE.fullmatch(word)
    if found is None or (first := int(found[1])) > (last := int(found[2] or first)):
        raise BlobtoolError(f"'{text}' is no list of operators. Write it like 1-5,7 or last2.")
    if last >= count:
        raise BlobtoolError(f"there is no operator {last}. Count from 0 to {count - 1}.")
    return range(first, last + 1)
