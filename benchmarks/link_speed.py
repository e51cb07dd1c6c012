"""How much of a serial line an update uses, and how long whole updates take on real flash timings.

    python -m benchmarks.link_speed [PAIRS]

All on the simulator: the real C link and receiver behind a modelled 115200-baud line with a 16 ms
round trip. The first two tables run on a simulated clock, so they repeat exactly. The third runs
the `flash` command itself over a pty in real time, and wants a quiet machine.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from blobtool.blob import Blob, PackOptions, load_blob, pack
from blobtool.delta import diff
from blobtool.release import release_of
from blobtool.update import build_update
from device_agent.link import Session
from device_agent.sim import DeviceSpec, LineSettings, SimDevice

LINE = LineSettings(baud=115200, latency=0.016)
LINE_RATE = 11_520
BUFFERS = 256, 768, 4096
SEEDS = 20
TIMED_PAIRS = "kws-int8-head", "kws-int8-full", "resnet-f32-head", "vww-int8-full", "ad-int8-full"
COMMAND_PAIR = "field-ad-int8"
SECTOR, ERASE_SECONDS, PAGE, PAGE_SECONDS = 4096, 0.048, 256, 0.0009


def update_to(blob: Blob, base: Blob | None = None, spare: Blob | None = None) -> bytes:
    release = release_of(blob, "sim", "model").to_bytes()
    return build_update(release, diff(base, blob), target=spare and spare.data, result=blob.data)


def send(device: SimDevice, blob: Blob, update: bytes, line: LineSettings) -> tuple[float, int]:
    """Seconds from opening the port to the model's confirmation, and the erases on the way."""
    port, erases = device.connect(line), device.chip.erases
    session = Session(port)
    session.send(update)
    assert session.wait(None, blob.sha256).state == "confirmed"
    assert device.model() == blob.data
    assert port.rig.overrun == 0
    return port.now(), device.chip.erases - erases


def line_use() -> None:
    blob = pack(random.Random(0).randbytes(100_000), PackOptions(raw=True))
    update = update_to(blob)
    print(f"Share of the line rate for an update of {len(update):,} bytes, with instant flash")
    print(f"{'buffer':>8} {'clean':>8} {'1 in 10,000 damaged: mean':>27} {'worst':>7}")
    for size in BUFFERS:
        lines = [LINE, *(replace(LINE, damage=1e-4, seed=seed) for seed in range(SEEDS))]
        times = [send(SimDevice(DeviceSpec(buffer_size=size)), blob, update, x)[0] for x in lines]
        clean, *damaged = (len(update) / LINE_RATE / seconds for seconds in times)
        print(f"{size:>8} {clean:>8.1%} {statistics.mean(damaged):>27.1%} {min(damaged):>7.1%}")


def reflash_seconds(size: int) -> float:
    """An ideal bootloader: no framing, no latency, and flash work hidden behind the line."""
    flash = -(-size // SECTOR) * ERASE_SECONDS + -(-size // PAGE) * PAGE_SECONDS
    return max(size / LINE_RATE, flash)


def whole_updates(pairs: Path) -> None:
    print("\nSeconds for a whole update on an MX25R6435F, with a 768-byte buffer (erases)")
    names = "blob bytes", "reflash", "full image", "delta", "delta, spare known"
    print(f"{'pair':<18}" + "".join(f"{name:>20}" for name in names))
    for name in TIMED_PAIRS:
        old, new = (load_blob(pairs / name / f"{age}.tflite") for age in ("old", "new"))
        first, cells = update_to(old), []
        for base, spare in (None, None), (old, None), (old, old):
            device = SimDevice(DeviceSpec(buffer_size=768, timed=True))
            for _ in range(2):  # Both slots then hold the old model.
                device.install(first)
            seconds, erases = send(device, new, update_to(new, base, spare), LINE)
            cells.append(f"{seconds:.2f} ({erases})")
        row = f"{len(new.data):,}", f"{reflash_seconds(len(new.data)):.2f}", *cells
        print(f"{name:<18}" + "".join(f"{cell:>20}" for cell in row))


def whole_command(pairs: Path) -> None:
    print(f"\nThe `flash` command on {COMMAND_PAIR}, old to new, in real time")
    names = "update bytes", "its `seconds`", "line used", "process seconds", "line used", "CPU"
    print(f"{'buffer':>8}" + "".join(f"{name:>17}" for name in names))
    for size in BUFFERS[1:]:
        with tempfile.TemporaryDirectory() as folder:
            result, wall, cpu = run_flash(pairs / COMMAND_PAIR, Path(folder), size)
        ideal, seconds = result["update_size"] / LINE_RATE, result["seconds"]
        row = f"{seconds:.2f}", f"{ideal / seconds:.1%}", f"{wall:.2f}", f"{ideal / wall:.1%}"
        row += (f"{cpu:.2f}",)
        print(f"{size:>8}{result['update_size']:>17,}" + "".join(f"{cell:>17}" for cell in row))


def run_flash(pair: Path, folder: Path, buffer_size: int) -> tuple[dict[str, float], float, float]:
    """The command's report, and its process's seconds on the clock and on the processor."""
    agent = str(Path(sys.executable).with_name("blob-agent"))
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    sim = [agent, "sim", "--flash", str(folder / "flash.bin"), f"--buffer-size={buffer_size}"]
    for model, throttle in ("old", []), ("new", ["--baud=115200", "--latency=16"]):
        with subprocess.Popen(sim + throttle, stdout=subprocess.PIPE, text=True) as device:
            assert device.stdout
            flash = [agent, "flash", str(pair / f"{model}.tflite"), "--json", "--port"]
            try:
                flash.append(device.stdout.readline().strip())
                started, spent = time.monotonic(), sum(os.times()[2:4])
                output = subprocess.check_output(flash, env=environment)
                wall, cpu = time.monotonic() - started, sum(os.times()[2:4]) - spent
            finally:
                device.terminate()
    return json.loads(output), wall, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pairs", nargs="?", type=Path, default=Path("../shared/corpus/pairs"))
    pairs = parser.parse_args().pairs
    line_use()
    if not pairs.is_dir():
        sys.exit(f"The other tables need the corpus's pairs, and {pairs} is not a folder.")
    whole_updates(pairs)
    whole_command(pairs)


if __name__ == "__main__":
    main()
