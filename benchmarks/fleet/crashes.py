"""Kills the service's processes, restarts its database and fills its disk, in the midst of work.

    python -m benchmarks.fleet.crashes [--kills 20] [--seed 1] [--small-disk DIR]

Afterwards all that was acknowledged must be there, and no job may be left. Linux only. Without
--small-disk, a limit on the size of files stands in for the full disk.
"""

import argparse
import random
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, create_engine, text

from benchmarks.fleet.traffic import Traffic, webhook_listener
from blobtool.client import read_token
from tests.service.servers import Postgres, Seaweed, wait_until
from tests.system.processes import Api, Process, Worker

PACE = {"lease_seconds": 3, "tick_seconds": 0.5}
LARGEST_SMALL_DISK = 256 << 20
_UNFINISHED = """
    SELECT (SELECT count(*) FROM deltas WHERE state != 'ready')
         + (SELECT count(*) FROM deliveries WHERE state != 'delivered')"""

Fault = Callable[[], AbstractContextManager[object]]
"""The service is broken inside the block, and mended after it."""


def single_process(folder: Path, kills: int, seed: int, disk: Path | None = None) -> dict[str, Any]:
    """The default set-up: one process on SQLite and local files."""
    data = (disk or folder) / "data"
    with Api(data, log=folder / "api.log", **PACE) as api:
        faults = [("kill -9", _killed(api))] * kills
        full = (lambda: _filled(disk)) if disk else (lambda: _unable_to_write(api))
        faults += [("full disk", full)] * max(1, kills // 5)
        return _endure([api], f"sqlite:///{data / 'service.db'}", faults, seed)


def cluster(folder: Path, kills: int, seed: int, size: int = 2, s3: bool = True) -> dict[str, Any]:
    """`size` API processes and as many workers, on PostgreSQL."""
    with ExitStack() as running:
        postgres, data = running.enter_context(Postgres()), folder / "data"
        settings = PACE | postgres.new_database()
        settings |= running.enter_context(Seaweed()).new_store() if s3 else {}
        apis = [running.enter_context(Api(data, "--no-worker", **settings)) for _ in range(size)]
        workers = [running.enter_context(Worker(data, **settings)) for _ in range(size)]
        victims = [("kill -9 of an API process", apis), ("kill -9 of a worker", workers)]
        faults: list[tuple[str, Fault]] = []
        for number in range(kills):
            name, processes = victims[number % 2]
            faults.append((name, _killed(processes[number // 2 % size])))
        faults += [("database crash", lambda: _stopped(postgres))] * max(1, kills // 5)
        url = settings["database_url"].replace("postgresql:", "postgresql+psycopg:")
        return _endure(apis, url, faults, seed)


def _endure(
    apis: list[Api], database: str, faults: list[tuple[str, Fault]], seed: int
) -> dict[str, Any]:
    chance, engine = random.Random(seed), create_engine(database, poolclass=NullPool)

    def unfinished() -> int:
        with engine.connect() as connection:
            return connection.scalars(text(_UNFINISHED)).one()

    def wait_for_progress() -> None:
        """A confirmation has passed through an API process, the database and a worker."""
        before = len(traffic.confirmations)
        wait_until(lambda: len(traffic.confirmations) > before)

    with webhook_listener() as (hook, heard):
        traffic = Traffic([api.url for api in apis], read_token(apis[0].token_file), hook)
        interrupted = 0
        with traffic.flowing():
            for _, fault in chance.sample(faults, len(faults)):
                wait_for_progress()
                time.sleep(chance.random())
                interrupted += unfinished()
                with fault():
                    time.sleep(0.5 + chance.random())
            wait_for_progress()
        with suppress(AssertionError):
            wait_until(lambda: not unfinished())
        return {
            "faults": dict(Counter(name for name, _ in faults)),
            "jobs open at a fault": interrupted,
            "requests not answered": traffic.refusals,
            "acknowledged": traffic.acknowledged,
            "stuck": unfinished(),
            "lost": traffic.losses(heard),
            "answered 500": len(traffic.server_errors),
        }


def _killed(process: Process) -> Fault:
    @contextmanager
    def fault() -> Iterator[None]:
        process.kill()
        yield
        process.start()

    return fault


@contextmanager
def _stopped(postgres: Postgres) -> Iterator[None]:
    postgres.stop()
    yield
    postgres.start()


@contextmanager
def _unable_to_write(api: Api) -> Iterator[None]:
    before = resource.prlimit(api.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(api.process.pid, resource.RLIMIT_FSIZE, (1000, before[1]))
    yield
    resource.prlimit(api.process.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def _filled(disk: Path) -> Iterator[None]:
    ballast = disk / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        while file.write(bytes(4096)):
            pass
    yield
    ballast.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=20, help="for each set-up")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--small-disk", type=Path, help="an empty file system that may be filled")
    options = parser.parse_args()
    if options.small_disk and shutil.disk_usage(options.small_disk).total > LARGEST_SMALL_DISK:
        parser.error("--small-disk is filled to the brim, so it must be 256 MiB at most")
    has_s3 = shutil.which("weed") is not None
    store = "S3" if has_s3 else "a shared folder (SeaweedFS's `weed` is not on the PATH)"
    runs = {
        "One process on SQLite": partial(single_process, disk=options.small_disk),
        f"Two API processes and two workers on PostgreSQL and {store}": partial(cluster, s3=has_s3),
    }
    failed = False
    for name, run in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            results = run(Path(folder), options.kills, options.seed)
        print(name, *(f"  {key:22} {value}" for key, value in results.items()), sep="\n")
        failed |= bool(results["lost"] or results["stuck"] or results["answered 500"])
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
