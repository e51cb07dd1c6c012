import json

import numpy as np
import pytest

from blobtool.blob import PackOptions, as_blob, pack, weightless_graph
from blobtool.check import CheckTarget, IncompatibleError, check, check_device, load_target
from blobtool.check.labels import labels_of
from blobtool.release import Abilities, Partition
from examples.model_builder import Graph, dense_model, options, random_layers, serialize
from tests.support import ROOT, assert_refused, corpus, run

FLOAT, INT8 = (ROOT / "examples" / f"digits{kind}-v1.tflite" for kind in ("", "-int8"))


def blob_of(path):
    return as_blob(path.read_bytes())


def codes(report):
    return [(finding.severity, finding.code) for finding in report.findings]


def one_operator(name, source="int8", result="int8", grid=(0.5, 0), format="tflite"):
    graph = Graph()
    x, y = graph.input("x", (1, 4), source, grid), graph.tensor("y", (1, 4), result, (0.5, 0))
    graph.operator(name, [x], [y])
    return as_blob(serialize(graph, [y], format))


def test_operators_that_fail_alike_make_one_finding():
    (finding,) = check(blob_of(INT8), load_target("onert")).findings
    assert (finding.code, finding.operator) == ("type", "FULLY_CONNECTED")
    assert finding.places[:2] == ((0, 0), (0, 1))
    assert "it is int8" in finding.message
    assert "tflite-micro" in finding.advice


def test_per_channel_weights_where_the_kernel_takes_one_scale():
    graph = Graph()
    x, y = graph.input("x", (1, 4), "int8", (1, 0)), graph.tensor("y", (1, 2), "int8", (1, 0))
    w = graph.constant("w", np.ones((2, 4), np.int8), ([1, 2], [0, 0]))
    graph.operator("FULLY_CONNECTED", [x, w, -1], [y], options("FullyConnected"))
    blob = as_blob(serialize(graph, [y], "circle"))
    assert codes(check(blob, load_target("onert-micro"))) == [("error", "per-channel")]
    assert codes(check(blob, load_target("tflite-micro"))) == [("warning", "format")]


def test_quantize_between_uint8_and_int8():
    blob = one_operator("QUANTIZE", "uint8", "int8")
    assert check(blob, load_target("onert")).ok
    (finding,) = check(blob, load_target("onert-micro")).errors
    assert "uint8 -> int8" in finding.message
    assert "int8 inputs and outputs" in finding.advice


def test_a_missing_registration_names_the_call(tmp_path):
    (tmp_path / "main.cc").write_text("r.AddRelu();\n#if FC\nr.AddFullyConnected();\n#endif")
    report = check(blob_of(FLOAT), load_target(tmp_path / "main.cc"))
    assert codes(report) == [("error", "operator"), ("warning", "conditional")]
    with pytest.raises(IncompatibleError, match=r"SOFTMAX .*resolver\.AddSoftmax\(\)"):
        report.raise_for_errors()


def test_slot_alignment_and_arena_at_their_limits():
    blob = pack(dense_model(random_layers(101, 20, 3)), PackOptions(align=16))
    size, arena = len(blob.data), 416 + 80  # 101 and 20 floats, each aligned to 16 bytes.
    assert codes(check(blob, CheckTarget("t", slot_size=size, alignment=16, arena=4 * arena))) == []
    assert codes(check(blob, CheckTarget("t", arena=arena))) == [("warning", "arena")]
    tight = CheckTarget("t", slot_size=size - 1, alignment=256, arena=arena - 1)
    assert codes(check(blob, tight)) == [("error", c) for c in ("slot", "alignment", "arena")]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        ("ethos-u55-256", []),
        ("ethos-u55-128", [("error", "accelerator")]),
        ("none", [("error", "accelerator")]),
        (None, [("warning", "accelerator")]),
    ],
)
def test_a_vela_model_needs_its_own_accelerator(present, expected):
    blob = blob_of(corpus("singles/person_detect_vela.tflite"))
    assert codes(check(blob, CheckTarget("t", accelerator=present))) == expected


def test_compressed_weights_need_a_build_option():
    graph = Graph()
    x, y = graph.input("x", (1, 4)), graph.tensor("y", (1, 4))
    w = graph.constant("w", np.ones((4, 4), np.float32))
    graph.tensors[w].compressionType = 1
    graph.operator("FULLY_CONNECTED", [x, w, -1], [y])
    blob = as_blob(serialize(graph, [y], "circle"))
    assert "USE_TFLM_COMPRESSION" in str(check(blob, load_target("tflite-micro")).warnings[0])
    assert codes(check(blob, load_target("onert-micro"))) == [("error", "encoding")]


def test_a_graph_that_contradicts_itself():
    weights, bias = random_layers(4, 3)[0]
    (finding,) = check(as_blob(dense_model([(weights, bias[:2])])), load_target("onert")).findings
    assert "for 3 channels, and its bias for 2" in finding.message


