"""Models that are easy to get wrong, from ../shared/cases, and others of each kind."""

import json

import flatbuffers
import numpy as np
import pytest
import typer
from circle_schema import circle
from typer.testing import CliRunner

from blobtool.blob import PackOptions, as_blob, pack
from blobtool.check import check, check_change, check_firmware, check_model, load_target
from blobtool.cli.commands import check as check_command
from blobtool.errors import BlobtoolError
from blobtool.release import Abilities, Partition, needs_of
from examples.model_builder import Graph, dense_model, options, random_layers, serialize
from tests.check.test_against_runtimes import all_cases
from tests.check.test_checks import FLOAT, blob_of, classifier, codes, one_operator
from tests.support import corpus, corpus_names, need_module

MICRO = load_target("tflite-micro")


def case(name):
    return corpus().parent / "cases" / name


@pytest.fixture
def command(monkeypatch):
    """Runs `blobtool check` in a case's folder, and returns its exit code and its output."""

    app = typer.Typer()
    app.command()(check_command.command)

    def run(name, line):
        monkeypatch.chdir(case(name))
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        return result.exit_code, result.stdout

    return run


@pytest.mark.parametrize(
    ("name", "line", "code", "words"),
    [
        ("arena-assumes-in-place", "model.tflite --target board.toml", 1, "at least 55,296"),
        ("arena-key-inherited", "new.tflite --target board.toml", 0, "warning: the model needs"),
        ("custom-op-by-constant", "model.tflite --target ops.cpp", 0, "cannot be read"),
        ("dynamic-shape-false-pass", "model.tflite --target tflm", 1, "with fixed shapes"),
        ("dynamic-shape-false-pass", "control.tflite --target tflm", 0, "no problems"),
        ("flex-wrong-advice", "model.tflite --target tflm", 1, "built-in operators only"),
        ("int64-false-pass", "model.tflite --target tflm", 1, "ARG_MAX (operator 1): its output"),
        ("int64-false-pass", "control.tflite --target tflm", 0, "no problems"),
        ("not-a-number", "model.tflite --target tflm", 1, "conv2d_1/BiasAdd/ReadVariableOp hold"),
        ("per-channel-after-upgrade", "new.tflite --against old.tflite", 0, "per-tensor to per-"),
        ("port-order-renamed", "new.tflite --against old.tflite", 1, "order speed, steering"),
        ("probe-hides-runtime-failure", "model.tflite --target tflm", 1, "int32 paddings"),
        ("vela-cop2", "model.tflite --target board.toml", 0, "no problems"),
    ],
)
def test_a_case_gives_its_expected_result(command, name, line, code, words):
    found, output = command(name, line)
    assert words in output
    assert found == code


def test_external_buffers(command):
    with pytest.raises(BlobtoolError, match="the weights are not in this file"):
        command("external-buffers", "old.tflite --target tflite-micro")


def test_a_measured_arena_does_not_vouch_for_the_next_model(command, tmp_path):
    folder = case("arena-key-inherited")
    old = pack((folder / "old.tflite").read_bytes(), keys={"arena": 5776})
    (tmp_path / "old.blob").write_bytes(old.data)
    line = f"new.tflite --target board.toml --against {tmp_path}/old.blob --json"
    code, output = command(folder.name, line)
    assert (code, json.loads(output)["findings"][0]["code"]) == (0, "arena")
    stale = pack((folder / "new.tflite").read_bytes(), keys={"arena": 5776})
    report = check(stale, load_target(folder / "board.toml"))
    assert codes(report) == [("warning", "stale-arena"), ("warning", "arena")]
    assert needs_of(stale).arena == 12288


def test_the_installed_runtime_measures_the_arena(command):
    need_module("tflite_micro")
    _, output = command("arena-key-inherited", "new.tflite --target board.toml --json")
    arena = json.loads(output)["arena"]
    assert arena["least"] == 12288
    assert 15476 <= arena["estimate"] < arena["measured"]  # A Cortex-M4 uses 15,476 bytes.


def test_a_failed_allocation_that_no_rule_foresees_is_reported_as_that():
    need_module("tflite_micro")
    graph = Graph()
    x, y = graph.input("x", (1, 3, 3, 1)), graph.tensor("y", (1, 1, 1, 9))
    graph.operator("SPACE_TO_DEPTH", [x], [y], options("SpaceToDepth", blockSize=2))
    (finding,) = check(as_blob(serialize(graph, [y])), MICRO, measure=True).findings
    assert (finding.severity, finding.code) == ("error", "allocation")
    assert "cannot allocate" in finding.message and "SPACE_TO_DEPTH" in finding.message


