"""A model as a whole, and freeing the space of what is retired."""

from blobtool.api.common import Name, Page
from blobtool.api.devices import ModelChange
from blobtool.api.registry import Garbage, ModelInfo
from service.api.routing import Call, Paged, allow, new_router
from service.fleet import models
from service.registry import versions
from service.upkeep import garbage

router = new_router("registry")


@router.get("/v1/models", openapi_extra=allow("viewer"))
def list_models(call: Call, paging: Paged) -> Page[ModelInfo]:
    """Each with its number of versions, and the latest."""
    with call.reading() as tx:
        return versions.list_models(tx, paging)


@router.get("/v1/models/{name}", openapi_extra=allow("viewer"))
def get_model(call: Call, name: Name) -> ModelInfo:
    """Its number of versions, and the latest."""
    with call.reading() as tx:
        return versions.get_model(tx, name)


@router.patch("/v1/models/{name}", openapi_extra=allow("publisher"))
def rename_model(call: Call, name: Name, change: ModelChange) -> ModelInfo:
    """Its versions and rollouts follow it. It is refused while a rollout is shipping it."""
    with call.writing() as tx:
        return models.rename_model(tx, name, change.name)


@router.delete("/v1/models/{name}", status_code=204, openapi_extra=allow("admin"))
def remove_model(call: Call, name: Name) -> None:
    """With all its versions. It is refused if the fleet has a use for one of them."""
    with call.writing() as tx:
        models.remove_model(tx, name)


@router.post("/v1/gc", openapi_extra=allow("admin"))
def collect_garbage(call: Call, dry_run: bool = False) -> Garbage:
    """Delete retired versions, their patches, and files that a crash left behind.

    It keeps, and says why, any version that a device runs, tries, is pinned to or is updating from
    or to, and any that an unfinished rollout would roll back to. It also forgets patches whose file
    is missing, so that they are made again.
    """
    return garbage.collect_garbage(call.context, call.principal.actor, dry_run)
