from blobtool.api.access import Delivery, IssuedWebhook, NewWebhook, Webhook
from blobtool.api.common import Id, Page
from service.api.routing import Call, Paged, allow, new_router
from service.audit import webhooks as service

router = new_router("webhooks")


@router.post("/v1/webhooks", status_code=201, openapi_extra=allow("admin"))
def add_webhook(call: Call, wanted: NewWebhook) -> IssuedWebhook:
    """Have the events of the audit log posted to a URL.

    Redirects are not followed, and the worker's `HTTPS_PROXY` and `ALL_PROXY` apply. Recognize a
    repeat by the header `webhook-id`, because the body's `id` can come again after a restore.
    """
    with call.writing() as tx:
        return service.add_webhook(tx, wanted)


@router.get("/v1/webhooks", openapi_extra=allow("admin"))
def list_webhooks(call: Call, paging: Paged) -> Page[Webhook]:
    """Their URLs and patterns, without their secrets."""
    with call.reading() as tx:
        return service.list_webhooks(tx, paging)


@router.delete("/v1/webhooks/{id}", status_code=204, openapi_extra=allow("admin"))
def delete_webhook(call: Call, id: Id) -> None:
    """Nothing more is posted to it."""
    with call.writing() as tx:
        service.delete_webhook(tx, id)


@router.get("/v1/webhooks/{id}/deliveries", openapi_extra=allow("admin"))
def list_deliveries(call: Call, id: Id, paging: Paged) -> Page[Delivery]:
    """Each event that the webhook was due, with its tries and last error."""
    with call.reading() as tx:
        return service.list_deliveries(tx, id, paging)
