"""The job that posts one event to one webhook."""

import base64
import hmac

import httpx
from socksio import SOCKSError

from blobtool.api.access import Event
from blobtool.client.connection import http_client
from blobtool.errors import BlobtoolError
from service.audit.tables import DeliveryRow, EventRow, WebhookRow
from service.audit.webhooks import SECRET_PREFIX
from service.core.context import Context
from service.core.jobs import lock_pending, new_job_id
from service.core.paging import view

RETRY_SECONDS = 2, 10, 60, 300, 1800, 7200, 21600, 43200
_TIMEOUT_SECONDS = 10


def deliver(context: Context, delivery_id: int, job: str) -> None:
    with context.writing() as tx:
        if (delivery := lock_pending(tx, DeliveryRow, delivery_id, job)) is None:
            return
        hook = tx.session.get_one(WebhookRow, delivery.webhook_id)
        event = view(Event, tx.session.get_one(EventRow, delivery.event))
    body = event.model_dump_json().encode()
    error = _post(hook.url, body, _headers(hook.secret, _message_id(event), int(tx.now), body))
    with context.writing() as tx:
        if delivery := lock_pending(tx, DeliveryRow, delivery_id, job):
            _settle(delivery, error, tx.now)


def _settle(delivery: DeliveryRow, error: str | None, now: float) -> None:
    if error is None:
        delivery.state = "delivered"
    elif delivery.tries < len(RETRY_SECONDS):
        delivery.job, delivery.due_at = new_job_id(), now + RETRY_SECONDS[delivery.tries]
    else:
        delivery.state = "failed"
    delivery.tries += 1
    delivery.error = error


def _message_id(event: Event) -> str:
    """Receivers drop an id that they have seen, and after a restore events' numbers come again."""
    return f"event_{event.id}_{event.at:%Y%m%d%H%M%S%f}"


def _headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


def _post(url: str, body: bytes, headers: dict[str, str]) -> str | None:
    """Return what went wrong. Redirects are not followed, and the answer's body is never read."""
    try:
        with (
            http_client(httpx.URL(url), timeout=_TIMEOUT_SECONDS) as client,
            client.stream("POST", url, content=body, headers=headers) as answer,
        ):
            return None if answer.is_success else f"it answered {answer.status_code}"
    except (BlobtoolError, httpx.HTTPError, httpx.InvalidURL, SOCKSError, UnicodeError) as error:
        return f"{type(error).__name__}: {error}"[:200]
