"""Makes names, which may hold any character, safe in C source."""

import re
import unicodedata
from collections.abc import Iterable
from importlib.resources import files
from string import Template

_LONGEST_IDENTIFIER = 56
_LONGEST_COMMENT = 160


def identifier(text: str) -> str:
    """Lower-case letters and digits with single underscores between them. May be empty."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain.lower()))


def unique_identifiers(names: Iterable[str]) -> list[str]:
    """A converter joins the names of fused nodes with `;`, and the end of the first says most."""
    taken: dict[str, int] = {}
    for name in names:
        stem = identifier(name.partition(";")[0])[-_LONGEST_IDENTIFIER:].strip("_") or "unnamed"
        chosen = stem
        while chosen in taken:
            taken[stem] += 1
            chosen = f"{stem}_{taken[stem]}"
        taken[chosen] = 1
    return list(taken)


def comment(text: str) -> str:
    """No star can end it, and no question mark can make a trigraph."""
    shown = re.sub(r"[^\w /:;.,()\[\]-]", _code_point, text[:_LONGEST_COMMENT], flags=re.ASCII)
    return f"/* {shown} */"


def _code_point(found: re.Match[str]) -> str:
    return f"<U+{ord(found[0]):04X}>"


def string_literal(text: str | None) -> str:
    """A C string of the text's UTF-8, or a null pointer. Octal escapes cannot run on."""
    if text is None:
        return "0"
    escaped = re.sub(rb"[^\w .+-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def fill(template: str, prefix: str, **values: object) -> str:
    text = (files("blobtool.export") / "templates" / template).read_text("utf-8")
    return Template(text).substitute(values, p=prefix, P=prefix.upper())
