"""A rollout to a fleet on five versions through dropped links and power cuts, and then a bad one.

    python -m benchmarks.fleet.rollout [--devices 1000] [--seed 1] [MODEL ...]

The service is a real process. Real gateways reach each simulated device over the real C link, on
a line that also damages one byte in 10,000. The seed fixes each device's faults, though not the
order in which threads run. It exits with 1 if any flash ends with the wrong model.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.fleet.devices import FlakyDevice
from benchmarks.fleet.versions import EXAMPLE, failing_its_probe, series
from blobtool.api.access import NewToken
from blobtool.api.rollouts import Phase, Rollout, RolloutPlan
from blobtool.blob import Blob
from blobtool.client import Client
from blobtool.release import PublicKey
from device_agent.gateway import DeviceConfig, Gateway, GatewayConfig
from device_agent.sim.self_test import probe_test
from tests.system.processes import Api

OLD_VERSIONS = 5
GATEWAYS = 4
PHASES = [Phase(percent=10, soak_seconds=1), Phase(percent=40), Phase(percent=100)]
RETRIES = 5
"""A power cut during a trial reverts it, which says nothing against the release."""

Fleet = dict[str, FlakyDevice]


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
        with _gateways(admin, fleet, folder) as wait_until:
            wait_until(lambda: admin.fleet().devices == count)
            versions = len(admin.fleet().versions)
            good = _roll_out(admin, fleet, new, RETRIES, wait_until)
        good |= {"versions": versions} | _inspect(admin, fleet, new)
        with _gateways(admin, fleet, folder) as wait_until:
            halted = _roll_out(admin, fleet, bad, 0, wait_until)
        return {"good": good, "bad": halted | _inspect(admin, fleet, new)}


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


@contextmanager
def _gateways(admin: Client, fleet: Fleet, folder: Path) -> Iterator[Callable[..., None]]:
    """Yields a function that waits for a condition, and fails at once if a gateway does."""
    gateways = []
    for number in range(GATEWAYS):
        token = admin.tokens.create(NewToken(name=f"gateway-{number}", role="gateway")).token
        names = list(fleet)[number::GATEWAYS]
        devices = [DeviceConfig(port=f"sim://{name}", name=name) for name in names]
        state = folder / f"gateway-{number}"
        config = GatewayConfig(server=admin.server, state=state, devices=devices, concurrency=4)
        gateways.append(Gateway(config, token, connect=lambda d: fleet[str(d.name)].open()))

    def wait_until(condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 240 + 2 * len(fleet)
        while not condition() and time.monotonic() < deadline:
            for ended in filter(lambda future: future.done(), running):
                ended.result()
            time.sleep(0.25 + len(fleet) / 1000)

    with ThreadPoolExecutor(GATEWAYS) as pool:
        running = [pool.submit(gateway.run) for gateway in gateways]
        try:
            yield wait_until
        finally:
            for gateway in gateways:
                gateway.stop()


def _roll_out(
    admin: Client, fleet: Fleet, blob: Blob, retries: int, wait_until: Callable[..., None]
) -> dict[str, Any]:
    def is_settled(rollout: Rollout) -> bool:
        return rollout.state != "running" and not any(admin.rollouts.attempts(rollout.id, "trial"))

    for device in fleet.values():
        device.power_cuts = device.dropped_links = 0
        device.plan_faults()
    plan = RolloutPlan(model="model", version=blob.sha256, phases=PHASES, retries=retries)
    started, number = time.monotonic(), admin.rollouts.start(plan).id
    wait_until(lambda: is_settled(admin.rollouts.get(number)))
    rollout = admin.rollouts.get(number)
    counts = "confirmed", "reverted", "failed", "offered", "reached", "bytes_sent", "bytes_full"
    return {
        **rollout.model_dump(include={"state", "phase", "reason"}),
        **rollout.progress.model_dump(include=set(counts)),
        "attempts": dict(Counter(f"{a.kind} {a.state}" for a in admin.rollouts.attempts(number))),
        "seconds": round(time.monotonic() - started),
    }


def _inspect(admin: Client, fleet: Fleet, blob: Blob) -> dict[str, int]:
    devices = fleet.values()
    return {
        "flash_right": sum(device.model_after_restart() == blob.data for device in devices),
        "service_right": sum(1 for _ in admin.devices.list(active=blob.sha256)),
        "flash_violations": sum(device.chip.violation is not None for device in devices),
        "power_cuts": sum(device.power_cuts for device in devices),
        "dropped_links": sum(device.dropped_links for device in devices),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", type=Path, default=[EXAMPLE], help="oldest first")
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = run(Path(folder), options.devices, options.seed, options.models)
    for release, figures in results.items():
        print(f"The {release} release, on {options.devices:,} simulated devices")
        print(*(f"  {name:17} {value}" for name, value in figures.items()), sep="\n")
    if untrue := shortfalls(results, options.devices):
        raise SystemExit(f"Not true: {'; '.join(untrue)}.")


if __name__ == "__main__":
    main()
