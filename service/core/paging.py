"""Pages that continue from a key, so that the last is as quick as the first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel
from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute

from blobtool.api.common import Page
from service.core.context import Transaction
from service.core.errors import ServiceError

Row = TypeVar("Row")
Item = TypeVar("Item")
Shape = TypeVar("Shape", bound=BaseModel)


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    after: str | None = None


def page_of(
    tx: Transaction,
    query: Select[Row],
    key: InstrumentedAttribute[Any],
    paging: Paging,
    show: Callable[[Sequence[Row]], list[Item]],
) -> Page[Item]:
    """Names go from A to Z, and numbers from the newest down."""
    by_name = key.type.python_type is str
    if paging.after:
        query = query.where(key > paging.after if by_name else key < _number(paging.after))
    query = query.order_by(key if by_name else key.desc()).limit(paging.limit + 1)
    rows = tx.session.scalars(query).all()
    more = len(rows) > paging.limit
    rows = rows[: paging.limit]
    return Page(items=show(rows), next=str(getattr(rows[-1], key.key)) if more else None)


def shown_as(shape: type[Shape]) -> Callable[[Sequence[object]], list[Shape]]:
    """For rows whose columns have the names of the shape's fields."""
    return lambda rows: [view(shape, row) for row in rows]


def view(shape: type[Shape], row: object, **others: object) -> Shape:
    own = {name: getattr(row, name) for name in shape.model_fields if name not in others}
    return shape.model_validate(own | others)


def _number(after: str) -> int:
    if not (after.isascii() and after.isdigit() and len(after) < 19):
        raise ServiceError("`after` is not from this list. Pass the `next` of its last page.")
    return int(after)
