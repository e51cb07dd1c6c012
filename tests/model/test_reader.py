import inspect
import re
import struct

import numpy as np
import pytest
from circle_schema.v0_10 import circle

from blobtool.errors import BlobtoolError
from blobtool.model import OPERATOR_NAMES, DamagedModel, read_model, schema
from tests.model.tables import build, example, ints, one_layer, operators_of, tensor, tensors_of
from tests.support import corpus, corpus_names, need_module


@pytest.mark.parametrize("name", corpus_names("singles/*", "one/vscode*", "one/luci*"))
def test_agrees_with_the_generated_reader(name):
    data = corpus(name).read_bytes()
    theirs = circle.Model.Model.GetRootAs(data, 0)
    for ours in read_model(data).tensors():
        other = theirs.Subgraphs(ours.subgraph).Tensors(ours.index)
        buffer = theirs.Buffers(other.Buffer())
        assert ours.name == (other.Name() or b"").decode()
        assert list(ours.shape) == [other.Shape(i) for i in range(other.ShapeLength())]
        assert ours.data.size == (buffer.DataLength() or buffer.Size())
        if buffer.DataLength():
            assert ours.data.of(data) == buffer.DataAsNumpy().tobytes()
        if (grid := other.Quantization()) and grid.ScaleLength():
            assert ours.quantization.scale.of(data) == grid.ScaleAsNumpy().tobytes()
            assert ours.quantization.axis == grid.QuantizedDimension()


def test_operator_names_are_the_schemas():
    codes = vars(circle.BuiltinOperator.BuiltinOperator)
    assert {n: c for n, c in codes.items() if n.isupper()}.items() <= {
        name: code for code, name in OPERATOR_NAMES.items()
    }.items()


def test_offsets_among_the_options_are_litert_s():
    need_module("ai_edge_litert")
    from ai_edge_litert import schema_py_generated as generated

    source = inspect.getsource(generated)
    pattern = r"def (\w+?)Add\w+\(builder.*\n\s+builder.PrependUOffsetTRelativeSlot\((\d+)"
    offsets = {(name, int(slot)) for name, slot in re.findall(pattern, source)}
    for union, ours in ("BuiltinOptions", schema.OPTIONS), ("BuiltinOptions2", schema.OPTIONS_2):
        for name, tag in vars(getattr(generated, union)).items():
            for slot, kind in enumerate(ours.get(tag, "") if name[0] != "_" else ""):
                assert (kind in schema.ELEMENT_SIZES) == ((name, slot) in offsets), (name, slot)


@pytest.mark.parametrize(
    ("identifier", "code", "name"),
    [
        (b"CIR0", {0: np.int8(-2)}, "INSTANCE_NORM"),
        (b"CIR0", {0: np.int8(-5), 3: -5}, "GRU"),
        (b"TFL3", {0: np.int8(127), 3: 150}, "GELU"),
        (b"TFL3", {3: 9}, "FULLY_CONNECTED"),
        (b"TFL3", {0: np.int8(32), 1: "Mine"}, "Mine"),
        (b"TFL3", {0: np.int8(127), 3: 9000}, "OPERATOR_9000"),
    ],
)
def test_operator_codes(identifier, code, name):
    model = read_model(build(one_layer() | {1: [code]}, identifier))
    assert model.subgraphs[0].operators[0].name == name


def test_slot_10_of_a_tensor_is_compression_only_in_circle():
    root = one_layer()
    tensors_of(root)[1][10] = 1
    assert read_model(build(root, b"CIR0")).tensor(0, 1).layout == "compressed"
    assert read_model(build(root, b"TFL3")).tensor(0, 1).layout == ""


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: tensors_of(root)[1].update({2: 7}), "buffer 7"),
        (lambda root: tensors_of(root)[1].update({0: ints(5, 8)}), "needs 160 bytes"),
        (lambda root: operators_of(root)[0].update({0: 4}), "operator code 4"),
        (lambda root: operators_of(root)[0].update({1: ints(0, 3)}), "tensor 3"),
        (lambda root: root[2][0].update({2: ints(-1)}), "tensor -1"),
        (lambda root: root.update({2: []}), "no subgraph"),
        (lambda root: root[4].append({1: np.uint64(99999), 2: np.uint64(4)}), "behind"),
    ],
)
def test_contradictions_are_named(damage, cause):
    root = one_layer()
    damage(root)
    with pytest.raises(DamagedModel, match=cause):
        read_model(build(root))


def test_limits_are_named():
    root = one_layer()
    tensors_of(root).append(tensor("deep", [1] * 65))
    with pytest.raises(BlobtoolError, match="limit is 64"):
        read_model(build(root))
    root = one_layer()
    root[2][0][0] *= 200
    root[2] *= 1000
    with pytest.raises(BlobtoolError, match="600,000 tensors"):
        read_model(build(root))


def test_shared_parts_cannot_multiply_the_work():
    root = one_layer()
    tensors_of(root).extend([tensor("n" * 100_000, [1])] * 10_000)
    with pytest.raises(DamagedModel, match="over and over"):
        read_model(build(root))


def test_overlapping_buffers_cannot_multiply_the_size():
    root = one_layer()
    root[4] += [{1: np.uint64(9000 + start), 2: np.uint64(5000)} for start in range(100)]
    with pytest.raises(DamagedModel, match="overlap"):
        read_model(build(root).ljust(15000, b"\0"))


def test_a_root_offset_past_the_end():
    with pytest.raises(DamagedModel, match="only"):
        read_model(struct.pack("<I", 1 << 30) + example()[4:])
