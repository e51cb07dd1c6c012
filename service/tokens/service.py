"""Issuing, checking and revoking tokens. Only their hashes are kept."""

from sqlalchemy import bindparam, or_, select, update

from blobtool.api.access import IssuedToken, NewToken, TokenInfo
from blobtool.api.common import Page
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, Forbidden, NotFound, ServiceError, Unauthorized
from service.core.paging import Paging, page_of, shown_as, view
from service.tokens.principal import Principal, digest_of, new_token
from service.tokens.tables import TokenRow

_BY_DIGEST = select(TokenRow.__table__).where(TokenRow.digest == bindparam("digest"))


def authenticate(tx: Transaction, token: str) -> Principal:
    if row := tx.session.connection().execute(_BY_DIGEST, {"digest": digest_of(token)}).first():
        if row.expires_at is not None and row.expires_at <= tx.now:
            raise Unauthorized("the token has expired. Ask an admin for a new one.")
        if not row.revoked:
            return Principal(row.id, row.name, row.role)
    raise Unauthorized("the token is unknown or revoked. Ask an admin for a new one.")


def issue_token(tx: Transaction, wanted: NewToken) -> IssuedToken:
    if (wanted.uses or wanted.tags) and wanted.role not in ("enrolment", "gateway"):
        raise ServiceError("only enrolment and gateway tokens have uses or tags. Leave them out.")
    token = new_token()
    row = TokenRow(
        name=wanted.name,
        role=wanted.role,
        digest=digest_of(token),
        tags=wanted.tags,
        uses_left=wanted.uses,
        expires_at=wanted.expires_in_seconds and tx.now + wanted.expires_in_seconds,
        created_at=tx.now,
    )
    tx.add(row)
    record(tx, "token.issued", row.name, id=row.id, role=row.role)
    return view(IssuedToken, row, token=token)


def list_tokens(tx: Transaction, paging: Paging) -> Page[TokenInfo]:
    return page_of(tx, select(TokenRow), TokenRow.id, paging, shown_as(TokenInfo))


def revoke_token(tx: Transaction, token_id: int) -> None:
    tx.lock()
    row = tx.session.get(TokenRow, token_id)
    if row is None:
        raise NotFound(f"there is no token {token_id}. List the tokens to see their ids.")
    if row.revoked:
        return
    if row.role == "admin" and not _has_other_admin(tx, row):
        raise Conflict("this is the last admin token. Issue another before revoking it.")
    row.revoked = True
    record(tx, "token.revoked", row.name, id=row.id, role=row.role)


def _has_other_admin(tx: Transaction, row: TokenRow) -> bool:
    others = select(TokenRow.id).where(
        TokenRow.role == "admin",
        TokenRow.id != row.id,
        ~TokenRow.revoked,
        or_(TokenRow.expires_at.is_(None), TokenRow.expires_at > tx.now),
    )
    return tx.session.scalar(others.limit(1)) is not None


def spend_use(tx: Transaction, principal: Principal) -> list[str]:
    """Count one more device against an enrolment or gateway token, and return its tags."""
    row = tx.session.get_one(TokenRow, principal.id)
    if row.uses_left is not None:
        spend = update(TokenRow).where(TokenRow.id == row.id, TokenRow.uses_left > 0)
        spend = spend.values(uses_left=TokenRow.uses_left - 1)
        if tx.session.scalar(spend.returning(TokenRow.id)) is None:
            raise Forbidden("the token has enrolled all the devices it may. Ask for a new one.")
    return row.tags
