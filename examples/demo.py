"""The whole job in one go: two versions go through the service into three simulated devices.

Two sit behind a gateway. The third runs the firmware's fleet client, and needs none.

usage: python examples/demo.py [--old MODEL --new MODEL] [--folder DIR]

It runs the real commands and prints each one. What they write stays in the folder.
"""

import argparse
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from blobtool.errors import BlobtoolError
from blobtool.runtimes import Runner, installed, random_samples

EXAMPLES = Path(__file__).resolve().parent
MARK = "made-by-the-demo"
"""A file that says that the folder is safe to empty."""
SHOWN = 20
MIB = 1 << 20
NETWORKED = "wifi"
PATIENCE_SECONDS = 240

Json = dict[str, Any]


class Device(NamedTuple):
    name: str
    port: str
    flash: Path


class Shell:
    """Runs the project's commands, away from any service that the user's settings name."""

    def __init__(self, folder: Path) -> None:
        ours = "BLOBTOOL_", "BLOB_SERVICE_", "BLOB_AGENT_"
        self.folder = folder
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self._is_starting, self._exit_code = False, 0
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: object) -> None:
        """Exiting in the middle of a start would leave a child that nothing knows of."""
        self._exit_code = 128 + number
        if not self._is_starting:
            sys.exit(self._exit_code)

    @contextmanager
    def _started(self, words: tuple[object, ...], errors: Any) -> Iterator["subprocess.Popen[str]"]:
        self._is_starting = True
        streams = {"stdout": subprocess.PIPE, "stderr": errors, "text": True}
        with subprocess.Popen(_command(words), env=self.environment, **streams) as process:
            try:
                self._is_starting = False
                if self._exit_code:
                    sys.exit(self._exit_code)
                yield process
            finally:
                _stop(process)

    def export(self, name: str, value: object) -> None:
        print(f"  $ export {name}={shlex.quote(str(value))}")
        self.environment[name] = str(value)

    def ask(self, *words: object) -> Any:
        """Without a word on the screen."""
        with self._started((*words, "--json"), subprocess.PIPE) as process:
            output, errors = process.communicate()
        if process.returncode:
            raise BlobtoolError(errors.strip().removeprefix("error: ") or output)
        return json.loads(output)

    def run(self, *words: object) -> Any:
        print("  $", shlex.join(map(str, words)), flush=True)
        return self.ask(*words)

    @contextmanager
    def background(self, *words: object) -> Iterator[str]:
        """Gives the command's first line, which is its address."""
        print("  $", shlex.join(map(str, words)), "&", flush=True)
        log = self.folder / f"{words[0]}.log"
        with log.open("a") as errors, self._started(words, errors) as process:
            if not process.stdout or not (address := process.stdout.readline().strip()):
                raise BlobtoolError(f"{words[0]} did not start. {log} says why.")
            yield address


def _command(words: tuple[object, ...]) -> list[str]:
    return [str(Path(sys.executable).with_name(str(words[0]))), *map(str, words[1:])]


def _stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()


