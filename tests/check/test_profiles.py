import pytest

from blobtool.check import ProfileError, load_target
from blobtool.check.sources import resolver_method
from blobtool.check.target import BUILT_IN, SCHEMA_OPERATORS
from tests.support import ROOT

PROFILE = (ROOT / "tests/golden/check/profile-v1.toml").read_text()


@pytest.fixture
def load(tmp_path):
    def load(text, name="board.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_target(tmp_path / name)

    return load


def types(target, operator):
    return list(map(str, target.kernels[operator]))


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_targets_spell_operators_as_the_schema_does(name):
    capitals = {operator for operator in load_target(name).kernels if operator.isupper()}
    assert capitals - SCHEMA_OPERATORS <= {"CIRCULAR_BUFFER", "TFLM_DECODE"}


@pytest.mark.parametrize("spelling", ["tflm", "TFLite Micro", "tflite_micro"])
def test_other_spellings_of_a_runtime(spelling):
    assert load_target(spelling).name == "tflite-micro"


def test_a_profile_narrows_its_runtime_and_adds_to_it(load):
    target = load(PROFILE)
    assert set(target.kernels) == {"CONV_2D", "SOFTMAX", "MyFilter"}
    assert types(target, "SOFTMAX") == ["float32", "int8", "int16"]
    assert types(target, "MyFilter") == ["int8", "float32 x int8 per-tensor"]
    assert (target.slot_size, target.alignment, target.arena) == (262144, 32, 32768)
    assert (target.name, target.accelerator) == ("doorbell", "ethos-u55-128")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PROFILE.replace("\n", "\r\n"), "utf-8-sig"),
        (PROFILE, "utf-16"),
        (f"# Jürgen's board\n{PROFILE}", "cp1252"),
        (PROFILE.replace("slot_size", "Slot-Size").replace("ethos-u55-", "Ethos_U55_"), "utf-8"),
        (PROFILE.replace('["CONV_2D", "SOFTMAX"]', '"AddConv2D, softmax"'), "utf-8"),
    ],
)
def test_a_profile_as_people_save_and_type_it(load, text, encoding):
    assert load(text, encoding=encoding) == load(PROFILE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("slotsise = 1", "Did you mean slot_size"),
        ("version = 2\nnovel = 1", "version 2.*Upgrade"),
        ('runtime = "onnert"', "Did you mean onert"),
        ('operators = ["SOFTMX"]', "Write SOFTMAX"),
        ("operators = 3", "list of names"),
        ("arena = 4.096", "not a number of bytes"),
        ("arena = -1", "not a number of bytes"),
        ("arena = true", "not a number of bytes"),
        ("alignment = 24", "power of two"),
        ('accelerator = "hexagon"', "no accelerator"),
        ('[kernels]\nADD = ["int9"]', "not a kernel's types"),
        ('[kernels]\nADD = ["int8"]\narena = 5', "Move it up"),
        ("arena = 1\nArena = 2", "twice"),
        ("arena = 4k", "line 1"),
        ("arena = 1\nname = “doorbell”", "line 2"),
        ("```toml\narena = 1\n```", "line 1"),
        ('operators_from = "src\\new.cc"', "Write a path with /"),
        ('[versions]\nADD = "new"', "as a number"),
        ("[versions]\nADD = 1\narena = 5", "Move it up"),
        ("resource_variables = -1", "whole number"),
        ("# nothing", "says nothing"),
        ("a." * 99999 + "b = 1", "nested too deeply"),
        ("a = " + "[" * 5000, "not a TOML profile"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_profile_is_refused_with_the_cause(load, text, words):
    with pytest.raises(ProfileError, match=words):
        load(text)


def test_an_unknown_target_lists_the_known_ones():
    with pytest.raises(ProfileError, match="onert, onert-micro, tflite-micro"):
        load_target("utensor")


def test_a_kernel_list_without_its_commented_lines(load):
    target = load(
        "REGISTER_KERNEL(ADD, Add)\n"
        "#/*REGISTER_KERNEL(ABS, Abs)*/\n"
        "# REGISTER_KERNEL(COS, Cos)\n"
        "// REGISTER_KERNEL(SIN, Sin)\n"
        "REGISTER_KERNEL( CUSTOM , Mine )\n",
        "KernelsToBuild.lst",
    )
    assert (target.runtime, set(target.kernels)) == ("onert-micro", {"ADD", "Mine"})
    assert "int64" in types(target, "ADD")


SOURCE = """\
#ifndef MODEL_H
#define MODEL_H
static tflite::MicroMutableOpResolver<9> resolver;  // it's "not" resolver.AddAbs();
/* resolver.AddCos();
   resolver.AddSin(); */
puts("see http://example.com or call resolver.AddLog()"); resolver.AddReshape();
TF_LITE_ENSURE_STATUS(resolver
    .AddConv2D(tflite::Register_CONV_2D_INT8()));
pointer -> AddEthosU ( );
resolver.AddCustom(
    "Mine", Register_MINE());
list.AddItem(3);
#if 0
resolver.AddExp();
#  if 1
resolver.AddNeg();
#  endif
#else
resolver.AddRfft();
#endif
#ifdef BIG
resolver.AddMean();
#endif
#endif
"""


def test_resolver_calls_that_are_compiled(load):
    target = load(SOURCE, "main.cc")
    assert set(target.kernels) == {"RESHAPE", "CONV_2D", "ethos-u", "Mine", "SignalRfft", "MEAN"}
    assert types(target, "CONV_2D") == ["int8", "int8 x int4"]
    assert target.doubtful == {"MEAN": "main.cc registers it only under `#ifdef BIG`"}


def test_every_operator_of_tflite_micro_has_its_call(load):
    stock = load_target("tflite-micro").kernels
    calls = "".join(f"r.{resolver_method(name)}();\n" for name in stock)
    assert load(calls, "all.ino").kernels == stock
    assert load("tflite::AllOpsResolver resolver;", "old.ino").kernels == stock


def test_a_resolver_with_too_little_room_is_refused(load):
    with pytest.raises(ProfileError, match="MicroMutableOpResolver<5>"):
        load(SOURCE.replace("<9>", "<4>"), "main.cc")


def test_a_profile_finds_its_source_beside_itself(load, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "new.cc").write_text("r.AddAdd();")
    target = load('operators_from = "src/new.cc"\narena = 100')
    assert (target.runtime, set(target.kernels), target.arena) == ("tflite-micro", {"ADD"}, 100)
