"""What changed between two versions, and what each change costs to ship."""

from blobtool.explain.comparison import Comparison, compare
from blobtool.explain.link import Link

__all__ = ["Comparison", "Link", "compare"]
