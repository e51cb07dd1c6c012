"""Releases that publishers upload, and those that the service signs."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import ColumnElement, Select, column, func, or_, select, table
from sqlalchemy.orm import aliased

from blobtool.api.common import Page
from blobtool.api.registry import ReleaseInfo, SigningKey
from blobtool.release import Release, sign, verify
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, NotFound, ServiceError
from service.core.paging import Paging, page_of, view
from service.registry.lookup import find_by_hash
from service.registry.signatures import verify_alone
from service.registry.tables import UNSIGNED, ReleaseRow, VersionRow

_UPDATES = table("updates", column("release_id"))
_WAS_OFFERED = or_(ReleaseRow.signed_by == "service", ReleaseRow.id.in_(select(_UPDATES)))


class SignaturePending(Exception):
    """The release is for the signing command, which no transaction may wait for."""

    def __init__(self, release: Release) -> None:
        self.release = release


def upload_release(tx: Transaction, data: bytes) -> ReleaseInfo:
    release = Release.parse(data)
    if release.to_bytes() != data:
        raise ServiceError("other bytes follow the release. Upload the release alone.")
    _check_upload(tx, release)
    tx.invalidate()
    row = release_numbered(tx, release) or insert_release(tx, release, "publisher")
    if row is None or row.withdrawn or Release.parse(row.data).message() != release.message():
        owner = "another blob" if row is None or row.sha256 != subject_of(release) else "a release"
        owner = "a release that was withdrawn," if row and row.withdrawn else owner
        raise Conflict(
            f"sequence number {release.sequence} already belongs to {owner} for this "
            "product and partition. Sign with a higher one."
        )
    return _show([row])[0]


def _check_upload(tx: Transaction, release: Release) -> None:
    if release.key_id is None:
        raise ServiceError("the release is not signed. Sign it with `blobtool sign --key`.")
    if not (release.product + release.partition).isprintable():
        raise ServiceError("the release's product or partition is not text. Sign it again.")
    tx.reach.require_product(release.product)
    if tx.context.publisher_keys:
        verify(release, tx.context.publisher_keys)
    else:
        verify_alone(release)
    own, highest = tx.context.public_key, tx.context.settings.max_floor
    if own and own.id == release.key_id and release.sequence > highest:
        raise ServiceError(
            f"the service must go on numbering with this key, so give a sequence number of at "
            f"most {highest}, or raise BLOB_SERVICE_MAX_FLOOR."
        )
    if release.sha256 is None:
        tx.reach.require_all_models("upload an order")
    elif find_by_hash(tx, release.sha256).size != release.size:
        raise ServiceError("the release gives another size than its blob has. Sign it again.")


def list_releases(tx: Transaction, paging: Paging, sha256: str | None = None) -> Page[ReleaseInfo]:
    query = _within_reach(tx)
    if sha256:
        query = query.where(ReleaseRow.sha256 == sha256)
    return page_of(tx, query, ReleaseRow.id, paging, _show)


def withdraw_release(tx: Transaction, release_id: int) -> ReleaseInfo:
    """Its row stays, because a device may have confirmed its number."""
    tx.invalidate()
    row = tx.session.scalar(_within_reach(tx).where(ReleaseRow.id == release_id))
    if row is None:
        raise NotFound(f"there is no release {release_id}. List the releases to see their ids.")
    if not row.withdrawn:
        row.withdrawn = True
        record(tx, "release.withdrawn", row.product, sha256=row.sha256, sequence=row.sequence)
    return _show([row])[0]


def _within_reach(tx: Transaction) -> Select[ReleaseRow]:
    query = select(ReleaseRow).where(tx.reach.has_product(ReleaseRow.product))
    own = select(VersionRow.sha256).where(tx.reach.has_model(VersionRow.model))
    return query.where(ReleaseRow.sha256.in_(own)) if tx.reach.models else query


def signing_key(tx: Transaction) -> SigningKey:
    if (public := tx.context.public_key) is None:
        raise NotFound("this service holds no key. Publishers sign its releases offline.")
    return SigningKey(key_id=public.id, public_key=public.to_pem().decode())


def order_subject(retired_key: str | None = None) -> str:
    """An order is filed as in its bytes: under the retired key's id, or under zeros."""
    return (retired_key or "").ljust(64, "0")


def subject_of(release: Release) -> str:
    return release.sha256 or order_subject(release.retired_key)


