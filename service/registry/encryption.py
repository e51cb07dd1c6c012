"""Each product's encryption keys. They go in through the API, and never come out of it.

A product has several while its devices change from one to the next, and each device's update is
encrypted for the key that it reports.
"""

from sqlalchemy import select

from blobtool.api.registry import EncryptionKeyInfo, NewEncryptionKey
from blobtool.update import EncryptionKey
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound
from service.core.paging import view
from service.registry.tables import EncryptionKeyRow


def add_key(tx: Transaction, wanted: NewEncryptionKey) -> EncryptionKeyInfo:
    key = EncryptionKey(bytes.fromhex(wanted.secret))
    tx.invalidate()
    row = tx.session.get(EncryptionKeyRow, (wanted.product, key.id))
    if row is None:
        row = EncryptionKeyRow(product=wanted.product, key_id=key.id, secret=key.secret)
        row.created_at = tx.now
        record(tx, "encryption_key.added", tx.add(row).product, key_id=key.id)
    return view(EncryptionKeyInfo, row, warnings=[])


def list_keys(tx: Transaction) -> list[EncryptionKeyInfo]:
    query = select(EncryptionKeyRow).where(tx.reach.has_product(EncryptionKeyRow.product))
    rows = tx.session.scalars(query.order_by(EncryptionKeyRow.product, EncryptionKeyRow.created_at))
    return [view(EncryptionKeyInfo, row, warnings=[]) for row in rows]


def remove_key(tx: Transaction, product: str, key_id: str, allow_plain: bool) -> None:
    tx.invalidate()
    row = tx.session.get(EncryptionKeyRow, (product, key_id))
    if row is None:
        raise NotFound(f"{product} has no encryption key {key_id}. List the keys to see their ids.")
    if key_ids_of(tx, product) == [key_id] and not allow_plain:
        raise Conflict(
            f"this is the last key of {product}, and without one its updates would go out in "
            "clear. Add the next key first, or give --allow-plain."
        )
    tx.session.delete(row)
    record(tx, "encryption_key.removed", product, key_id=key_id)


def key_ids_of(tx: Transaction, product: str) -> list[str]:
    return list(tx.session.scalars(select(EncryptionKeyRow.key_id).filter_by(product=product)))


def load_key(tx: Transaction, product: str, key_id: str) -> EncryptionKey:
    row = tx.session.get(EncryptionKeyRow, (product, key_id))
    if row is None:
        raise Conflict("the product's encryption keys have just changed. Try again.")
    return EncryptionKey(row.secret)
