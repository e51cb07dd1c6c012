"""Browser sessions, and what keeps others from acting in one.

A signed-in browser holds a random secret that stands for a token, and only its hash is kept. A form
must come from the dashboard's own site, with a key that is made from that secret. The headers stop
markup in users' text from running.
"""

import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from sqlalchemy import delete

from service.audit.events import record
from service.core.context import Context, Transaction
from service.core.errors import Forbidden, Unauthorized
from service.tokens.principal import Principal, digest_of, new_token, principal_from
from service.tokens.service import authenticate
from service.tokens.tables import SessionRow, TokenRow

COOKIE = "blob_session"
KEPT = "kept"
"""A field that marks a form as sent after its session had ended. It is shown, not carried out."""
LIFETIME_SECONDS = 12 * 3600
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def start_session(context: Context, token: str) -> str:
    with context.reading() as tx:
        principal = authenticate(tx, token)
    principal.require("viewer")
    secret = new_token("bs_")
    with context.writing(principal.actor) as tx:
        tx.session.execute(delete(SessionRow).where(SessionRow.expires_at <= tx.now))
        ends = tx.now + LIFETIME_SECONDS
        tx.add(SessionRow(digest=digest_of(secret), token_id=principal.id, expires_at=ends))
        record(tx, "session.started", principal.name)
    return secret


def principal_of(tx: Transaction, secret: str) -> Principal:
    """A session ends with its token."""
    if session := tx.session.get(SessionRow, digest_of(secret)):
        token = tx.session.get_one(TokenRow, session.token_id)
        ends = min(session.expires_at, token.expires_at or session.expires_at)
        if tx.now < ends and not token.revoked:
            return principal_from(token)
    raise Unauthorized("your session has ended. Sign in again.")


def end_session(tx: Transaction, principal: Principal, secret: str) -> None:
    tx.session.execute(delete(SessionRow).where(SessionRow.digest == digest_of(secret)))
    record(tx, "session.ended", principal.name)


def form_key(secret: str) -> str:
    """Every form carries it. Another site can neither read it nor work it out."""
    return hmac.new(secret.encode(errors="replace"), b"form", "sha256").hexdigest()


def is_own_site(headers: Mapping[str, str], public_url: str | None) -> bool:
    """Browsers send Sec-Fetch-Site over HTTPS and to loopback, and Origin everywhere."""
    if site := headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    if origin := headers.get("origin"):
        hosts = headers.get("host"), public_url and urlsplit(public_url).netloc
        return origin.partition("://")[2] in hosts
    return True


def require_own_site(headers: Mapping[str, str], public_url: str | None) -> None:
    if not is_own_site(headers, public_url):
        raise Forbidden("this form was sent from another site. Use the dashboard's own pages.")


def require_form_key(secret: str, given: str) -> None:
    if not hmac.compare_digest(form_key(secret).encode(), given.encode(errors="replace")):
        raise Forbidden("this form is from an earlier sign-in, so nothing was done. Send it again.")
