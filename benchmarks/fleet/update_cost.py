"""The API's CPU for a whole update and for an idle poll, against the first release's in one run.

    python -m benchmarks.fleet.update_cost [--devices 150] [--sqlite]

Each has one API process and one worker, on PostgreSQL. A whole update is six requests: the offer,
the download, three reports and the next poll. The two take turns, so they share other load.
"""

import argparse
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import httpx

from benchmarks.fleet.load import cpu_seconds
from tests.service.servers import Postgres, wait_until
from tests.system.processes import Api, Process, as_variables
from tests.system.versions import EXAMPLE, series

TURNS = 10
POLLS_PER_DEVICE = 20


class Site:
    def __init__(self, running: ExitStack, data: Path, settings: dict, count: int) -> None:
        released = data.name == "release"
        self.api = running.enter_context(Api(data, "--no-worker", released=released, **settings))
        worker = data.with_suffix(".log"), "blob-service", "worker", "--data", data
        running.enter_context(Process(*worker, released=released, **as_variables(settings)))
        self.http = running.enter_context(httpx.Client(base_url=self.api.url, trust_env=False))
        self.admin, self.spent = self.api.token_file.read_text().strip(), Counter[str]()
        old, new = series([EXAMPLE], 2)
        for blob in old, new:
            self.ask(self.admin, "POST", "/v1/models/m/versions", content=blob.data)
        key = self.ask(self.admin, "GET", "/v1/signing-key").json()["key_id"]
        partition = {"name": "model", "slot_size": 1 << 20, "active": old.sha256}
        abilities = {"product": "meter", "key_ids": [key], "partitions": [partition]}
        self.tokens = [self._enrol(f"d{number}", abilities) for number in range(count + 1)]
        self.ask(
            self.admin, "POST", "/v1/rollouts", json={"model": "m", "phases": [{"percent": 100}]}
        )
        self.update(self.tokens.pop())  # The patch is made and signed once.

    def ask(self, token: str, method: str, path: str, **options) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}"}
        return self.http.request(
            method, path, headers=headers, timeout=120, **options
        ).raise_for_status()

    def _enrol(self, name: str, abilities: dict) -> str:
        self.ask(self.admin, "POST", "/v1/devices", json={"name": name})
        token = self.ask(self.admin, "POST", f"/v1/devices/{name}/token").json()["token"]
        self.ask(token, "PUT", "/v1/d/status", json={"abilities": abilities})
        return token

    def update(self, token: str) -> None:
        offer = wait_until(lambda: self.ask(token, "GET", "/v1/d/poll").json()["update"])
        self.ask(token, "GET", offer["url"])
        for state in "downloading", "trial", "confirmed":
            self.ask(
                token, "POST", "/v1/d/report", json={"attempt": offer["attempt"], "state": state}
            )
        self.ask(token, "GET", "/v1/d/poll")

    def poll(self, token: str) -> None:
        for _ in range(POLLS_PER_DEVICE):
            self.ask(token, "GET", "/v1/d/poll")

    def take_turn(self, job: str, turn: int) -> None:
        before = cpu_seconds(self.api.process.pid)
        for token in self.tokens[turn::TURNS]:
            getattr(self, job)(token)
        self.spent[job] += cpu_seconds(self.api.process.pid) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--devices", type=int, default=150)
    parser.add_argument("--sqlite", action="store_true")
    options = parser.parse_args()
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        database = dict if options.sqlite else running.enter_context(Postgres()).new_database
        sites = [
            Site(running, folder / n, database(), options.devices) for n in ("release", "today")
        ]
        for job, each in ("update", 1), ("poll", POLLS_PER_DEVICE):
            for turn in range(TURNS):
                for site in sites:
                    site.take_turn(job, turn)
            then, now = (1000 * site.spent[job] / options.devices / each for site in sites)
            print(f"{job:6} {then:6.2f} ms in the release, {now:6.2f} ms today: {now / then:.2f}×")


if __name__ == "__main__":
    main()
