"""A good and then a bad rollout, through real gateways, to devices that lose links and power."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import cache
from pathlib import Path
from typing import Any

from blobtool.api.access import NewToken
from blobtool.api.rollouts import Phase, RolloutPlan
from blobtool.blob import Blob
from blobtool.client import Client
from blobtool.release import PublicKey
from device_agent.gateway import DeviceConfig, Gateway, GatewayConfig
from device_agent.sim.application import probe_test
from tests.system.flaky_device import FlakyDevice
from tests.system.processes import Api
from tests.system.versions import failing_its_probe, series

OLD_VERSIONS = 5
GATEWAYS = 4
PHASES = [Phase(percent=10, soak_seconds=1), Phase(percent=40), Phase(percent=100)]
RETRIES = 5
"""A power cut during a trial reverts it, which says nothing against the release."""
MOST_ROUNDS = 10


class Site:
    def __init__(self, admin: Client, fleet: dict[str, FlakyDevice], folder: Path) -> None:
        self._admin, self._fleet, self._folder = admin, fleet, folder
        wanted = (NewToken(name=f"gateway-{n}", role="gateway") for n in range(GATEWAYS))
        self._tokens = [admin.tokens.create(token).token for token in wanted]

    def roll_out(self, blob: Blob, retries: int) -> dict[str, Any]:
        rollouts = self._admin.rollouts
        for device in self._fleet.values():
            device.plan_faults()
        plan = RolloutPlan(model="model", version=blob.sha256, phases=PHASES, retries=retries)
        started, number = time.monotonic(), rollouts.start(plan).id
        self._serve_until(lambda: rollouts.get(number).state != "running")
        seconds = round(time.monotonic() - started)
        self.settle()
        rollout = rollouts.get(number)
        counts = {"confirmed", "offered", "reached", "bytes_sent", "bytes_full"}
        return {
            **rollout.model_dump(include={"state", "phase", "reason"}),
            **rollout.progress.model_dump(include=counts),
            "attempts": dict(Counter(f"{a.kind} {a.state}" for a in rollouts.attempts(number))),
            "seconds": seconds,
        }

    def settle(self) -> None:
        """Visit all devices until none has anything left to do.

        After a bad release that includes those with one slot, which must be sent their old model.
        """
        for _ in range(MOST_ROUNDS):
            visits = [visit for gateway in self._gateways() for visit in gateway.run_once()]
            if not any(visit.updates or visit.error for visit in visits):
                return

    def inspect(self, blob: Blob) -> dict[str, int]:
        devices = self._fleet.values()
        return {
            "flash_right": sum(device.model_after_restart() == blob.data for device in devices),
            "service_right": sum(1 for _ in self._admin.devices.list(active=blob.sha256)),
            "flash_violations": sum(device.chip.violation is not None for device in devices),
            "power_cuts": sum(device.power_cuts for device in devices),
            "dropped_links": sum(device.dropped_links for device in devices),
        }

    def _gateways(self) -> Iterator[Gateway]:
        for number, token in enumerate(self._tokens):
            names = list(self._fleet)[number::GATEWAYS]
            config = GatewayConfig(
                server=self._admin.server,
                state=self._folder / f"gateway-{number}",
                devices=[DeviceConfig(port=f"sim://{name}", name=name) for name in names],
                concurrency=4,
            )
            yield Gateway(config, token, connect=lambda d: self._fleet[str(d.name)].open())

    def _serve_until(self, condition: Callable[[], bool]) -> None:
        gateways, deadline = list(self._gateways()), time.monotonic() + 240 + 2 * len(self._fleet)
        with ThreadPoolExecutor(GATEWAYS) as pool:
            running = [pool.submit(gateway.run) for gateway in gateways]
            try:
                while not condition() and time.monotonic() < deadline:
                    if wait(running, 0.25, FIRST_COMPLETED).done:
                        break
            finally:
                for gateway in gateways:
                    gateway.stop()
        for ended in running:
            ended.result()


def run(folder: Path, count: int, seed: int, models: list[Path]) -> dict[str, Any]:
    *old, new = series(models, OLD_VERSIONS + 1)
    bad = failing_its_probe(new)
    self_test = cache(probe_test(None, print))  # A real runtime, once for each distinct blob.
    assert not self_test(bad.data), "the spoilt model still gives its probe's output"
    pace = {"poll_seconds": max(1, count // 100), "tick_seconds": 0.25}
    with Api(folder / "data", **pace) as api, api.admin() as admin:
        for blob in (*old, new, bad):
            admin.versions.push("model", blob.data)
        key = PublicKey.parse(admin.releases.signing_key().public_key.encode())
        fleet = {
            f"d{n}": FlakyDevice(seed * 10**6 + n, old[n % OLD_VERSIONS], key, self_test)
            for n in range(count)
        }
        site = Site(admin, fleet, folder)
        site.settle()
        versions = {"versions before": len(admin.fleet().versions)}
        good = versions | site.roll_out(new, RETRIES) | site.inspect(new)
        return {"good": good, "bad": site.roll_out(bad, 0) | site.inspect(new)}


def shortfalls(results: dict[str, Any], count: int) -> list[str]:
    good, bad = results["good"], results["bad"]
    wanted = {
        "the rollout completes": (good["state"], good["confirmed"]) == ("completed", count),
        "every flash holds the new model": good["flash_right"] == count,
        "the bad release halts in phase 1": (bad["state"], bad["phase"]) == ("halted", 1),
        "it reaches nobody beyond phase 1": bad["offered"] <= bad["reached"] < count,
        "every device is back on its old model": bad["flash_right"] == count,
        "the service knows what each runs": good["service_right"] == bad["service_right"] == count,
        "no rule of the flash is broken": not bad["flash_violations"],
    }
    return [claim for claim, holds in wanted.items() if not holds]
