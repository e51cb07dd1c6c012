from collections.abc import Callable

from blobtool.api.common import Id, Page
from blobtool.api.devices import Attempt, AttemptState
from blobtool.api.rollouts import DryRun, RollBack, Rollout, RolloutPlan, RolloutState, TrendPoint
from service.api.routing import Call, Paged, allow, new_router
from service.fleet import rollouts as service
from service.fleet.dry_run import dry_run

router = new_router("rollouts")


@router.post("/v1/rollouts/dry-run", openapi_extra=allow("publisher"))
def dry_run_rollout(call: Call, plan: RolloutPlan) -> DryRun:
    """What the plan would do. Check `incompatible` and `no_way_back`."""
    return dry_run(call.context, call.principal.actor, plan)


@router.post("/v1/rollouts", status_code=201, openapi_extra=allow("operator"))
def start_rollout(call: Call, plan: RolloutPlan) -> Rollout:
    """The answer's `scope` has the products and partitions that it may be signed for."""
    return service.start_rollout(call.context, call.principal.actor, plan)


@router.get("/v1/rollouts", openapi_extra=allow("viewer"))
def list_rollouts(call: Call, paging: Paged, state: RolloutState | None = None) -> Page[Rollout]:
    """Every rollout, or those in one state."""
    with call.reading() as tx:
        return service.list_rollouts(tx, paging, state)


@router.get("/v1/rollouts/{id}", openapi_extra=allow("viewer"))
def get_rollout(call: Call, id: Id) -> Rollout:
    """Its progress as of `counted_at`, and the `actions` that it can take now."""
    with call.reading() as tx:
        return service.get_rollout(tx, id)


@router.get("/v1/rollouts/{id}/attempts", openapi_extra=allow("viewer"))
def list_attempts(
    call: Call, id: Id, paging: Paged, state: AttemptState | None = None
) -> Page[Attempt]:
    """Each offer that the rollout has made to a device, and what came of it."""
    with call.reading() as tx:
        return service.list_attempts(tx, id, paging, state)


@router.get("/v1/rollouts/{id}/trend", openapi_extra=allow("viewer"))
def get_trend(call: Call, id: Id) -> list[TrendPoint]:
    """The guarded metrics over time."""
    with call.reading() as tx:
        return service.get_trend(tx, id)


@router.post("/v1/rollouts/{id}/roll-back", openapi_extra=allow("operator"))
def roll_back_rollout(call: Call, id: Id, way: RollBack | None = None) -> Rollout:
    """Take its devices back. Then check `stranded` for those that have no way back."""
    back_to = way.to if way else None
    return service.act_on_rollout(call.context, call.principal.actor, id, "roll-back", back_to)


def _endpoint(action: str) -> Callable[..., Rollout]:
    def act(call: Call, id: Id) -> Rollout:
        return service.act_on_rollout(call.context, call.principal.actor, id, action)

    return act


_ACTIONS = {
    "pause": "Stop new offers, and let downloads finish.",
    "resume": "Go on after a pause or a halt. This accepts the failures so far.",
    "approve": "Let it go on when it waits for approval, or for a guard's readings.",
    "retry": "Offer the update again to devices that failed or reverted.",
    "abort": "End it, and leave every device as it is.",
}
for _action, _description in _ACTIONS.items():
    router.post(
        f"/v1/rollouts/{{id}}/{_action}",
        name=f"{_action}_rollout",
        description=_description,
        openapi_extra=allow("operator"),
    )(_endpoint(_action))