def stored_releases(tx: Transaction, like: Release) -> list[Release]:
    """All of this subject for this product and partition, lowest sequence number first."""
    query = select(ReleaseRow.data).where(*_series(like)[:2], ReleaseRow.sha256 == subject_of(like))
    query = query.where(~ReleaseRow.withdrawn)
    return list(map(Release.parse, tx.session.scalars(query.order_by(ReleaseRow.sequence))))


def numbers_taken(
    tx: Transaction, product: str, partition: str, key_ids: tuple[str, ...]
) -> dict[int, bool]:
    """The sequence numbers that these keys have used, and whether each was withdrawn."""
    query = select(ReleaseRow.sequence, ReleaseRow.withdrawn).where(ReleaseRow.key_id.in_(key_ids))
    return dict(tx.session.execute(query.filter_by(product=product, partition=partition)).all())


def shipped_to(tx: Transaction, model: str) -> set[tuple[str, str]]:
    """The products and partitions that some version of the model has been offered for.

    No upload adds to them: neither a release, nor a copy of another model's blob.
    """
    first = aliased(VersionRow)
    copied = select(first.id).where(first.sha256 == VersionRow.sha256, first.id < VersionRow.id)
    versions = select(VersionRow.sha256).where(VersionRow.model == model, ~copied.exists())
    query = select(ReleaseRow.product, ReleaseRow.partition)
    query = query.where(ReleaseRow.sha256.in_(versions), _WAS_OFFERED)
    return {(product, partition) for product, partition in tx.session.execute(query.distinct())}


def products_given(tx: Transaction, sha256: str) -> set[str]:
    query = select(ReleaseRow.product).where(ReleaseRow.sha256 == sha256, _WAS_OFFERED)
    return set(tx.session.scalars(query))


def release_row(tx: Transaction, wanted: Release, *, exactly: bool = False) -> ReleaseRow:
    """The row for a signed release. For any other, find or make one at its sequence or above."""
    if wanted.signature and (row := release_numbered(tx, wanted)):
        return row
    fitting = select(ReleaseRow).where(
        *_series(wanted),
        ~ReleaseRow.withdrawn,
        ReleaseRow.sha256 == subject_of(wanted),
        ReleaseRow.sequence == wanted.sequence
        if exactly
        else ReleaseRow.sequence >= wanted.sequence,
    )
    # Whoever loses the race for a number looks again.
    while (row := tx.session.scalar(fitting.order_by(ReleaseRow.sequence).limit(1))) is None:
        if exactly and release_numbered(tx, wanted):
            raise Conflict("another request took this sequence number. Try again.")
        lowest = 0 if exactly else last_sequence(tx, wanted) + 1
        release = replace(wanted, sequence=max(wanted.sequence, lowest))
        while not exactly and (taken := release_numbered(tx, release)) and taken.withdrawn:
            release = replace(release, sequence=release.sequence + 1)
        if release.key_id:
            if tx.context.key is None:
                raise SignaturePending(release)
            release = sign(release, tx.context.key)
        insert_release(tx, release, "service")
    return row


def last_sequence(tx: Transaction, release: Release) -> int:
    """Withdrawing a number that was far too high gives the series its room back."""
    counts = ~ReleaseRow.withdrawn | (ReleaseRow.sequence <= tx.context.settings.max_floor)
    highest = select(func.max(ReleaseRow.sequence)).where(*_series(release), counts)
    return tx.session.scalar(highest) or 0


def _series(release: Release) -> list[ColumnElement[bool]]:
    return [
        ReleaseRow.product == release.product,
        ReleaseRow.partition == release.partition,
        ReleaseRow.key_id == (release.key_id or UNSIGNED),
    ]


def release_numbered(tx: Transaction, release: Release) -> ReleaseRow | None:
    query = select(ReleaseRow).where(*_series(release), ReleaseRow.sequence == release.sequence)
    return tx.session.scalar(query)


def insert_release(tx: Transaction, release: Release, signed_by: str) -> ReleaseRow | None:
    facts = {key: getattr(release, key) for key in ("product", "partition", "sequence")}
    facts["sha256"] = subject_of(release)
    facts |= {"key_id": release.key_id or UNSIGNED, "signed_by": signed_by}
    insert = tx.context.database.insert(ReleaseRow).on_conflict_do_nothing()
    insert = insert.values(data=release.to_bytes(), created_at=tx.now, **facts)
    row = tx.session.scalar(insert.returning(ReleaseRow))
    if row is not None:
        record(tx, "release.added", release.product, **facts)
    return row


def _show(rows: Sequence[ReleaseRow]) -> list[ReleaseInfo]:
    return [view(ReleaseInfo, row, key_id=row.key_id or None) for row in rows]
