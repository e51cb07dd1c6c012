"""The whole training loop, on three simulated devices: python examples/training_loop.py

Each device fine-tunes the last layers on its own distorted digits, and saves them in its flash.
A gateway uploads them, the service merges them, and the merge goes back as a delta. The receiver,
the link, the gateway and the service are the real ones. Training runs in onert on this computer,
standing in for the device's. It needs: pip install 'blobtool[onert]'
"""

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from blobtool.blob import load_blob
from blobtool.errors import BlobtoolError
from blobtool.release import load_public_key
from blobtool.runtimes import predict
from device_agent.sim import DeviceSpec, PartitionSpec, SimDevice, serve_in_thread

EXAMPLES = Path(__file__).resolve().parent
SCRIPTS = Path(sysconfig.get_path("scripts"))
DIGITS = {"slanted": 50, "low": 40, "blurred": 30}
"""Each device is named for what its sensor does to digits, and has this many to learn from."""
VIEWS = 8
"""How often a device sees each of its digits, with new noise."""

Fleet = dict[str, SimDevice]


def distorted(x: np.ndarray, how: str, random: np.random.Generator) -> np.ndarray:
    images, at = x.reshape(-1, 8, 8), np.arange(8)

    def moved(by: float, width: float = 1) -> np.ndarray:
        """The matrix that moves a line of 8 pixels, and spreads each over a width."""
        return np.maximum(0, 1 - abs(at[:, None] - at - by) / width) / width

    if how == "slanted":
        images = np.stack([images[:, row] @ moved(0.4 * (3.5 - row)).T for row in at], axis=1)
    elif how == "low":
        images = moved(0.8) @ images
    else:
        images = moved(0, 2.5) @ images @ moved(0, 2.5).T
    noisy = images + random.normal(0, 0.05, images.shape)
    return noisy.clip(0, 1).reshape(-1, 64).astype(np.float32)


