"""What passes from a blob to the next model, and the cases of ../shared/cases that packing owns."""

import json

import pytest

from blobtool.blob import PackOptions, Probe, ProbeNeedsRun, as_blob, derive, load_blob, pack
from blobtool.blob.probe import Sample
from blobtool.errors import BlobtoolError
from blobtool.explain.layers import tensor_changes
from tests.formats.models import new_model
from tests.model.tables import example
from tests.support import corpus

OLD, NEW = example("digits-int8-v1.tflite"), example("digits-int8-v2.tflite")
PROBE = Probe((Sample("int8", bytes(64)),), (Sample("int8", bytes(10)),))
ESPHOME = '{"model": "./m.tflite", "micro": {"probability_cutoff": 0.9, "tensor_arena_size": 777}}'


def case(path):
    return corpus().parent / "cases" / path


@pytest.mark.parametrize("options", [PackOptions(), PackOptions(raw=True)], ids=["whole", "raw"])
@pytest.mark.parametrize(
    ("keys", "kept"),
    [
        ({"arena": 777, "threshold": 0.5}, {"threshold": 0.5}),
        ({"tensor_arena_size": 777}, {}),
        (json.loads(ESPHOME), {"model": "./m.tflite", "micro": {"probability_cutoff": 0.9}}),
    ],
    ids=["arena", "tensor_arena_size", "esphome"],
)
def test_a_measured_arena_stays_with_its_model(options, keys, kept):
    parent, warnings = pack(OLD, options, keys=keys, attachments={"labels.txt": b"a"}), []
    assert parent.measured_arena == 777
    assert (as_blob(OLD, parent, warn=warnings.append), warnings) == (parent, [])
    child = as_blob(NEW, parent, warn=warnings.append)
    assert (child.measured_arena, child.keys, child.attachments) == (None, kept, parent.attachments)
    assert len(warnings) == 1 and "arena" in warnings[0]


def test_other_values_in_the_same_model_keep_the_arena():
    blob = pack(OLD, keys={"arena": 777})
    assert derive(blob, {blob.table[0]: bytes(blob.table[0].data.size)}).keys == blob.keys


def test_packing_can_be_forbidden_to_run_a_model(monkeypatch):
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("started a process"))
    parent = pack(OLD, keys={"threshold": 0.5}, probe=PROBE)
    with pytest.raises(ProbeNeedsRun, match="--like"):
        as_blob(NEW, parent, may_run=False)
    assert as_blob(OLD, parent, may_run=False) == parent
    assert as_blob(pack(NEW).data, parent, may_run=False) == pack(NEW)
    assert as_blob(NEW, pack(OLD, keys=parent.keys), may_run=False).keys == parent.keys


def test_what_another_format_cannot_take_over_is_refused():
    model = new_model("kws-onnx-qdq-full")
    with pytest.raises(BlobtoolError, match="self-test"):
        as_blob(new_model("kws-pte-f32-head"), pack(OLD, probe=PROBE))
    with pytest.raises(BlobtoolError, match="ONNX model, whose bytes stay"):
        as_blob(model, pack(OLD, PackOptions(align=64)))


def test_case_lookup_tables():
    paths = [case(f"lookup-tables/{side}.tflite") for side in ("old", "new")]
    with pytest.raises(BlobtoolError, match=r"lookup tables.*without --weights-only"):
        load_blob(paths[0], PackOptions(weights_only=True))
    old, new = map(load_blob, paths)
    changes = tensor_changes(old, new, {n: n for n in range(len(new.tensors))}, {})
    assert [change.tensor.shape for change in changes if change.status == "changed"] == [(64, 64)]


def test_case_generated_c():
    with pytest.raises(BlobtoolError, match=r"code generator.*no model\. Give the \.tflite"):
        load_blob(case("generated-c-wrong-advice/net_params.c"))


def test_case_external_buffers():
    with pytest.raises(BlobtoolError, match="the weights are not in this file"):
        load_blob(case("external-buffers/old.tflite"))


def test_case_arena_key_inherited():
    old = pack(case("arena-key-inherited/old.tflite").read_bytes(), keys={"arena": 5776})
    assert load_blob(case("arena-key-inherited/new.tflite"), old).measured_arena is None
