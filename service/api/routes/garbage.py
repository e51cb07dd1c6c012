from blobtool.api.registry import Garbage
from service.api.routing import Call, allow, new_router
from service.upkeep import garbage as service

router = new_router("registry")


@router.post("/v1/gc", openapi_extra=allow("admin"))
def collect_garbage(call: Call, dry_run: bool = False) -> Garbage:
    return service.collect_garbage(call.context, call.principal.actor, dry_run)
