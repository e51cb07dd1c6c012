"""The webhooks that admins have set."""

import base64
import secrets

from sqlalchemy import select

from blobtool.api.access import Delivery, IssuedWebhook, NewWebhook, Webhook
from blobtool.api.common import Page
from service.audit.service import record
from service.core.context import Work
from service.core.errors import NotFound, ServiceError
from service.core.paging import Paging, page_of, shown_as, view
from service.webhooks.tables import DeliveryRow, WebhookRow

SECRET_PREFIX = "whsec_"


def add_webhook(work: Work, wanted: NewWebhook) -> IssuedWebhook:
    if wanted.url.username or wanted.url.password:
        raise ServiceError("the URL holds a password. Check each delivery's signature instead.")
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    row = WebhookRow(url=str(wanted.url), events=wanted.events, secret=secret, created_at=work.now)
    work.add(row)
    record(work, "webhook.added", str(row.id), host=wanted.url.host, events=row.events)
    return view(IssuedWebhook, row)


def list_webhooks(work: Work, paging: Paging) -> Page[Webhook]:
    return page_of(work, select(WebhookRow), WebhookRow.id, paging, shown_as(Webhook))


def delete_webhook(work: Work, webhook_id: int) -> None:
    work.lock()
    work.session.delete(_find(work, webhook_id))
    record(work, "webhook.deleted", str(webhook_id))


def list_deliveries(work: Work, webhook_id: int, paging: Paging) -> Page[Delivery]:
    query = select(DeliveryRow).where(DeliveryRow.webhook_id == _find(work, webhook_id).id)
    return page_of(work, query, DeliveryRow.id, paging, shown_as(Delivery))


def _find(work: Work, webhook_id: int) -> WebhookRow:
    row = work.session.get(WebhookRow, webhook_id)
    if row is None:
        raise NotFound(f"there is no webhook {webhook_id}. List the webhooks to see their ids.")
    return row
