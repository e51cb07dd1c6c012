"""How long a device's write waits while a large spreadsheet is imported, against the release.

    python -m benchmarks.fleet.csv_import [--devices 100000]

The file is imported twice, to add the devices and then to change them all. Meanwhile one of them
sends its status again and again.
"""

import argparse
import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.released.fleet import Http
from tests.service.servers import Postgres
from tests.system.processes import Api


def measure(count: int, released: bool, **database: str) -> tuple[float, float]:
    """The seconds that both imports took, and those of the slowest status."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Api(Path(folder) / "data", released=released, **database) as api,
    ):
        admin = Http(api.url, api.token_file.read_text().strip())
        admin("POST", "/v1/devices", {"name": "d0"})
        device = Http(api.url, admin("POST", "/v1/devices/d0/token")["token"])
        abilities = {"product": "meter", "partitions": [{"name": "model", "slot_size": 1 << 20}]}

        def import_twice() -> None:
            for site in "Oslo", "Turku":
                rows = "".join(f"d{number},eu;lab,{site}\n" for number in range(count))
                admin("POST", "/v1/devices.csv", content=f"name,tags,site\n{rows}", timeout=None)

        started, slowest = time.perf_counter(), 0.0
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(import_twice)
            for boot in itertools.takewhile(lambda _: not importing.done(), itertools.count()):
                status = {"abilities": abilities, "attributes": {"boot": str(boot)}}
                sent = time.perf_counter()
                device("PUT", "/v1/d/status", status)
                slowest = max(slowest, time.perf_counter() - sent)
                time.sleep(0.1)
            importing.result()
        return time.perf_counter() - started, slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--devices", type=int, default=100_000)
    count = parser.parse_args().devices
    with Postgres() as postgres:
        for name, database in ("SQLite", dict), ("PostgreSQL", postgres.new_database):
            for version, released in ("the release", True), ("today", False):
                total, slowest = measure(count, released, **database())
                print(f"{name}, {version}: {total:.1f} s in all, slowest status {slowest:.2f} s")


if __name__ == "__main__":
    main()
