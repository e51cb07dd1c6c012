"""`blobtool rollouts start`: from options to a plan."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blobtool import values
from blobtool.cli.commands._rollout_views import dry_run_lines, follow, rollout_lines
from blobtool.cli.commands.versions import Ref
from blobtool.cli.output import warn
from blobtool.cli.remote import Answer

if TYPE_CHECKING:
    from blobtool.client import Client

Texts = list[str] | None


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def _halt_option(what: str, default: int) -> Any:
    return _option("PERCENT", f"Halt when more than this share {what}. Default: {default}.")


def start(
    client: "Client",
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help="The model's name.")] = None,
    version: Ref = "latest",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say who would get what, and start nothing.")
    ] = False,
    name: Annotated[str, _option("TEXT", "What to call it.")] = "",
    partition: Annotated[
        str | None, _option("NAME", "By default the one that runs this model or has its name.")
    ] = None,
    tag: Annotated[Texts, _option("NAME", "Devices that have all of these. Repeatable.")] = None,
    any_tag: Annotated[Texts, _option("NAME", "Devices that have one of these.")] = None,
    exclude_tag: Annotated[Texts, _option("NAME", "Devices that have none of these.")] = None,
    where: Annotated[Texts, _option("KEY=VALUE", "An attribute, `product` or `gateway`.")] = None,
    phases: Annotated[str, _option("LIST", "The share reached by each phase.")] = "5,25,100",
    soak: Annotated[str, _option("TIME", "How long to watch a phase before the next.")] = "10m",
    approval: Annotated[
        bool, typer.Option("--approval", help="Each phase after the first waits for `approve`.")
    ] = False,
    window: Annotated[Texts, _option("WHEN", "Like 'mon-fri 22:00-06:00 Europe/Berlin'.")] = None,
    max_concurrent: Annotated[int | None, _option("N", "Updates under way at once.")] = None,
    retries: Annotated[int, _option("N", "Further tries for a device before it counts.")] = 0,
    halt_failed: Annotated[str | None, _halt_option("fail", 10)] = None,
    halt_reverted: Annotated[str | None, _halt_option("revert", 5)] = None,
    halt_silent: Annotated[str | None, _halt_option("go silent", 20)] = None,
    silence: Annotated[str | None, _option("TIME", "What counts as silent. Default: 1h.")] = None,
    guard: Annotated[
        Texts, _option("METRIC", "Halt if it gets worse: confidence:higher, latency_ms:lower:20%.")
    ] = None,
    roll_back: Annotated[
        bool, typer.Option("--roll-back", help="On a halt, take updated devices back at once.")
    ] = False,
    product: Annotated[
        Texts, _option("NAME", "What it may be signed for. By default the target's commonest.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also send it where it is known to answer wrongly.")
    ] = False,
    allow_unknown_tags: Annotated[
        bool, typer.Option("--allow-unknown-tags", help="Exclude tags that no device has yet.")
    ] = False,
    clear: Annotated[
        bool, typer.Option("--clear", help="In place of a model: drop the partition's models.")
    ] = False,
    retire_key: Annotated[
        str | None, _option("KEY", "In place of a model: retire this key, by id or .pub file.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Then follow it, as `watch` does.")
    ] = False,
    timeout: Annotated[str | None, _option("TIME", "With --watch. Such as 30m.")] = None,
) -> Answer:
    """Roll a version out in phases. It halts by itself if devices fail, revert or go silent.

    Without a target it is for every device that can run it, also those that enrol later.

    Example: blobtool rollouts start kws 2.0 --tag lab --phases 10,100 --soak 1h --dry-run
    """
    from blobtool.api.rollouts import RolloutPlan

    tags = {"tags": tag, "any_tags": any_tag, "exclude_tags": exclude_tag}
    limits = {"failed": halt_failed, "reverted": halt_reverted, "silent": halt_silent}
    halt: dict[str, object] = {
        f"{key}_percent": values.percent(text) for key, text in limits.items() if text is not None
    }
    if silence is not None:
        halt["silence_seconds"] = values.seconds(silence)
    plan = RolloutPlan.model_validate(
        {
            **_subject(model, clear, retire_key),
            "products": product or [],
            "force": force,
            "allow_unknown_tags": allow_unknown_tags,
            "version": version,
            "name": name,
            "partition": partition,
            "target": {key: _tags(texts) for key, texts in tags.items()}
            | {"attributes": values.pairs(where)},
            "phases": _phases(phases, values.seconds(soak), approval),
            "windows": [values.window(text) for text in window or ()],
            "max_concurrent": max_concurrent,
            "retries": retries,
            "halt": halt | {"roll_back": roll_back, "metrics": [*map(values.guard, guard or ())]},
        }
    )
    if not dry_run:
        limit = None if timeout is None else values.seconds(timeout)
        started = client.rollouts.start(plan)
        if started.counted_at and not started.progress.target:
            warn("no device matches the target yet. Check its tags, attributes and partition.")
        return follow(client, started, limit) if watch else Answer(started, rollout_lines(started))
    found = client.rollouts.dry_run(plan)
    for warning in found.warnings:
        warn(warning)
    return Answer(found, dry_run_lines(found, plan.action))


def _subject(model: str | None, clear: bool, retire_key: str | None) -> dict[str, object]:
    if (model is not None) + clear + (retire_key is not None) != 1:
        raise typer.BadParameter("give a MODEL, or --clear, or --retire-key: one of the three.")
    if retire_key is None:
        return {"action": "clear"} if clear else {"model": model}
    if not re.fullmatch("[0-9a-fA-F]{16}", retire_key):
        from blobtool.release import load_public_key

        retire_key = load_public_key(Path(retire_key)).id
    return {"action": "retire-key", "key": retire_key.lower()}


def _tags(texts: Texts) -> list[str]:
    """An unset shell variable must not widen the target to the whole fleet."""
    if not all(values.split([text]) for text in texts or ()):
        raise typer.BadParameter("a tag is empty.")
    return values.split(texts)


def _phases(text: str, soak: float, approval: bool) -> list[dict[str, object]]:
    shares = [values.percent(part) for part in values.split([text])]
    return [
        {
            "percent": share,
            "soak_seconds": soak * (number < len(shares)),
            "approval": approval and number > 1,
        }
        for number, share in enumerate(shares, 1)
    ]
