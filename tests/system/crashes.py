"""Real processes under traffic, through kills, database crashes and full disks. Linux only."""

import random
import resource
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, create_engine, text

from blobtool.client import read_token
from tests.service.servers import Postgres, Seaweed, wait_until
from tests.system.processes import Api, Process, Worker
from tests.system.traffic import Traffic, webhook_listener

PACE = {"lease_seconds": 3, "tick_seconds": 0.5}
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
