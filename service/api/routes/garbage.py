from blobtool.api.registry import Garbage
from service.api.routing import Call, allow, new_router
from service.upkeep import garbage as service

router = new_router("registry")


@router.post("/v1/gc", openapi_extra=allow("admin"))
def collect_garbage(call: Call, dry_run: bool = False) -> Garbage:
    """Delete retired versions, their patches, and files that a crash left behind.

    It keeps, and says why, any version that a device runs, tries, is pinned to or is updating from
    or to, and any that an unfinished rollout would roll back to. It also forgets patches whose file
    is missing, so that they are made again.
    """
    return service.collect_garbage(call.context, call.principal.actor, dry_run)
