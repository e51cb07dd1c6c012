"""`pack`, `unpack` and `inspect`."""

import gzip
import json

import jsonschema
import numpy as np
import pytest
from typer.testing import CliRunner

from blobtool.blob import Manifest, load_blob, pack
from blobtool.cli.frame import build_app
from blobtool.delta import diff
from blobtool.errors import BlobtoolError
from blobtool.release import release_of
from tests.formats.models import pair
from tests.model.tables import build, example, one_layer, tensors_of
from tests.support import ROOT, assert_refused, corpus, need_module, run

OLD, NEW = example("digits-int8-v1.tflite"), example("digits-int8-v2.tflite")
SCHEMA = json.loads((ROOT / "docs" / "formats" / "manifest.schema.json").read_text())


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.tflite").write_bytes(OLD)
    (tmp_path / "new.tflite").write_bytes(NEW)
    (tmp_path / "labels.txt").write_text("zero\none\n")
    return tmp_path


def tool(line, code=0):
    app = build_app("blobtool", "blobtool.cli.commands", "", line.split())
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_the_published_schema_is_current():
    assert Manifest.model_json_schema() == SCHEMA


@pytest.mark.parametrize("form", ["", "--raw", "--weights-only --layout utensor --align 0x40"])
def test_pack_inspect_and_unpack(here, form):
    printed = tool(f"pack old.tflite -o v1.2.blob {form} --meta a=1 --attach labels.txt --json")
    manifest = json.loads((here / "v1.2.manifest.json").read_text())
    jsonschema.validate(manifest, SCHEMA)
    assert json.loads(printed.stdout) == json.loads(tool("inspect v1.2.blob --json").stdout)
    assert json.loads(printed.stdout) == manifest
    assert manifest["sha256"] in tool("inspect v1.2.blob").stdout
    tool("pack v1.2.blob -o again.blob")
    assert (here / "again.blob").read_bytes() == (here / "v1.2.blob").read_bytes()
    tool("unpack v1.2.blob -o back" + " --graph v1.2.graph.tflite" * ("weights" in form))
    assert (here / "back").read_bytes() == OLD
    tool("unpack v1.2.blob -o back --attachment labels.txt")
    assert (here / "back").read_bytes() == (here / "labels.txt").read_bytes()


def test_like_inherits_and_flags_override(here):
    (here / "keys.json").write_text('{"a": 1, "b": 2}')
    tool("pack old.tflite -o old.blob --align 64 --meta-file keys.json --attach labels.txt")
    tool("pack new.tflite -o new.blob --like old.blob --meta b=3")
    blob = load_blob("new.blob")
    assert (blob.options.align, blob.keys) == (64, {"a": 1, "b": 3})
    assert list(blob.attachments) == ["labels.txt"]


def test_a_wof_and_its_graph(here):
    tool("pack old.tflite -o split.blob --weights-only")
    (here / "m.wof").write_bytes((here / "split.blob").read_bytes()[80:])
    tool("pack m.wof --graph split.graph.tflite -o whole.blob")
    assert load_blob("whole.blob") == pack(OLD)


def test_probe(here):
    need_module("tflite_micro")
    np.save(here / "x.npy", np.full(64, 0.5, np.float32))
    tool("pack old.tflite -o old.blob --probe x.npy --tolerance 1")
    assert "10 bytes of int8, within 1" in tool("inspect old.blob").stdout
    with pytest.raises(BlobtoolError, match="npy"):
        tool("pack old.tflite -o old.blob --probe labels.txt")


def test_inspect_shows_a_patch(here):
    (here / "p").write_bytes(diff(pack(OLD), pack(NEW)))
    assert pack(NEW).sha256 in tool("inspect p").stdout
    assert pack(OLD).sha256 in json.loads(tool("inspect p --json").stdout).values()


def test_inspect_shows_a_release_and_the_patch_behind_it(here):
    release = release_of(pack(NEW), "lamp", "model").to_bytes()
    (here / "r").write_bytes(release)
    (here / "u").write_bytes(release + diff(None, pack(NEW)))
    assert "not checked" in tool("inspect r").stdout
    assert json.loads(tool("inspect u --json").stdout)["patch"]["result"] == pack(NEW).sha256


def test_patches_and_releases_are_no_models(here):
    (here / "patch").write_bytes(diff(None, pack(NEW)))
    (here / "release").write_bytes(release_of(pack(NEW), "lamp", "model").to_bytes())
    for name in "patch", "release":
        with pytest.raises(BlobtoolError, match=f"this is a {name}"):
            tool(f"pack {name} -o x.blob")


