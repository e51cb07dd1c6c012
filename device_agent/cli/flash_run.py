"""Runs `flash` or `rollback` on one port or several at once, and prints what came of it."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict

import typer

from blobtool.cli.output import note, print_json, printable, warn
from blobtool.errors import BlobtoolError
from device_agent.bench.cache import BlobCache
from device_agent.bench.finder import ModelFinder, OnStage
from device_agent.bench.flashing import Flashed, Flasher, SharedPatches
from device_agent.bench.request import FlashRequest, Payload
from device_agent.cli.options import ChosenPort
from device_agent.cli.progress import progress_bars

_INTERRUPTED = 130

Result = Flashed | BlobtoolError
Results = dict[str, Result]


def flash_all(
    connections: Sequence[ChosenPort],
    request: FlashRequest,
    payload: Callable[[ModelFinder], Payload],
) -> Results:
    cache, patches = BlobCache(), SharedPatches()

    def flash(connection: ChosenPort, show: OnStage) -> Result:
        started = time.monotonic()
        try:
            with connection.open() as device:
                finder = ModelFinder(device, request.partition, cache, show)
                result = Flasher(finder, request, patches).flash(payload(finder))
                result.seconds = round(time.monotonic() - started, 3)
        except BlobtoolError as error:
            return error
        return result

    ports = [connection.port for connection in connections]
    try:
        with progress_bars(ports) as shows:
            jobs = [_start(flash, *job) for job in zip(connections, shows, strict=True)]
            return dict(zip(ports, map(_finish, jobs), strict=True))
    except KeyboardInterrupt:
        note("interrupted. The device is safe; run the same command again to resume.")
        raise typer.Exit(_INTERRUPTED) from None


def _start(
    work: Callable[[ChosenPort, OnStage], Result],
    connection: ChosenPort,
    show: OnStage,
) -> Future[Result]:
    """On a daemon thread, unlike an executor's, so that Ctrl-C need not wait for it."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work(connection, show))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _finish(job: Future[Result]) -> Result:
    while True:
        try:
            return job.result(0.2)  # On Windows, Ctrl-C does not break an endless wait.
        except TimeoutError:
            if job.done():
                return job.result()


def report(results: Results, as_json: bool) -> bool:
    """Print the results, and return whether all went well."""
    several = len(results) > 1
    for port, result in results.items():
        prefix = f"{port}: " * several
        if isinstance(result, BlobtoolError):
            note(f"error: {prefix}{result}")
            continue
        for warning in result.warnings:
            warn(prefix + warning)
        if not as_json:
            print(printable(prefix + _sentence(result)), flush=True)
    succeeded = all(isinstance(result, Flashed) for result in results.values())
    if as_json and (several or succeeded):
        documents = [_document(port, result) for port, result in results.items()]
        print_json({"devices": documents} if several else documents[0])
    return succeeded


def _document(port: str, result: Result) -> dict[str, object]:
    return {"port": port} | (
        asdict(result) if isinstance(result, Flashed) else {"error": str(result)}
    )


def _sentence(result: Flashed) -> str:
    planned = result.state == "planned"
    if result.sha256 is None:
        return "Would send the release." if planned else "The device has carried out the release."
    name = f"{result.sha256[:12]} in partition {result.partition}"
    if result.kind == "none":
        return f"The device already has {name}, so there is nothing to send."
    what = f"a delta from {result.base[:12]}" if result.base else "a full image"
    what = "an encrypted update" if result.kind == "encrypted" else what
    share = f"{result.update_size / result.size:.1%} of the blob's {result.size:,}"
    if planned:
        return f"Would put {name}, as {what}: {result.update_size:,} bytes, {share}."
    resumed = f", resuming at byte {result.resumed_from:,}" * bool(result.resumed_from)
    erases = f" and {result.erases} erase{'s' * (result.erases > 1)}" * bool(result.erases)
    return (
        f"Put {name}, as {what}: {result.update_size:,} bytes, {share}{resumed}. "
        f"{result.state.capitalize()} after {result.seconds:.1f} s{erases}."
    )