def share_out_digits(folder: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Write each device's samples. Return the digits that nothing trains on, as each sees them."""
    random, data = np.random.default_rng(0), np.load(EXAMPLES / "digits-test.npz")
    x, y = data["x"][::2], data["y"][::2]  # Upright, and new to the base model.
    *own, unseen = np.split(random.permutation(len(y)), np.cumsum(list(DIGITS.values())))
    for name, rows in zip(DIGITS, own, strict=True):
        seen = rows.repeat(VIEWS)
        np.savez(folder / f"{name}.npz", x=distorted(x[seen], name, random), y=y[seen])
    return {name: (distorted(x[unseen], name, random), y[unseen]) for name in DIGITS}


class Shell:
    """Shows and runs the project's commands in one folder, apart from the user's own settings."""

    def __init__(self, folder: Path) -> None:
        ours = "BLOBTOOL_", "BLOB_SERVICE_", "BLOB_AGENT_"
        self.folder = folder
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self._environment["XDG_CACHE_HOME"] = str(folder / "cache")

    def run(self, line: str) -> Any:
        with self._start(f"{line} --json", subprocess.PIPE) as process:
            output, errors = process.communicate()
        if process.returncode:
            sys.exit(errors.strip())
        return json.loads(output)

    @contextmanager
    def service(self) -> Iterator[None]:
        log = self.folder / "service.log"
        line = "blob-service serve --data service --port 0"
        with log.open("w") as errors, self._start(line, errors) as process:
            try:
                if not (url := process.stdout.readline().strip()):
                    sys.exit(log.read_text())
                self._environment["BLOBTOOL_SERVER"] = url
                self._environment["BLOBTOOL_TOKEN_FILE"] = "service/admin.token"
                yield
            finally:
                process.terminate()

    def _start(self, line: str, errors: Any) -> subprocess.Popen:
        print(f"$ {line.removesuffix(' --json')}", flush=True)
        name, *arguments = line.split()
        streams = {"stdout": subprocess.PIPE, "stderr": errors, "text": True}
        return subprocess.Popen(
            [SCRIPTS / name, *arguments], cwd=self.folder, env=self._environment, **streams
        )


def new_device(folder: Path, name: str) -> SimDevice:
    """It leaves the factory with the base model, and takes only what the service has signed."""
    partition = PartitionSpec(builtin=load_blob(folder / "base.circle").data)
    key = load_public_key(folder / "service" / "signing.pub")
    spec = DeviceSpec(partitions=(partition,), keys=(key,), device_id=name)
    return SimDevice(spec, folder / f"{name}.flash")


def train_on(shell: Shell, name: str, device: SimDevice) -> None:
    """What firmware would do: train the model that it runs, and save a checkpoint in flash."""
    (shell.folder / f"{name}.blob").write_bytes(device.model())
    done = shell.run(
        f"blobtool train {name}.blob --data {name}.npz --checkpoint {name}.ckpt -o {name}.circle"
    )
    checkpoint = (shell.folder / f"{name}.ckpt").read_bytes()
    device.save_local(checkpoint, done["steps"], done["samples"])


def visit(shell: Shell, fleet: Fleet) -> dict[str, Any]:
    """One round of the gateway, and what it did for each device."""
    with ExitStack() as stack:
        ports = " ".join(
            f"--port {stack.enter_context(serve_in_thread(d))}" for d in fleet.values()
        )
        done = shell.run(f"blob-agent gateway --token-file hall.token --state hall --once {ports}")
    return {device["name"]: device for device in done["devices"]}


def accuracy(device: SimDevice, x: np.ndarray, y: np.ndarray) -> float:
    """Of the model that the device finds in its flash after a restart."""
    device.reboot()
    return float((predict(device.model(), x, "onert") == y).mean())


def run_loop(shell: Shell) -> dict[str, dict[str, float]]:
    unseen = share_out_digits(shell.folder)
    (shell.folder / "digits.circle").write_bytes((EXAMPLES / "digits-v1.circle").read_bytes())
    shell.run(
        "blobtool train-config digits.circle --train last3 --optimizer sgd --lr 0.05 -o base.circle"
    )
    with shell.service():
        shell.run("blobtool push base.circle --model digits --label base")
        shell.run("blobtool tokens create hall --role gateway -o hall.token")
        fleet = {name: new_device(shell.folder, name) for name in DIGITS}
        before = {name: accuracy(device, *unseen[name]) for name, device in fleet.items()}
        for name, device in fleet.items():
            train_on(shell, name, device)
        up = visit(shell, fleet)
        shell.run("blobtool versions merge digits base --label merged")
        shell.run("blobtool rollouts start digits merged --phases 100 --soak 0")
        down = visit(shell, fleet)
    return {
        name: {
            "before": before[name],
            "after": accuracy(device, *unseen[name]),
            "up": sum(upload["size"] for upload in up[name]["trained"]),
            "down": sum(update["size"] for update in down[name]["updates"]),
            "blob": len(device.model()),
        }
        for name, device in fleet.items()
    }


def report(results: dict[str, dict[str, float]]) -> None:
    print("\nAccuracy on unseen digits, from each device's flash, and the bytes that moved:")
    print(f"{'Device':8} {'Base':>7} {'Merged':>7} {'Up':>7} {'Down':>7} {'Whole blob':>11}")
    mean = {key: np.mean([row[key] for row in results.values()]) for key in results["low"]}
    line = "{:8} {before:7.1%} {after:7.1%} {up:7,.0f} {down:7,.0f} {blob:11,.0f}"
    for name, row in (results | {"mean": mean}).items():
        print(line.format(name, **row))
    if mean["after"] <= mean["before"]:
        sys.exit("The merge is no better than the base.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for its files")
    keep = parser.parse_args().keep
    try:
        if keep:
            keep.mkdir(parents=True)
        with tempfile.TemporaryDirectory() as scratch:
            report(run_loop(Shell(keep.resolve() if keep else Path(scratch))))
    except (BlobtoolError, OSError) as error:
        sys.exit(f"error: {error}")
