import time
from typing import TYPE_CHECKING, Annotated

import typer

from blobtool import values
from blobtool.cli.commands import _rollout_start
from blobtool.cli.commands._device_views import attempt_listing
from blobtool.cli.commands._rollout_views import follow, rollout_lines, rollout_listing
from blobtool.cli.remote import Answer, Limit, group, remote
from blobtool.text import counted

if TYPE_CHECKING:
    from blobtool.api.rollouts import Rollout, RolloutAction
    from blobtool.client import Client

app = group(
    "Bring a version to the fleet in phases, and steer or undo that.",
    "blobtool rollouts start kws 2.0 --dry-run",
)
app.command()(remote(_rollout_start.start))

Id = Annotated[int, typer.Argument(metavar="ID", min=1, help="As `rollouts list` shows it.")]

_COUNT_SECONDS = 120
_ACTIONS: dict["RolloutAction", str] = {
    "pause": "Offer it to no more devices for now. Downloads under way finish.",
    "resume": "Go on after a pause or a halt. The trouble so far is forgiven.",
    "approve": "Start the phase that waits for approval, or pass one whose guard lacks readings.",
    "retry": "Offer it again to the devices that failed, reverted or went silent.",
    "abort": "End it for good. Updated devices keep the version.",
}


@app.command("list")
@remote
def list_rollouts(
    client: "Client",
    state: Annotated[str | None, typer.Option(help="Such as running or halted.")] = None,
    limit: Limit = 100,
) -> Answer:
    """List rollouts, newest first.

    Example: blobtool rollouts list --state halted
    """
    return rollout_listing(client.rollouts.list(state), limit)


@app.command()
@remote
def show(client: "Client", id: Id) -> Answer:
    """Show how far a rollout has come, and what it waits for or why it halted.

    Example: blobtool rollouts show 1
    """
    return _shown(client.rollouts.get(id))


@app.command()
@remote
def watch(
    client: "Client",
    id: Id,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 30m.")] = None,
) -> Answer:
    """Follow a rollout while it runs. Exits with 0 only if it completes.

    A rollout that was rolled back gives 1, even when every device has gone back.

    Example: blobtool rollouts watch 1 --timeout 2h
    """
    limit = None if timeout is None else values.seconds(timeout)
    return follow(client, client.rollouts.get(id), limit)


@app.command()
@remote
def attempts(
    client: "Client",
    id: Id,
    state: Annotated[str | None, typer.Option(help="Such as failed, reverted or silent.")] = None,
    limit: Limit = 100,
) -> Answer:
    """List what a rollout has offered to each device, and what came of it.

    Example: blobtool rollouts attempts 1 --state reverted
    """
    return attempt_listing(client.rollouts.attempts(id, state), limit)


def _add_action(action: "RolloutAction", summary: str) -> None:
    def act(client: "Client", id: Id) -> Answer:
        return _shown(client.rollouts.act(id, action))

    app.command(action, help=f"{summary}\n\nExample: blobtool rollouts {action} 1")(remote(act))


for _action, _summary in _ACTIONS.items():
    _add_action(_action, _summary)


@app.command("roll-back")
@remote
def roll_back(
    client: "Client",
    id: Id,
    to: Annotated[
        str | None, typer.Option(metavar="VERSION", help="By default, what each ran before.")
    ] = None,
) -> Answer:
    """End a rollout and take its devices back, by delta under a new sequence number.

    It exits with 1 if a device has no way back, and says what to sign or push.

    Example: blobtool rollouts roll-back 1
    """
    rollout = client.rollouts.roll_back(id, to)
    deadline = time.monotonic() + _COUNT_SECONDS
    while rollout.counted_at is None and time.monotonic() < deadline:
        time.sleep(1)
        rollout = client.rollouts.get(id)
    failure = None
    if rollout.counted_at is None:
        failure = "it is not known yet whether every device can go back. Is a worker running?"
    elif stranded := rollout.progress.stranded:
        failure = f"{counted(stranded, 'device')} cannot go back: {rollout.stranded[0].reason}."
    others = rollout.model_copy(update={"stranded": rollout.stranded[bool(failure) :]})
    return Answer(rollout, rollout_lines(others))._replace(failure=failure)


def _shown(rollout: "Rollout") -> Answer:
    return Answer(rollout, rollout_lines(rollout))
