"""The dashboard's pages with 100,000 devices, against 1,000 in the same run, on SQLite.

    python -m benchmarks.fleet.dashboard [--devices 100000]

Times are from the request to the last byte of the page, while a rollout to half the fleet runs.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.fleet import seeding
from tests.system.processes import Api

SMALL = 1000
ROUNDS = 5
_LIST_ONLY = {"x-part": "devices"}
PAGES = {
    "The fleet page": ("/ui/fleet", {}),
    "A late page of devices": ("/ui/fleet?after=d98", _LIST_ONLY),
    "A search with many matches": ("/ui/fleet?search=d9", _LIST_ONLY),
    "A search with none": ("/ui/fleet?search=nowhere", _LIST_ONLY),
    "A search beyond ASCII": ("/ui/fleet?search=москва", _LIST_ONLY),
    "Blocked devices": ("/ui/fleet?health=blocked", _LIST_ONLY),
    "Failing devices": ("/ui/fleet?health=failing", _LIST_ONLY),
    "A device": ("/ui/devices/d500", {}),
    "A model": (f"/ui/models/{seeding.MODEL}", {}),
    "A rollout": ("/ui/rollouts/1", {}),
}


@contextmanager
def signed_in(data: Path, count: int) -> Iterator[httpx.Client]:
    with Api(data) as api, api.admin() as admin:
        hashes = seeding.seed(admin, f"sqlite:///{data}/service.db", count)
        admin.rollouts.start(seeding.plan(hashes[-1], "north", 5, 100))
        with httpx.Client(base_url=api.url, trust_env=False, timeout=60) as browser:
            browser.post("/", data={"token": (data / "admin.token").read_text()})
            yield browser


def milliseconds(browser: httpx.Client, path: str, headers: dict[str, str]) -> float:
    started = time.perf_counter()
    browser.get(path, headers=headers).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--devices", type=int, default=100_000)
    count = parser.parse_args().devices
    with (
        tempfile.TemporaryDirectory() as folder,
        signed_in(Path(folder, "small"), SMALL) as small,
        signed_in(Path(folder, "large"), count) as large,
    ):
        print(f"| Median of {ROUNDS} | {SMALL:,} devices | {count:,} devices | Ratio |")
        print("|---|--:|--:|--:|")
        for name, page in PAGES.items():
            turns = [[milliseconds(one, *page) for one in (small, large)] for _ in range(ROUNDS)]
            few, many = map(statistics.median, zip(*turns, strict=True))
            print(f"| {name} | {few:.0f} ms | {many:.0f} ms | {many / few:.1f}× |")


if __name__ == "__main__":
    main()
