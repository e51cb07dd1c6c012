"""The templates. Every value is escaped, and a misspelt name is an error."""

import hashlib
import shlex
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from blobtool.explain.link import duration
from blobtool.text import counted
from blobtool.update.status import describe_status
from service.dashboard import words
from service.dashboard.versions import order_in

_HERE = Path(__file__).parent


@cache
def _stamp(name: str) -> str:
    """In a file's URL, it keeps a browser from using its old copy after an upgrade."""
    return hashlib.sha256((_HERE / "static" / name).read_bytes()).hexdigest()[:8]


templates = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals.update(stamp=_stamp, describe_status=describe_status, order_in=order_in)
templates.filters.update(
    actor=words.actor,
    ago=words.ago,
    counted=counted,
    duration=duration,
    figure=words.figure,
    is_hash=words.is_hash,
    number=words.count,
    of=words.length,
    percent=words.percent,
    opening=words.opening,
    quoted=shlex.quote,
    sentence=words.sentence,
    size=words.size,
    span=words.span,
    tone=words.tone,
    utc=words.utc,
)
