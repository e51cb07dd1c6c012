"""A signed-in browser holds a random secret that stands for a token. Only its hash is kept."""

import hmac

from sqlalchemy import delete

from service.audit.service import record
from service.core.context import Context, Work
from service.core.errors import Unauthorized
from service.tokens.principal import Principal, digest_of, new_token
from service.tokens.service import authenticate
from service.tokens.tables import SessionRow, TokenRow

COOKIE = "blob_session"
LIFETIME_SECONDS = 12 * 3600


def start_session(context: Context, token: str) -> str:
    with context.reading() as work:
        principal = authenticate(work, token)
    principal.require("viewer")
    secret = new_token("bs_")
    with context.writing(principal.actor) as work:
        work.session.execute(delete(SessionRow).where(SessionRow.expires_at <= work.now))
        ends = work.now + LIFETIME_SECONDS
        work.add(SessionRow(digest=digest_of(secret), token_id=principal.id, expires_at=ends))
        record(work, "session.started", principal.name)
    return secret


def principal_of(work: Work, secret: str) -> Principal:
    """A session ends with its token."""
    if session := work.session.get(SessionRow, digest_of(secret)):
        token = work.session.get_one(TokenRow, session.token_id)
        ends = min(session.expires_at, token.expires_at or session.expires_at)
        if work.now < ends and not token.revoked:
            return Principal(token.id, token.name, token.role)
    raise Unauthorized("your session has ended. Sign in again.")


def end_session(work: Work, principal: Principal, secret: str) -> None:
    work.session.execute(delete(SessionRow).where(SessionRow.digest == digest_of(secret)))
    record(work, "session.ended", principal.name)


def form_key(secret: str) -> str:
    """Every form carries it. Another site can neither read it nor work it out."""
    return hmac.new(secret.encode(errors="replace"), b"form", "sha256").hexdigest()