def test_esphomes_arena_counts():
    blob = pack(FLOAT.read_bytes(), keys={"micro": {"tensor_arena_size": 30000}})
    assert needs_of(blob).arena == 30000
    assert [f.found for f in check_firmware(blob, *device(arena=20000))] == [30000]


def test_the_release_names_the_accelerator_of_cop2():
    assert needs_of(blob_of(case("vela-cop2") / "model.tflite")).accelerator == "ethos-u55-128"


def device(**fields):
    partition = Partition(name="m", slot_size=1 << 20)
    return Abilities(product="p", partitions=[partition], **fields), partition


def test_a_device_is_spared_what_its_runtime_rejects_although_it_lists_no_operators():
    blob = blob_of(case("int64-false-pass") / "model.tflite")
    (finding,) = check_firmware(blob, *device(runtime="tflite-micro"))
    assert (finding.severity, finding.code, finding.receiver_refuses) == ("error", "type", False)


def test_a_device_is_warned_of_the_whole_arena():
    blob = blob_of(corpus("pairs/kws-int8-full/new.tflite"))
    (finding,) = check_firmware(blob, *device(arena=20000))
    assert finding.severity == "warning"
    assert 22772 <= finding.found < 24000  # A Cortex-M4 uses 22,772 bytes.
    assert check_firmware(blob, *device(arena=32768)) == []


def test_a_size_that_is_computed_as_the_model_runs():
    graph = Graph()
    size, x = graph.input("size", (4,), "int32"), graph.input("x", (1, 4, 4, 1))
    y = graph.tensor("y", (1, 1, 1, 1))
    graph.tensors[y].shapeSignature = [-1, -1, -1, 1]
    w = graph.constant("w", np.ones((1, 2, 2, 1), np.float32))
    graph.operator("TRANSPOSE_CONV", [size, w, x], [y], options("TransposeConv"))
    assert codes(check(as_blob(serialize(graph, [y])), MICRO)) == [("error", "dynamic-shape")]
    graph.tensors[x].shape, graph.tensors[x].shapeSignature = [1, 1, 1, 1], [1, -1, -1, 1]
    assert codes(check(as_blob(serialize(graph, [y])), MICRO)) == [("warning", "dynamic-shape")]


def with_constant(operator, value, dtype=np.float32):
    graph = Graph()
    x, y = graph.input("x", (1, 2)), graph.tensor("y", (1, 2))
    constant = graph.constant("c", np.array([[1, value]], dtype))
    if dtype == np.float16:
        graph.operator("DEQUANTIZE", [constant], [constant := graph.tensor("wide", (1, 2))])
    graph.operator(operator, [x, constant], [y])
    return serialize(graph, [y])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("operator", "value", "is_broken"),
    [
        ("MUL", np.inf, True),
        ("ADD", np.inf, True),
        ("MAXIMUM", np.nan, True),
        ("ADD", -np.inf, False),
        ("MINIMUM", np.inf, False),
    ],
)
def test_infinity_is_broken_unless_it_is_a_bound_or_a_mask(operator, value, is_broken, dtype):
    findings = check_model(as_blob(with_constant(operator, value, dtype)))
    assert [(f.code, f.tensor) for f in findings] == [("not-a-number", "c")] * is_broken


def test_nan_in_scales_in_weights_alone_and_in_other_formats():
    assert check_model(one_operator("RELU", grid=(np.nan, 0)))[0].code == "not-a-number"
    assert check_model(pack(with_constant("MUL", np.nan), PackOptions(weights_only=True)))
    for name in "kws-onnx-f32-full/new.onnx", "kws-pte-f32-full/new.pte":
        data = bytearray(corpus(f"formats/{name}").read_bytes())
        weights = max(as_blob(bytes(data)).graph.constants, key=lambda tensor: tensor.data.size)
        weights.data.of(data)[:4] = np.float32("nan").tobytes()
        assert [f.tensor for f in check_model(as_blob(bytes(data)))] == [weights.name]


