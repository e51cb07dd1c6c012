"""Authenticated polls that one process answers, against goosebit's in the same run.

    python -m benchmarks.fleet.polls [--rounds 5] [--seconds 5]

Both run on SQLite, uvloop and httptools, with the same number of devices and no update on offer.
Ours checks a token, applies its rate limit and has a rollout in force for the device; goosebit
runs as it comes, without device authentication. It is installed from PyPI into build/goosebit.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from benchmarks.fleet import seeding
from benchmarks.fleet.load import Load, poll
from tests.service.servers import free_port, wait_until
from tests.support import ROOT
from tests.system.processes import Api

DEVICES = range(1, 1001)
CONNECTIONS = 16
GOOSEBIT = "goosebit==0.2.12"
HOME = ROOT / "build" / "goosebit"
_ITS_POLL = 'wrk.format("GET", "/DEFAULT/controller/v1/d" .. n)'
_ITS_REGISTRATION = {
    "id": "",
    "time": "",
    "status": {"result": {"finished": "success"}, "execution": "closed", "details": [""]},
    "data": {"hw_boardname": "meter", "hw_revision": "1", "sw_version": "1.0.0"},
}


def install_goosebit() -> None:
    if not (HOME / "bin" / "aerich").exists():
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        pip = HOME / "bin" / "pip"
        subprocess.run([pip, "install", "-q", GOOSEBIT, "uvloop", "httptools"], check=True)


@contextmanager
def goosebit(folder: Path) -> Iterator[tuple[str, int]]:
    """Through uvicorn, because its own launcher listens on every interface."""
    (migrations,) = HOME.glob("lib/*/site-packages/goosebit/db/migrations")
    (folder / "pyproject.toml").write_text(
        '[tool.aerich]\ntortoise_orm = "goosebit.db.config.TORTOISE_CONF"\n'
        f"location = '{migrations}'\nsrc_folder = '.'\n"
    )
    environment = os.environ | {
        "GOOSEBIT_DB_URI": f"sqlite:///{folder}/goosebit.db",
        "GOOSEBIT_ARTIFACTS_DIR": f"{folder}/artifacts",
        "GOOSEBIT_LOGGING": '{"version": 1, "root": {"level": "WARNING"}}',
    }
    there = {"cwd": folder, "env": environment}
    subprocess.run([HOME / "bin" / "aerich", "upgrade"], check=True, capture_output=True, **there)
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} --loop uvloop --http httptools --no-access-log"
    command = [HOME / "bin" / "uvicorn", "goosebit:app", *options.split(), "--log-level=error"]
    with subprocess.Popen(command, **there) as server:
        try:
            _register_all(url := f"http://127.0.0.1:{port}")
            yield url, server.pid
        finally:
            server.kill()


def _register_all(url: str) -> None:
    def register(number: int) -> httpx.Response | None:
        with suppress(httpx.ConnectError):
            path = f"{url}/DEFAULT/controller/v1/d{number}/configData"
            return client.put(path, json=_ITS_REGISTRATION).raise_for_status()
        return None

    with httpx.Client(trust_env=False, timeout=60) as client:
        for number in DEVICES:
            wait_until(lambda number=number: register(number))


@contextmanager
def ours(folder: Path) -> Iterator[tuple[str, int]]:
    with Api(folder / "data") as api, api.admin() as admin:
        hashes = seeding.seed(admin, f"sqlite:///{folder}/data/service.db", len(DEVICES))
        for tag in "north", "south":
            waiting = seeding.plan(hashes[-1], tag, 100)
            waiting.phases[0].approval = True
            admin.rollouts.dry_run(waiting)
            admin.rollouts.start(waiting)
        yield api.url, api.process.pid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=5)
    options = parser.parse_args()
    install_goosebit()
    loads: dict[str, list[Load]] = {"blob-service": [], "goosebit": []}
    with tempfile.TemporaryDirectory() as name, ours(Path(name)) as us, goosebit(Path(name)) as it:
        for seconds in [2] + [options.seconds] * options.rounds:
            loads["blob-service"].append(poll(*us, seeding.POLL, DEVICES, CONNECTIONS, seconds))
            loads["goosebit"].append(poll(*it, _ITS_POLL, DEVICES, CONNECTIONS, seconds))
    print(f"Medians of {options.rounds} alternating rounds, after one to warm up")
    print(f"{'':12} {'polls/s':>8} {'CPU ms':>7} {'p50 ms':>7} {'p99 ms':>7}")
    figures = []
    for server, (_, *rounds) in loads.items():
        rate, *times = (
            statistics.median(getattr(load, figure) for load in rounds)
            for figure in ("rate", "cpu_ms", "median_ms", "p99_ms")
        )
        print(f"{server:12} {rate:8,.0f}", *(f"{time:7.2f}" for time in times))
        figures.append((rate, times[0]))
    (rate, cpu), (its_rate, its_cpu) = figures
    print(f"{rate / its_rate:.1f}× the polls a second, {its_cpu / cpu:.1f}× per CPU second")


if __name__ == "__main__":
    main()
