from blobtool.api.access import Event
from blobtool.api.common import Line, Page
from service.api import event_search
from service.api.routing import Call, Paged, allow, new_router

router = new_router("audit")


@router.get("/v1/audit", openapi_extra=allow("admin"))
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