def empty(folder: Path, models: list[Path]) -> None:
    if any(model.resolve().is_relative_to(folder.resolve()) for model in models):
        raise BlobtoolError(f"the demo empties {folder}. Move the models out of it first.")
    if (folder / MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise BlobtoolError(f"{folder} is in use for something else. Give another --folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()


def start_fleet(shell: Shell, running: ExitStack, blob_size: int) -> list[Device]:
    data = shell.folder / "service"
    shell.export("BLOB_SERVICE_POLL_SECONDS", 1)
    serve = shell.background("blob-service", "serve", "--data", data, "--port", 0)
    shell.export("BLOBTOOL_SERVER", server := running.enter_context(serve))
    shell.export("BLOBTOOL_TOKEN_FILE", data / "admin.token")
    for role in "gateway", "enrolment":
        shell.run("blobtool", "tokens", "create", role, "--role", role, "-o", _token(shell, role))
    joining = "--server", server, "--token-file", _token(shell, "enrolment")
    slots = ["--slot-size", f"{blob_size // MIB + 2}M"] if blob_size > MIB // 2 else []
    devices = []
    tcp = "--listen", "tcp://127.0.0.1:0"
    for name, own in ("serial", ("--listen", "pty")), ("tcp", tcp), (NETWORKED, joining):
        flash = shell.folder / f"{name}.flash"
        options = "--flash", flash, *own, "--trust", data / "signing.pub", *slots
        port = running.enter_context(shell.background("blob-agent", "sim", *options))
        devices.append(Device(name, port, flash))
    return devices


def _token(shell: Shell, role: str) -> Path:
    return shell.folder / f"{role}.token"


def roll_out(shell: Shell, devices: list[Device], blob: Path, number: int) -> list[Json]:
    """Gives each device's update."""
    version = shell.run("blobtool", "push", blob, "--model", "demo", "--label", f"v{number}")
    shell.run("blobtool", "rollouts", "start", "demo", f"v{number}", "--phases", 100, "--soak", 0)
    ports = [
        f"--port={device.name}={device.port}" for device in devices if device.name != NETWORKED
    ]
    options = (
        "--token-file",
        _token(shell, "gateway"),
        "--state",
        shell.folder / "gateway",
        "--once",
    )
    visits = shell.run("blob-agent", "gateway", *options, *ports)["devices"]
    by_name = {visit["name"]: visit for visit in visits}
    for name, visit in by_name.items():
        if version["sha256"] not in visit["active"].values():
            raise BlobtoolError(f"the device {name} did not take version {number}.")
    updates = {name: visit["updates"][-1] for name, visit in by_name.items()}
    updates[NETWORKED] = await_update(shell, NETWORKED, version["sha256"])
    return [updates[device.name] for device in devices]


def await_update(shell: Shell, name: str, sha256: str) -> Json:
    """A device with its own network takes an update at its next poll."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlobtoolError):  # It may not have enrolled yet.
            for attempt in shell.ask("blobtool", "devices", "history", name):
                if (attempt["new"], attempt["state"]) == (sha256, "confirmed"):
                    return {"kind": attempt["kind"], "bytes_sent": attempt["size"]}
        time.sleep(0.5)
    raise BlobtoolError(f"the device {name} did not take its update. blob-agent.log says why.")


def running_model(shell: Shell, device: Device) -> bytes:
    """What the firmware would hand to its runtime: the bytes at the active slot's address."""
    (partition,) = shell.ask("blob-agent", "status", "--port", device.port)["partitions"]
    running = partition["running"]
    with device.flash.open("rb") as flash:
        flash.seek(running["address"] - partition["address"])
        return flash.read(running["size"])


def show_bytes(devices: list[Device], updates: list[list[Json]], sizes: list[int]) -> None:
    print("\nBytes sent to each device, with signatures and any serial link's framing")
    for number, (sent, size) in enumerate(zip(updates, sizes, strict=True), 1):
        for device, update in zip(devices, sent, strict=True):
            count = update["bytes_sent"]
            print(
                f"  version {number}  {device.name:6}  {update['kind']:5}  "
                f"{count:9,} of {size:,}  ({count / size:.1%})"
            )


def show_predictions(devices: list[Device], flashed: list[list[bytes]], own: bool) -> None:
    with np.load(EXAMPLES / "digits-test.npz") as test:
        digits, truth = test["x"][1::2], test["y"][1::2]

    def answers(model: bytes) -> str:
        if own:
            row = runner.predict(model, digits)
            return f"{_spaced(row[:SHOWN])}  {np.mean(row == truth):.1%} of {len(row)} right"
        # A classifier often gives one class for all noise, so its scores show the change better.
        scores = runner.run(model, random_samples(model, 1), dequantize=True)[0].ravel()
        return _spaced(f"{score:.4g}" for score in scores[: SHOWN // 2].astype(float))

    with Runner("tflite-micro" if own and "tflite-micro" in installed() else None) as runner:
        lines = [
            f"  {when:7} {device.name:7} {answers(model)}"
            for when, models in zip(("before", "after"), flashed, strict=True)
            for device, model in zip(devices, models, strict=True)
        ]
    inputs = "slanted digits" if own else "a seeded random input: the first outputs"
    print(f"\nPredictions of {runner.used} from each device's flash, on {inputs}")
    if own:
        print(f"  {'the digit is':15}", _spaced(truth[:SHOWN]))
    print(*lines, sep="\n")


def _spaced(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def demo(folder: Path, models: list[Path], own: bool) -> None:
    empty(folder, models)
    shell, blobs = Shell(folder), [folder / "v1.blob", folder / "v2.blob"]
    print("Pack both versions")
    packed = [shell.run("blobtool", "pack", m, "-o", b) for m, b in zip(models, blobs, strict=True)]
    if packed[0]["sha256"] == packed[1]["sha256"]:
        raise BlobtoolError("OLD and NEW are the same model, so there is no update to show.")
    sizes = [blob["size"] for blob in packed]
    updates, flashed = [], []
    with ExitStack() as running:
        print("\nStart the service, and three simulated devices that trust its key")
        devices = start_fleet(shell, running, max(sizes))
        for number, blob in enumerate(blobs, 1):
            print(f"\nRoll out version {number}")
            updates.append(roll_out(shell, devices, blob, number))
            flashed.append([running_model(shell, device) for device in devices])
            if set(flashed[-1]) != {blob.read_bytes()}:
                raise BlobtoolError(f"a device's flash does not hold {blob}.")
    show_bytes(devices, updates, sizes)
    try:
        show_predictions(devices, flashed, own)
    except BlobtoolError as error:
        print(f"\nAll devices hold the new blob, but it was not run here: {error}")
    serve = os.path.relpath(_command(("blob-service",))[0]), "serve", "--data", folder / "service"
    print("\nNothing is left running. To see this fleet in the dashboard, run")
    print(" ", shlex.join(map(str, serve)))
    print(f"then open http://127.0.0.1:8000 and sign in with {folder / 'service' / 'admin.token'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old", type=Path, help="your model as devices have it")
    parser.add_argument("--new", type=Path, help="its next version")
    parser.add_argument("--folder", type=Path, default=Path("build/demo"))
    options = parser.parse_args()
    if bool(options.old) != bool(options.new):
        parser.error("give both OLD and NEW, or neither.")
    examples = [Path(os.path.relpath(EXAMPLES / f"digits-int8-v{n}.tflite")) for n in (1, 2)]
    models = [options.old.expanduser(), options.new.expanduser()] if options.old else examples
    try:
        demo(options.folder, models, own=not options.old)
    except BlobtoolError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
