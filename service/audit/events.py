"""An event is written in the transaction of its change, so neither exists without the other."""

from fnmatch import fnmatchcase

from sqlalchemy import select

from service.audit.tables import DeliveryRow, EventRow, WebhookRow
from service.core.context import Transaction


def record(tx: Transaction, action: str, subject: str, /, **detail: object) -> None:
    """Log an event, and owe it to every webhook that asks for it."""
    event = EventRow(at=tx.now, actor=tx.actor.name, action=action, subject=subject, detail=detail)
    tx.add(event)
    # The shared lock keeps a webhook from being deleted before its delivery is written.
    hooks = select(WebhookRow).with_for_update(read=True, key_share=True)
    for hook in tx.session.scalars(hooks):
        if any(fnmatchcase(action, pattern) for pattern in hook.events):
            tx.session.add(DeliveryRow(webhook_id=hook.id, event=event.id, due_at=tx.now))
            tx.added_jobs = True
