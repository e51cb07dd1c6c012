"""Budgets and shares as people type them."""

import re
from typing import NamedTuple, Self

from blobtool.errors import BlobtoolError
from blobtool.text import parse_size

_NUMBER = re.compile(r"(\d{1,3}(?:[.,]\d{1,9})?|\.\d{1,9}) ?(%?)")


class Budget(NamedTuple):
    """The most that a patch may take: bytes, or a share of the new model's size."""

    size: int = 0
    share: float = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """Such as 5% or 8k. Raises ValueError."""
        try:
            budget = cls(share=parse_share(text)) if "%" in text else cls(parse_size(text))
        except ValueError:
            budget = cls()
        if not any(budget):
            raise ValueError(f"'{text}' is not a budget. Write it like 5%, 8k or 8192.")
        return budget

    def bytes_for(self, whole: int) -> int:
        return self.size or int(self.share * whole)


def parse_share(text: str) -> float:
    """99% or 0.99. A bare number above 1 can only be a percentage. Raises ValueError."""
    if found := _NUMBER.fullmatch(" ".join(text.split())):
        number = float(found[1].replace(",", "."))
        if 0 < number <= 100:
            return round(number / 100, 12) if found[2] or number > 1 else number
    raise ValueError(f"'{text}' is not a share above 0 and up to 100%. Write it like 99% or 0.99.")


def as_budget(budget: Budget | str | float) -> Budget:
    """From Python, also bytes as a whole number, or a share below 1."""
    if isinstance(budget, float) and 0 < budget < 1:
        return Budget(share=budget)
    try:
        return budget if isinstance(budget, Budget) else Budget.parse(str(budget))
    except ValueError as error:
        raise BlobtoolError(str(error)) from error


def as_share(share: float | str) -> float:
    try:
        return parse_share(share if isinstance(share, str) else f"{share:.9f}")
    except ValueError as error:
        raise BlobtoolError(str(error)) from error
