from blobtool.api.common import Name
from blobtool.api.devices import ModelChange
from blobtool.api.registry import ModelInfo
from service.api.routing import Call, allow, new_router
from service.fleet import models as service

router = new_router("registry")


@router.patch("/v1/models/{name}", openapi_extra=allow("publisher"))
def rename_model(call: Call, name: Name, change: ModelChange) -> ModelInfo:
    """Its versions and rollouts follow it. It is refused while a rollout is shipping it."""
    with call.writing() as tx:
        return service.rename_model(tx, name, change.name)


@router.delete("/v1/models/{name}", status_code=204, openapi_extra=allow("admin"))
def remove_model(call: Call, name: Name) -> None:
    """With all its versions. It is refused if the fleet has a use for one of them."""
    with call.writing() as tx:
        service.remove_model(tx, name)
