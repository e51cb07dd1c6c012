"""Issuing, checking and revoking tokens. Only their hashes are kept."""

from sqlalchemy import bindparam, or_, select, update

from blobtool.api.access import IssuedToken, NewToken, TokenInfo
from blobtool.api.common import Page
from service.audit.events import record
from service.core.context import Transaction
from service.core.errors import Conflict, Forbidden, NotFound, ServiceError, Unauthorized
from service.core.paging import Paging, page_of, shown_as, view
from service.tokens.principal import Principal, digest_of, new_token, principal_from
from service.tokens.tables import TokenRow

_BY_DIGEST = select(TokenRow.__table__).where(TokenRow.digest == bindparam("digest"))


def authenticate(tx: Transaction, token: str) -> Principal:
    if row := tx.session.connection().execute(_BY_DIGEST, {"digest": digest_of(token)}).first():
        if row.expires_at is not None and row.expires_at <= tx.now:
            raise Unauthorized("the token has expired. Ask an admin for a new one.")
        if not row.revoked:
            return principal_from(row)
    raise Unauthorized("the token is unknown or revoked. Ask an admin for a new one.")


def issue_token(tx: Transaction, wanted: NewToken) -> IssuedToken:
    _check_limits(wanted)
    limits = wanted.model_dump(include={"models", "products", "needs_approval"})
    token = new_token()
    row = TokenRow(
        name=wanted.name,
        role=wanted.role,
        digest=digest_of(token),
        tags=wanted.tags,
        uses_left=wanted.uses,
        expires_at=wanted.expires_in_seconds and tx.now + wanted.expires_in_seconds,
        created_at=tx.now,
        **limits,
    )
    tx.add(row)
    record(tx, "token.issued", row.name, id=row.id, role=row.role, **limits)
    return view(IssuedToken, row, token=token)


def _check_limits(wanted: NewToken) -> None:
    adds_devices = wanted.role in ("enrolment", "gateway")
    if (wanted.uses or wanted.tags) and not adds_devices:
        raise ServiceError("only enrolment and gateway tokens have uses or tags. Leave them out.")
    if adds_devices and (wanted.models or len(wanted.products) > 1):
        raise ServiceError(
            "an enrolment or gateway token can be limited only to one product, which its devices "
            "then are. Make a token for each."
        )
    if wanted.role == "admin" and (wanted.models or wanted.products):
        raise ServiceError("an admin can issue any token, so a limit would not hold. Use operator.")
    if wanted.needs_approval and wanted.role != "operator":
        raise ServiceError("only an operator's rollouts can need approval. Use that role.")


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
