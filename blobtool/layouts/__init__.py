"""Weight layouts, named by their oneDNN tags."""

from blobtool.layouts.plan import Reordering, native_layouts, plan_layouts
from blobtool.layouts.tags import KINDS, TAGS, parse_choices

__all__ = ["KINDS", "TAGS", "Reordering", "native_layouts", "parse_choices", "plan_layouts"]
