"""Polls from wrk, and the CPU time that a server spends on them. Linux only."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

_SCRIPT = """
math.randomseed(os.time())
request = function()
  local n = math.random({first}, {last})
  return {request}
end
done = function(summary, latency)
  local e = summary.errors
  io.write(string.format("[%d, %f, %f, %f, %f, %d]\\n", summary.requests, summary.duration / 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, latency.max / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    median_ms: float
    p99_ms: float
    worst_ms: float
    errors: int
    cpu_seconds: float

    @property
    def rate(self) -> float:
        return self.requests / self.seconds

    @property
    def cpu_ms(self) -> float:
        return 1000 * self.cpu_seconds / self.requests


def cpu_seconds(pid: int) -> float:
    """Of a process and its children, whether they have ended or not."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0.0
    own = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def poll(url: str, pid: int, request: str, devices: range, connections: int, seconds: int) -> Load:
    """`request` is Lua that makes the request of device `n`, which is drawn at random."""
    wrk = shutil.which("wrk")
    if wrk is None:
        raise SystemExit("This benchmark needs wrk. On Debian: apt-get install wrk")
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(_SCRIPT.format(first=devices[0], last=devices[-1], request=request))
        script.flush()
        options = "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", "-s", script.name
        before = cpu_seconds(pid)
        output = subprocess.run([wrk, *options, url], check=True, capture_output=True, text=True)
    load = Load(*json.loads(output.stdout.splitlines()[-1]), cpu_seconds(pid) - before)
    if load.errors or not load.requests:
        raise SystemExit(f"{load.errors:,} of {load.requests:,} polls of {url} failed.")
    return load
