"""Tokens, the audit log and webhooks."""

from blobtool.api.access import (
    Delivery,
    Event,
    Identity,
    IssuedToken,
    IssuedWebhook,
    NewToken,
    NewWebhook,
    TokenInfo,
    Webhook,
)
from blobtool.api.common import Id, Line, Page
from service.api import event_search
from service.api.routing import Call, Paged, allow, new_router
from service.audit import webhooks
from service.core.paging import view
from service.tokens import service as tokens
from service.tokens.principal import ROLES

tokens_router = new_router("tokens")
audit_router = new_router("audit")
webhooks_router = new_router("webhooks")


@tokens_router.get("/v1/whoami", openapi_extra=allow(*ROLES))
def whoami(call: Call) -> Identity:
    """The name and the role of the caller's token."""
    return view(Identity, call.principal)


@tokens_router.post("/v1/tokens", status_code=201, openapi_extra=allow("admin"))
def issue_token(call: Call, wanted: NewToken) -> IssuedToken:
    """The token is shown once. Only its hash is stored."""
    with call.writing() as tx:
        return tokens.issue_token(tx, wanted)


@tokens_router.get("/v1/tokens", openapi_extra=allow("admin"))
def list_tokens(call: Call, paging: Paged) -> Page[TokenInfo]:
    """Their names, roles and limits, without their secrets."""
    with call.reading() as tx:
        return tokens.list_tokens(tx, paging)


@tokens_router.delete("/v1/tokens/{id}", status_code=204, openapi_extra=allow("admin"))
def revoke_token(call: Call, id: Id) -> None:
    """It takes effect on the next request."""
    with call.writing() as tx:
        tokens.revoke_token(tx, id)


@audit_router.get("/v1/audit", openapi_extra=allow("admin"))
def list_events(
    call: Call,
    paging: Paged,
    action: Line | None = None,
    subject: Line | None = None,
    search: Line | None = None,
) -> Page[Event]:
    """The audit log. `action` may end in `*`. Each word of `search` must be in the event.

    These are the actions, here and for webhooks:

    - `rollout.` started, advanced, awaiting_approval, approved, halted, paused, resumed, retried,
      reopened, overtaken, woke, completed, aborted, rolled_back
    - `device.` added, import_started, imported, enrolled, registered, changed, pinned, unpinned,
      token_issued, revoked, reinstated, deleted
    - `version.` added, changed, retired, restored
    - `release.` added, withdrawn, discarded
    - `model.` renamed, removed
    - `session.` started, ended
    - `signing.` failed, recovered
    - `encryption_key.` added, removed
    - `fleet.` restored, resumed
    - `token.` issued, revoked
    - `webhook.` added, deleted
    - `garbage.` collected
    """
    with call.reading() as tx:
        return event_search.list_events(
            tx, paging, event_search.events_matching(action, subject, search)
        )


@webhooks_router.post("/v1/webhooks", status_code=201, openapi_extra=allow("admin"))
def add_webhook(call: Call, wanted: NewWebhook) -> IssuedWebhook:
    """Have the events of the audit log posted to a URL.

    Redirects are not followed, and the worker's `HTTPS_PROXY` and `ALL_PROXY` apply. Recognize a
    repeat by the header `webhook-id`, because the body's `id` can come again after a restore.
    """
    with call.writing() as tx:
        return webhooks.add_webhook(tx, wanted)


@webhooks_router.get("/v1/webhooks", openapi_extra=allow("admin"))
def list_webhooks(call: Call, paging: Paged) -> Page[Webhook]:
    """Their URLs and patterns, without their secrets."""
    with call.reading() as tx:
        return webhooks.list_webhooks(tx, paging)


@webhooks_router.delete("/v1/webhooks/{id}", status_code=204, openapi_extra=allow("admin"))
def delete_webhook(call: Call, id: Id) -> None:
    """Nothing more is posted to it."""
    with call.writing() as tx:
        webhooks.delete_webhook(tx, id)


@webhooks_router.get("/v1/webhooks/{id}/deliveries", openapi_extra=allow("admin"))
def list_deliveries(call: Call, id: Id, paging: Paged) -> Page[Delivery]:
    """Each event that the webhook was due, with its tries and last error."""
    with call.reading() as tx:
        return webhooks.list_deliveries(tx, id, paging)
