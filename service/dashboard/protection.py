"""What keeps other sites, and markup in users' text, from acting in a signed-in browser."""

import hmac
from collections.abc import Mapping
from urllib.parse import urlsplit

from service.core.errors import Forbidden
from service.dashboard.sessions import form_key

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