def test_onert_micro_misreads_old_operator_codes():
    blob = blob_of(corpus("singles/person_detect.tflite"))
    assert ("error", "old-schema") in codes(check(blob, load_target("onert-micro")))


def classifier(classes, labels=None):
    text = "".join(f"class {n}\r\n" for n in range(labels or 0)).encode()
    attachments = {"labels.txt": text} if labels else {}
    return pack(dense_model(random_layers(8, classes)), attachments=attachments)


@pytest.mark.parametrize(
    ("labels", "severity", "words"),
    [(3, "error", "the same 3 labels"), (4, "warning", "labels match"), (5, "error", "5 labels")],
)
def test_one_more_class(labels, severity, words):
    (finding,) = check(classifier(4, labels), old=classifier(3, 3)).findings
    assert (finding.severity, finding.code) == (severity, "classes")
    assert words in str(finding)


def test_one_more_class_without_labels():
    assert codes(check(classifier(4), old=classifier(3))) == [("error", "classes")]


def test_changed_inputs_and_outputs():
    assert codes(check(blob_of(INT8), old=blob_of(FLOAT))) == [
        ("error", "input"),
        ("error", "output"),
    ]
    moved = one_operator("RELU", grid=(0.5, 3))
    assert codes(check(moved, old=one_operator("RELU"))) == [("warning", "input-quantization")]


def test_a_fine_tune_breaks_nothing():
    assert codes(check(blob_of(ROOT / "examples/digits-v2.tflite"), old=blob_of(FLOAT))) == []


def test_outputs_that_swapped_places():
    graph = Graph()
    x, outputs = graph.input("x", (4,)), [graph.tensor(name, (4,)) for name in "ab"]
    for y in outputs:
        graph.operator("RELU", [x], [y])
    old, new = (as_blob(serialize(graph, order)) for order in (outputs, outputs[::-1]))
    assert codes(check(new, old=old)) == [("error", "output")]


def device(slot_size=1 << 20, **fields):
    return Abilities(product="p", partitions=[Partition(name="m", slot_size=slot_size)], **fields)


def test_a_device_that_states_nothing_takes_any_model():
    assert codes(check_device(one_operator("Mine"), device())) == []


def test_a_device_refuses_what_it_lacks():
    small = device(100, operators=["SOFTMAX"], arena=10, runtime="tflite-micro")
    report = check_device(blob_of(FLOAT), small)
    assert [finding.severity for finding in report.findings] == ["error"] * 3
    with pytest.raises(IncompatibleError, match="FULLY_CONNECTED"):
        report.raise_for_errors()


def test_types_come_from_the_runtime_that_a_device_names():
    listed = device(runtime="onert", operators=["FULLY_CONNECTED", "SOFTMAX"])
    assert codes(check_device(blob_of(INT8), listed)) == [("error", "type")]
    assert codes(check_device(blob_of(INT8), device(runtime="onert"))) == [("warning", "type")]


def test_a_device_is_only_warned_of_changes():
    assert codes(check_device(classifier(4), device(), old=classifier(3))) == [
        ("warning", "classes")
    ]


def test_the_command_exits_0_on_warnings_and_1_on_errors():
    warned = run("blobtool", "check", FLOAT, "--target", "onert-micro")
    assert (warned.returncode, warned.stdout.split()[0]) == (0, "warning:")
    failed = run("blobtool", "check", INT8, "--target", "onert", "--against", FLOAT, "--json")
    assert failed.returncode == 1
    assert [f["code"] for f in json.loads(failed.stdout)["findings"]] == ["type", "input", "output"]


def test_weights_alone_are_checked_with_their_graph(tmp_path):
    blob, graph = tmp_path / "m.blob", tmp_path / "m.graph"
    blob.write_bytes(pack(INT8.read_bytes(), PackOptions(weights_only=True)).data)
    graph.write_bytes(weightless_graph(INT8.read_bytes()))

    def found(*arguments):
        result = run("blobtool", "check", *arguments, "--target", "onert", "--json")
        return [finding["code"] for finding in json.loads(result.stdout)["findings"]]

    assert found(blob) == ["unchecked"]
    assert found(blob, "--graph", graph) == ["type"]
    assert found(INT8.with_name("digits-int8-v2.tflite"), "--against", blob) == ["type", "scales"]


def test_labels_in_an_appended_zip():
    blob = blob_of(corpus("singles/mobilenet_v1_uint8_labels_zip.tflite"))
    assert [len(labels) for labels in labels_of(blob)] == [blob.model.outputs[0].shape[-1]]


def test_the_command_with_bad_input():
    assert run("blobtool", "check", FLOAT).returncode == 2
    assert_refused(run("blobtool", "check", FLOAT, "--target", FLOAT), "not a TOML profile")


def test_an_operator_name_cannot_steer_the_terminal(tmp_path):
    (tmp_path / "m.blob").write_bytes(one_operator("x\x1b[2J\ny").data)
    result = run("blobtool", "check", tmp_path / "m.blob", "--target", "onert")
    assert r"x\x1b[2J\ny" in result.stdout