def two_inputs(names, keys=None):
    graph = Graph()
    inputs, y = [graph.input(name, (4,)) for name in names], graph.tensor("y", (4,))
    graph.operator("SUB", inputs, [y], options("Sub"))
    model = circle.Model.ModelT.InitFromPackedBuf(serialize(graph, [y]), 0)
    if keys:
        model.signatureDefs = [signature := circle.SignatureDef.SignatureDefT()]
        signature.inputs = [circle.TensorMap.TensorMapT() for _ in keys]
        for entry, index, key in zip(signature.inputs, inputs, keys, strict=True):
            entry.name, entry.tensorIndex = key, index
    builder = flatbuffers.Builder(0)
    builder.Finish(model.Pack(builder), b"TFL3")
    return as_blob(bytes(builder.Output()))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (("ab", "uv"), ("ab", "vu"), [("error", "input")]),
        (("ab", "uv"), ("ba", "uv"), []),
        (("ab", None), ("cd", "ba"), [("error", "input")]),
        (("ab", None), (["serving_default_b:0", "serving_default_a:0"],), [("error", "input")]),
        (("ab", "uv"), ("cd", "uv"), []),
        (("ab", None), ("bc", None), [("warning", "order")]),
    ],
)
def test_ports_are_known_by_their_signature_and_else_by_name(old, new, expected):
    assert codes(check(two_inputs(*new), old=two_inputs(*old))) == expected


def labelled(labels, classes=3, name="labels.txt"):
    return pack(dense_model(random_layers(8, classes)), attachments={name: labels.encode()})


@pytest.mark.parametrize(
    ("labels", "classes", "is_moved"),
    [
        ("no\nyes\nup", 3, True),
        ('{"yes": 1, "no": 0, "up": 2}', 3, True),
        ("yes\ndown\nno\nup", 4, True),
        ('{"2": "up", "0": "yes", "1": "no"}', 3, False),
        ("yes, no, UP", 3, False),
        ("yes\nno\nup\ndown", 4, False),
    ],
)
def test_labels_whose_order_changed(labels, classes, is_moved):
    report = check(labelled(labels, classes), old=labelled("yes\r\nno\r\nup\r\n"))
    assert [finding.code for finding in report.errors] == ["labels-order"] * is_moved


def test_labels_that_do_not_match_the_classes():
    (finding,) = check_model(classifier(13, 12))
    assert (finding.severity, finding.code) == ("error", "labels")
    assert (finding.found, finding.expected) == (13, 12)
    assert check_model(labelled("silence\nword", 1)) == []
    assert check_model(labelled("a, b", 3, "class_notes.txt")) == []


def test_labels_of_scores_that_may_be_no_classes():
    def scores(count, labels):
        graph = Graph()
        x, y = graph.input("x", (1, count)), graph.tensor("y", (1, count))
        graph.operator("RELU", [x], [y])
        return pack(serialize(graph, [y]), keys={"labels": [f"l{n}" for n in range(labels)]})

    assert [finding.severity for finding in check_model(scores(64, 12))] == ["warning"]
    changes = check_change(scores(64, 64), scores(64, 12))
    assert [(finding.severity, finding.code) for finding in changes] == [("error", "labels")]


@pytest.mark.parametrize("name", corpus_names("formats/*-full/new.*"))
def test_a_fine_tune_in_any_format_passes(name):
    raw = PackOptions(raw=name.endswith((".espdl", ".ort")))
    old, new = (pack(corpus(n).read_bytes(), raw) for n in (name.replace("new", "old"), name))
    report = check(new, old=old)
    assert report.ok
    assert (("warning", "unchecked") in codes(report)) == raw.raw


@pytest.mark.parametrize("name", ["onnx-f32-full/new.onnx", "pte-f32-full/new.pte"])
def test_other_inputs_and_outputs_in_other_formats(name):
    kws, image = (blob_of(corpus(f"formats/{task}-{name}")) for task in ("kws", "resnet"))
    assert codes(check(image, old=kws)) == [("error", "input"), ("error", "classes")]
    assert codes(check(kws, old=blob_of(FLOAT))) == [("error", "format")]
    assert ("error", "format") in codes(check(kws, MICRO))
    assert [f.code for f in check_firmware(kws, *device(runtime="tflite-micro"))] == ["format"]


@pytest.fixture
def source(tmp_path):
    def checked(blob, text, name="ops.cc"):
        (tmp_path / name).write_text(text)
        return codes(check(blob, load_target(tmp_path / name)))

    return checked


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('constexpr char kName[] = "Mine";\nr.AddCustom(ops::kName, Register());', []),
        ('#define NAME "Mine"\nr.AddCustom(NAME, Register());', []),
        ('const char *name = "Other";\nr.AddCustom(name, &other);', [("error", "operator")]),
        ("r.AddCustom(names[i], kernels[i]);", [("warning", "conditional")]),
    ],
)
def test_a_custom_operator_that_is_registered_through_a_constant(source, text, expected):
    assert source(one_operator("Mine"), text) == expected


def test_no_unread_name_can_be_a_flex_or_a_stock_operator(source):
    for name in "FlexErf", "RELU":
        assert source(one_operator(name), "r.AddCustom(Name(), k);") == [("error", "operator")]