def test_a_graph_without_weights_is_pointed_out(here):
    (here / "m").write_bytes(build(one_layer(data=b"")))
    assert "tensor 1 (w) has no data" in tool("pack m -o x.blob").stderr


def test_names_cannot_steer_the_terminal(here):
    root = one_layer()
    tensors_of(root)[1][3] = "\x1b[2J\nw"
    (here / "m").write_bytes(build(root))
    assert "\\x1b[2J\\nw" in tool("inspect m").stdout


def test_options_without_effect_are_pointed_out(here):
    warnings = tool("pack old.tflite -o x.blob --sector 4k --weights-only --layout hwio").stderr
    assert "--sector has no effect" in warnings
    assert "layout hwio" in warnings


@pytest.mark.parametrize(
    "flags",
    ["--raw --weights-only", "--tolerance 1", "--align x", "--align 24", "--layout hwio"],
)
def test_wrong_usage(here, flags):
    tool(f"pack old.tflite -o x.blob {flags}", code=2)


@pytest.mark.parametrize("line", ["pack old.tflite -o old.tflite", "unpack old.blob -o old.blob"])
def test_the_input_is_never_overwritten(here, line):
    (here / "old.blob").write_bytes(pack(OLD).data)
    with pytest.raises(BlobtoolError, match="overwritten"):
        tool(line)


def test_standard_input(here):
    result = run("blobtool", "pack", "-", "-o", "x.blob", input=gzip.compress(OLD), text=False)
    assert result.returncode == 0, result.stderr
    assert load_blob("x.blob") == pack(OLD)


def test_a_refusal_is_one_line_and_writes_nothing(here):
    (here / "cut.tflite").write_bytes(OLD[:3000])
    assert_refused(run("blobtool", "pack", "cut.tflite", "-o", "x.blob"), "cut.tflite", "cut off")
    assert not list(here.glob("x.*"))


def test_like_says_that_the_arena_is_not_carried_over(here):
    (here / "m.json").write_text('{"micro": {"tensor_arena_size": 9000}, "threshold": 0.5}')
    tool("pack old.tflite -o old.blob --meta-file m.json")
    assert "arena" in tool("pack new.tflite -o new.blob --like old.blob").stderr
    assert load_blob("new.blob").keys == {"micro": {}, "threshold": 0.5}
    assert not tool("pack new.tflite -o new.blob --like old.blob --meta arena=8000").stderr
    assert load_blob("new.blob").measured_arena == 8000
    assert "--meta-file" in tool("pack new.tflite -o new.blob --attach m.json").stderr


@pytest.mark.parametrize(
    "name", ["kws-onnx-qdq-head", "kws-pte-xnnpack-int8-head", "kws-ptd-f32-head"]
)
def test_other_formats_need_no_flag(here, name):
    for path, side in zip(pair(name), ("old", "new"), strict=True):
        (here / side).write_bytes(path.read_bytes())
    manifest = json.loads(tool("pack old -o old.blob --meta a=1 --attach labels.txt --json").stdout)
    jsonschema.validate(manifest, SCHEMA)
    assert manifest["io_hash"] in tool("inspect old.blob").stdout
    assert "12x64  changed" in tool("diff old.blob new -o p.patch").stdout
    tool("apply old.blob p.patch -o new.blob")
    tool("unpack new.blob -o back")
    assert (here / "back").read_bytes() == (here / "new").read_bytes()
    assert load_blob("new.blob").keys == {"a": 1}


def test_a_probe_for_an_onnx_model_follows_it(here):
    need_module("onnxruntime")
    old, new = pair("kws-onnx-qdq-head")
    np.save("x.npy", np.random.default_rng(0).standard_normal((1, 49, 10), np.float32))
    (here / "old.onnx").write_bytes(old.read_bytes())
    assert "readable" in tool("pack old.onnx -o old.blob --probe x.npy").stderr
    child = load_blob(new, "old.blob")
    assert child.probe.inputs == load_blob("old.blob").probe.inputs
    assert child.probe.passes(child.data)


def test_case_probe_hides_runtime_failure(here):
    need_module("tflite_micro")
    need_module("ai_edge_litert")
    for name in "model.tflite", "in.npy":
        source = corpus().parent / "cases" / "probe-hides-runtime-failure" / name
        (here / name).write_bytes(source.read_bytes())
    said = tool("pack model.tflite --probe in.npy -o m.blob").stderr
    assert "TFLite Micro" in said and "litert" in said.lower()
