"""Polls with a million devices in PostgreSQL against ten thousand, also while operators work.

    python -m benchmarks.fleet.million [--devices 1000000] [--rounds 5] [--seconds 5]

Each fleet has one API process, one worker, and a PostgreSQL that is started here with its
default settings. Polls come from random devices, one at a time, so that latency is not queueing.
"""

import argparse
import random
import statistics
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import httpx

from benchmarks.fleet import seeding
from benchmarks.fleet.load import Load, cpu_seconds, poll
from tests.service.servers import Postgres, wait_until
from tests.system.processes import Api, Worker

SMALL = 10_000
UPDATES = 300


class DurablePostgres(Postgres):
    def start(self) -> None:
        address = "-h", "127.0.0.1", "-p", str(self.port), "-k", ""
        self.launch([self.program, "-D", "data", *address], **self.user)


class Site:
    def __init__(self, running: ExitStack, folder: Path, count: int) -> None:
        postgres = running.enter_context(DurablePostgres())
        settings, data = postgres.new_database(), folder / f"data-{count}"
        self.count, self.postgres = count, postgres
        self.database = settings["database_url"].rpartition("/")[2]
        self.api = running.enter_context(Api(data, "--no-worker", **settings))
        self.admin = running.enter_context(self.api.admin())
        self.hashes = seeding.seed(self.admin, settings["database_url"], count)
        postgres.execute("CHECKPOINT")
        running.enter_context(Worker(data, **settings))
        self.timings: dict[str, list[float]] = defaultdict(list)

    def poll(self, seconds: int, connections: int = 1) -> Load:
        devices = range(1, self.count + 1)
        return poll(self.api.url, self.api.process.pid, seeding.POLL, devices, connections, seconds)

    def timed(self, name: str, action: Callable[[], object]) -> object:
        started, result = time.perf_counter(), action()
        self.timings[name].append(time.perf_counter() - started)
        return result

    @contextmanager
    def operator_at_work(self) -> Iterator[None]:
        """Starts a rollout to half the fleet, and reads its status five times a second.

        Its first phase waits for approval, so the polls are the same as without it. The worker
        counts its devices all the same.
        """
        plan, stop = seeding.plan(self.hashes[-1], "north", 5, 100), threading.Event()
        plan.phases[0].approval = True

        def operate() -> int:
            time.sleep(0.5)
            number = self.timed("start a rollout", lambda: self.admin.rollouts.start(plan)).id
            while not stop.wait(0.2):
                self.timed("read its status", lambda: self.admin.rollouts.get(number))
            return number

        with ThreadPoolExecutor(1) as pool:
            started = pool.submit(operate)
            try:
                yield
            finally:
                stop.set()
        self.end(started.result())

    def end(self, rollout: int) -> None:
        """Returns when the worker has made its last count, so that the next round is quiet."""
        ended = self.admin.rollouts.act(rollout, "abort")
        now = time.time()
        wait_until(
            lambda: _counted_since(self.admin.rollouts.get(ended.id).counted_at, now - 0.5), 600
        )

    def cpu_ms_of(self, action: Callable[[], int]) -> tuple[float, float]:
        """For each of the things that `action` says it did: the API's, and the database's."""
        pids = self.api.process.pid, self.postgres.process.pid
        before, done = [*map(cpu_seconds, pids)], action()
        time.sleep(1.5)  # Times of last contact are written a tick later.
        api, database = (
            1000 * (cpu_seconds(p) - b) / done for p, b in zip(pids, before, strict=True)
        )
        return api, database

    def update_some(self) -> int:
        """Six requests each: the offer, the download, three reports, and the next poll."""
        with httpx.Client(base_url=self.api.url, trust_env=False, timeout=120) as http:
            for number in random.sample(range(1, self.count // 2), UPDATES):
                http.headers["Authorization"] = f"Bearer {seeding.token_of(number)}"
                offer = wait_until(lambda: http.get("/v1/d/poll").json()["update"])
                http.get(offer["url"]).raise_for_status()
                for state in "downloading", "trial", "confirmed":
                    report = {"attempt": offer["attempt"], "state": state}
                    http.post("/v1/d/report", json=report).raise_for_status()
                http.get("/v1/d/poll").raise_for_status()
        return UPDATES


def _counted_since(counted_at: datetime | None, moment: float) -> bool:
    return counted_at is not None and counted_at.timestamp() >= moment


def compare_latency(small: Site, large: Site, rounds: int, seconds: int) -> None:
    loads: dict[tuple[int, str], list[Load]] = defaultdict(list)
    for site in small, large:
        site.poll(2)
    for _ in range(rounds * seconds):  # Short turns, so that any other load falls on both alike.
        for site in small, large:
            loads[site.count, "quiet"].append(site.poll(1))
    for _ in range(rounds):
        for site in small, large:
            with site.operator_at_work():
                loads[site.count, "rollout"].append(site.poll(seconds))
    print("Poll latency in ms: medians of alternating turns, and the worst poll of all")
    print(f"{'devices':>10} {'':8} {'p50':>7} {'p99':>7} {'worst':>7} {'p50 ratio':>10}")
    base = statistics.median(load.median_ms for load in loads[small.count, "quiet"])
    for (count, state), taken in loads.items():
        median = statistics.median(load.median_ms for load in taken)
        p99, worst = statistics.median(x.p99_ms for x in taken), max(x.worst_ms for x in taken)
        print(f"{count:10,} {state:8} {median:7.2f} {p99:7.2f} {worst:7.1f} {median / base:10.2f}")


def report_costs(site: Site, seconds: int) -> None:
    polls = site.cpu_ms_of(lambda: site.poll(seconds, connections=16).requests)
    plan = seeding.plan(site.hashes[-1], "north", 100)
    site.timed("dry run", lambda: site.admin.rollouts.dry_run(plan, wait=0))
    site.timed("fleet summary", site.admin.fleet)
    number = site.admin.rollouts.start(plan).id
    site.timed(
        "first count", lambda: wait_until(lambda: site.admin.rollouts.get(number).counted_at)
    )
    updates = site.cpu_ms_of(site.update_some)
    site.end(number)
    size = site.postgres.execute(f"SELECT pg_database_size('{site.database}')").fetchone()[0]
    print(f"\n{site.count:,} devices, {size / 1e6:,.0f} MB in the database")
    for name, (api, database) in ("a poll", polls), ("a whole update", updates):
        print(f"  CPU for {name:14} {api:6.2f} ms in the API, {database:6.2f} ms in PostgreSQL")
    for name, taken in site.timings.items():
        print(f"  {name:22} {1000 * statistics.median(taken):6.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--devices", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()
    if options.devices <= SMALL:
        parser.error(f"--devices must be over {SMALL:,}")
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        sites = [Site(running, folder, count) for count in (SMALL, options.devices)]
        compare_latency(*sites, options.rounds, options.seconds)
        for site in sites:
            report_costs(site, options.seconds)


if __name__ == "__main__":
    main()
