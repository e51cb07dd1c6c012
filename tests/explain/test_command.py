import json
from xml.etree import ElementTree

import pytest

from blobtool.blob import load_blob, pack
from blobtool.delta import apply, read_header
from blobtool.explain import compare
from blobtool.explain.plot import draw
from tests.explain.test_comparison import declaring
from tests.support import ROOT, assert_refused, need_module, run

V1, V2 = (ROOT / "examples" / f"digits-v{n}.tflite" for n in (1, 2))


def test_the_table_and_the_warning(tmp_path):
    (tmp_path / "old.blob").write_bytes(declaring(load_blob(V1), 0).data)
    (tmp_path / "new.blob").write_bytes(pack(load_blob(V2).data, keys={"note": "a\x1b[2J"}).data)
    result = run("blobtool", "diff", "old.blob", "new.blob", "-o", "p", cwd=tmp_path)
    size = (tmp_path / "p").stat().st_size
    table = result.stdout.split("\n\n")[0].splitlines()[1:]
    assert sum(int(row.split()[-1].replace(",", "")) for row in table) == size
    assert "changed (frozen!)" in table[0] and "2 unchanged" in table[1]
    assert "Key note: added" in result.stdout and "\x1b" not in result.stdout
    assert result.returncode == 0 and "dense3/weights" in result.stderr


def test_json_link_window_and_plot(tmp_path):
    need_module("matplotlib")
    options = ["--json", "--link", "1kB/s", "--window", "4k", "--plot", "p.png", "-o", "p"]
    report = json.loads(run("blobtool", "diff", V1, V2, *options, cwd=tmp_path).stdout)
    patch = (tmp_path / "p").read_bytes()
    assert (report["size"], report["seconds"]) == (len(patch), len(patch) / 1000)
    assert read_header(patch).window == 4096
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_full_image_of_a_raw_file(tmp_path):
    (tmp_path / "m.pte").write_bytes(b"some other format" * 50)
    assert run("blobtool", "diff", "--full", "--raw", "m.pte", "-o", "p", cwd=tmp_path).stdout
    assert apply(None, (tmp_path / "p").read_bytes()).startswith(b"some other format" * 50)


def test_the_chart_names_layers_and_costs():
    need_module("matplotlib")
    comparison = compare(load_blob(V1), load_blob(V2))
    chart = draw(comparison, "svg").decode()
    assert ElementTree.fromstring(chart).tag.endswith("svg")
    assert "2 FULLY_CONNECTED" in chart and f"{comparison.layers[2].cost:,}" in chart


@pytest.mark.parametrize("arguments", [[V1], [V1, V2, "--full"], [V1, V2, "--link", "fast"]])
def test_wrong_usage(arguments):
    assert run("blobtool", "diff", *arguments).returncode == 2


def test_a_chart_that_cannot_be_drawn_leaves_no_patch(tmp_path):
    result = run("blobtool", "diff", V1, V2, "--plot", "p.gif", "-o", "p", cwd=tmp_path)
    assert_refused(result, ".svg")
    assert not list(tmp_path.iterdir())
