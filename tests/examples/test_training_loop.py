import json
import subprocess
import sys

import numpy as np
import pytest

from blobtool.blob import load_blob
from blobtool.runtimes import predict
from blobtool.training import merge
from device_agent.sim import serve_in_thread
from device_agent.sim.spec import lay_out
from examples.training_loop import DIGITS, VIEWS, new_device, share_out_digits
from tests.support import ROOT, need_module, run


@pytest.mark.long
def test_the_merge_of_three_devices_comes_back_as_a_delta_and_beats_the_base(tmp_path):
    need_module("onert")
    folder, script = tmp_path / "the loop", ROOT / "examples" / "training_loop.py"
    printed = subprocess.check_output([sys.executable, script, "--keep", folder], text=True)
    table = [line.replace(",", "").replace("%", "").split() for line in printed.splitlines()[-4:]]
    rows = {name: list(map(float, figures)) for name, *figures in table}
    base = load_blob(folder / "base.circle")
    children = {name: load_blob(folder / f"{name}.circle") for name in DIGITS}
    merged = merge(base, list(children.values()), [VIEWS * count for count in DIGITS.values()])

    for name in DIGITS:
        before, after, up, down, whole = rows[name]
        assert after > before
        assert up == (folder / f"{name}.ckpt").stat().st_size
        assert 0 < down < up < whole == len(merged.data)
        device = new_device(folder, name)
        (layout,), _ = lay_out(device.spec)
        slot = (folder / f"{name}.flash").read_bytes()[layout.first_slot[0] :][: len(merged.data)]
        assert slot == merged.data
    x, y = share_out_digits(tmp_path)[name]
    assert 100 * np.mean(predict(slot, x) == y) == pytest.approx(after, abs=0.051)
    assert rows["mean"][1] > rows["mean"][0] + 10

    # What the device trained has survived the update, still tagged with the old base.
    with serve_in_thread(device) as port:
        options = "--port", port, "--base", folder / "base.circle", "-o", tmp_path / "own.blob"
        pulled = json.loads(run("blob-agent", "pull", *options, "--json").stdout)
    assert (pulled["base"], pulled["sha256"]) == (base.sha256, children[name].sha256)
    assert (pulled["steps"], pulled["samples"]) == (80, 240)
