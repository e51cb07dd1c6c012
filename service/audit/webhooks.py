"""The webhooks that admins have set."""

import base64
import secrets

from sqlalchemy import select

from blobtool.api.access import Delivery, IssuedWebhook, NewWebhook, Webhook
from blobtool.api.common import Page
from service.audit.events import record
from service.audit.tables import DeliveryRow, WebhookRow
from service.core.context import Transaction
from service.core.errors import NotFound, ServiceError
from service.core.paging import Paging, page_of, shown_as, view

SECRET_PREFIX = "whsec_"


def add_webhook(tx: Transaction, wanted: NewWebhook) -> IssuedWebhook:
    if wanted.url.username or wanted.url.password:
        raise ServiceError("the URL holds a password. Check each delivery's signature instead.")
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    row = WebhookRow(url=str(wanted.url), events=wanted.events, secret=secret, created_at=tx.now)
    tx.add(row)
    record(tx, "webhook.added", str(row.id), host=wanted.url.host, events=row.events)
    return view(IssuedWebhook, row)


def list_webhooks(tx: Transaction, paging: Paging) -> Page[Webhook]:
    return page_of(tx, select(WebhookRow), WebhookRow.id, paging, shown_as(Webhook))


def delete_webhook(tx: Transaction, webhook_id: int) -> None:
    tx.lock()
    tx.session.delete(_find(tx, webhook_id))
    record(tx, "webhook.deleted", str(webhook_id))


def list_deliveries(tx: Transaction, webhook_id: int, paging: Paging) -> Page[Delivery]:
    query = select(DeliveryRow).where(DeliveryRow.webhook_id == _find(tx, webhook_id).id)
    return page_of(tx, query, DeliveryRow.id, paging, shown_as(Delivery))


def _find(tx: Transaction, webhook_id: int) -> WebhookRow:
    row = tx.session.get(WebhookRow, webhook_id)
    if row is None:
        raise NotFound(f"there is no webhook {webhook_id}. List the webhooks to see their ids.")
    return row
