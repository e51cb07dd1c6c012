from fastapi import Request, Response

from blobtool.api.common import Count, Name, Sha256
from blobtool.api.registry import Merge, Version
from service.api.routes.updates import DEVICE_ROLES, ForDevice
from service.api.routes.versions import ALREADY_THERE, answer_with
from service.api.routing import BINARY, Call, allow, new_router, with_upload
from service.fleet import trained as uploads
from service.fleet.device_requests import DeviceRequest
from service.registry import merges
from service.registry.intake import Added, Description

router = new_router("training")


@router.post(
    "/v1/d/trained",
    status_code=201,
    responses=ALREADY_THERE,
    openapi_extra=allow(*DEVICE_ROLES, upload=BINARY),
)
async def upload_trained(
    call: Call,
    request: Request,
    response: Response,
    base: Sha256,
    steps: Count | None = None,
    samples: Count | None = None,
    device: ForDevice = None,
) -> Version:
    """A checkpoint or a blob, trained from `base`, which the device must have run."""

    def keep(data: bytes) -> Added:
        with call.reading() as tx:
            row = DeviceRequest.by(tx, call.principal, device).device
            model = uploads.base_for(tx, row, base).model
        about = Description(model, origin="device", device=row.name, steps=steps, samples=samples)
        return uploads.upload_trained(call.context, call.principal.actor, data, base, about)

    limit = call.context.settings.max_trained_bytes
    return answer_with(response, await with_upload(request, limit, keep))


@router.post(
    "/v1/models/{name}/merges",
    status_code=201,
    responses=ALREADY_THERE,
    openapi_extra=allow("publisher"),
)
def merge_versions(call: Call, response: Response, name: Name, wanted: Merge) -> Version:
    """Combine the weights that devices trained from one base into a new version."""
    added = merges.merge_versions(call.context, call.principal.actor, name, wanted)
    return answer_with(response, added)
