"""Where a page of rows lies in its whole list, for "51–100 of 120" and the page before."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sqlalchemy import Select, false, func
from sqlalchemy.orm import InstrumentedAttribute

from blobtool.api.common import Page
from service.core.context import Transaction
from service.core.paging import Paging

Item = TypeVar("Item")


@dataclass(frozen=True)
class Listing(Generic[Item]):
    items: list[Item]
    first: int
    last: int
    total: int
    next: str | None
    previous: str | None
    """The `after` of the page before, which is empty if that is the first."""


def listing_of(
    tx: Transaction,
    page: Page[Item],
    query: Select[Any],
    key: InstrumentedAttribute[Any],
    paging: Paging,
) -> Listing[Item]:
    """`page` is what `page_of` made of this query, key and paging."""
    after, by_name = paging.after, key.type.python_type is str
    is_before = false() if not after else key <= after if by_name else key >= int(after)
    counts = func.count(key), func.count(key).filter(is_before)
    total, before = tx.session.execute(query.with_only_columns(*counts)).one()
    previous = None
    if before:
        back = query.with_only_columns(key).where(is_before)
        back = back.order_by(key.desc() if by_name else key).offset(paging.limit).limit(1)
        previous = str(tx.session.scalar(back) or "")
    last = min(before + paging.limit, total)
    return Listing(page.items, before + 1, last, total, page.next, previous)