BOTH = "r.AddFullyConnected();\nr.AddSoftmax();\n"


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        (f'#include "a.h"\n#ifdef USE_ML\n#if ESP32\n{BOTH}#endif\n#endif', 0),
        (f"#if FAST\n{BOTH}#else\n{BOTH}#endif", 0),
        (f"r.AddAdd();\n#if BIG\n{BOTH}#endif", 1),
        (f"#ifdef USE_ML\nr.AddAdd();\n#if BIG\n{BOTH}#endif\n#endif", 1),
    ],
)
def test_each_condition_that_matters_gives_one_warning(source, text, warnings):
    assert source(blob_of(FLOAT), text) == [("warning", "conditional")] * warnings


@pytest.mark.parametrize("newest", [3, 4])
def test_operator_versions_where_the_firmware_states_them(source, newest):
    blob = blob_of(FLOAT.with_name("digits-int8-v1.tflite"))
    expected = [("error", "version")] * (newest < 4)
    call = f"r.AddBuiltin(BuiltinOperator_FULLY_CONNECTED, Register_FC(), 1, /* max */ {newest});"
    assert source(blob, f"{call} r.AddSoftmax();") == expected
    profile = f'runtime = "tflite-micro"\n[versions]\nFULLY_CONNECTED = {newest}'
    assert source(blob, profile, "board.toml") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", [("warning", "variables")]),
        ("static tflite::MicroInterpreter it(model, r, arena, size);", [("error", "variables")]),
        ("auto *v = MicroResourceVariables::Create(Allocator(a, 9), 2);", [("error", "variables")]),
        ("const int kMost = 20;\nv = tflite::MicroResourceVariables::Create(a, kMost);", []),
    ],
)
def test_resource_variables(source, text, expected):
    blob = blob_of(corpus("singles/vad_streaming.tflite"))
    assert source(blob, f"tflite::AllOpsResolver r;\n{text}") == expected


def test_resource_variables_in_a_profile_and_against_an_earlier_version(source):
    old, new = (blob_of(corpus(f"pairs/field-okay-nabu-v2/{n}.tflite")) for n in ("old", "new"))
    assert source(new, 'runtime = "tflm"\nresource_variables = 20', "a.toml") == []
    assert source(new, 'runtime = "tflm"\nresource_variables = 1', "a.toml") == [
        ("error", "variables")
    ]
    assert "variables" in [f.code for f in check_change(blob_of(FLOAT), old)]


def int8_operator(name, grid, made, inputs=1, settings=None):
    graph = Graph()
    sources = [graph.input(f"x{n}", (1, 4), "int8", grid) for n in range(inputs)]
    graph.operator(name, sources, [y := graph.tensor("y", (1, 4), "int8", made)], settings)
    return as_blob(serialize(graph, [y], "circle"))


@pytest.mark.parametrize(
    ("name", "grid", "made", "inputs", "is_wrong"),
    [
        ("LOGISTIC", (0.1, 0), (1 / 256, -128), 1, True),
        ("RELU", (0.1, -20), (0.1, -20), 1, True),
        ("RELU", (0.1, 0), (0.1, 0), 1, False),
        ("RELU6", (0.1, 0), (0.1, 0), 1, True),
        ("LEAKY_RELU", (0.1, 0), (0.05, -100), 1, True),
        ("MUL", (0.1, 5), (0.1, 0), 2, True),
        ("MUL", (0.1, 0), (0.2, 5), 2, False),
    ],
)
def test_what_onert_micro_computes_wrongly(name, grid, made, inputs, is_wrong):
    blob, expected = int8_operator(name, grid, made, inputs), [("error", "miscomputes")] * is_wrong
    assert codes(check(blob, load_target("onert-micro"))) == expected
    findings = check_firmware(blob, *device(runtime="onert-micro"))
    assert [(finding.severity, finding.code) for finding in findings] == expected


def test_a_profile_with_its_own_kernel_is_only_warned(source):
    sigmoid = int8_operator("LOGISTIC", (0.1, 0), (1 / 256, -128))
    profile = 'runtime = "onert-micro"\n[kernels]\nLOGISTIC = ["int8"]'
    assert source(sigmoid, profile, "a.toml") == [("warning", "miscomputes")]


def test_what_onert_micro_fails_on():
    failing = {"CONV_2D int8 second=int8 scales=1", "MEAN int32", "SUM int64", "MUL int16"}
    working = {"CONV_2D int8 second=int8 scales=4", "MEAN int8", "MUL int32"}
    tried = (case for case in all_cases() if str(case) in failing | working)
    verdicts = {str(case): case.passes("onert-micro") for case in tried}
    assert verdicts == dict.fromkeys(failing, False) | dict.fromkeys(working, True)
