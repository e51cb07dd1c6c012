"""The job that posts one event to one webhook."""

import base64
import hmac

import httpx

from blobtool.api.access import Event
from service.audit.tables import DeliveryRow, EventRow, WebhookRow
from service.audit.webhooks import SECRET_PREFIX
from service.core.context import Context
from service.core.jobs import claimed, new_job_id
from service.core.paging import view

RETRY_SECONDS = 2, 10, 60, 300, 1800, 7200, 21600, 43200
_TIMEOUT_SECONDS = 10


def deliver(context: Context, delivery_id: int, job: str) -> None:
    with context.writing() as tx:
        if (delivery := claimed(tx, DeliveryRow, delivery_id, job)) is None:
            return
        hook = tx.session.get_one(WebhookRow, delivery.webhook_id)
        event = view(Event, tx.session.get_one(EventRow, delivery.event))
    body = event.model_dump_json().encode()
    error = _post(hook.url, body, _headers(hook.secret, f"event_{event.id}", int(tx.now), body))
    with context.writing() as tx:
        if delivery := claimed(tx, DeliveryRow, delivery_id, job):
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
        with httpx.stream(
            "POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS
        ) as answer:
            return None if answer.is_success else f"it answered {answer.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return f"{type(error).__name__}: {error}"[:200]
