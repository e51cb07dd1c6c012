import struct

import numpy as np
import pytest

from blobtool.blob import join_wof
from blobtool.export import ExportError, divide
from blobtool.export.wof import require_fit
from blobtool.model import Table, constants, read_model
from examples.model_builder import Graph, serialize
from tests.support import ROOT, corpus


def example(name):
    return read_model((ROOT / "examples" / name).read_bytes())


def positions(wof):
    magic, version, count = struct.unpack_from("<HBxI", wof)
    assert (magic, version) == (429, 1)
    return struct.unpack_from(f"<{count}I", wof, 8)


def as_onert_micro_sees(wof, graph):
    """A position in the table wins over the graph's own buffer."""
    tensors = read_model(graph).subgraphs[0].tensors
    return {
        t.index: wof[at : at + t.dense_size] if at else bytes(t.data.of(graph))
        for t, at in zip(tensors, positions(wof), strict=True)
        if at or t.data.size
    }


@pytest.mark.parametrize(("operators", "count"), [("all", 6), ("0,2", 4), ("last2", 2)])
def test_the_graph_and_the_wof_hold_every_weight_once(operators, count):
    model = example("digits-v1.circle")
    wof, graph, tensors = divide(model, operators)
    assert len(tensors) == sum(map(bool, positions(wof))) == count
    assert all(position % 16 == 0 for position in positions(wof))
    assert len(constants(read_model(graph))) == len(constants(model)) - count
    expected = {t.index: bytes(t.data.of(model.data)) for t in constants(model)}
    assert as_onert_micro_sees(wof, graph) == expected
    assert join_wof(wof, graph) == model.data


def test_emptied_buffers_keep_a_vector_so_that_they_still_train():
    _, graph, tensors = divide(example("digits-v1.circle"))
    buffers = list(Table.root(graph).tables(4))
    assert all(buffers[t.buffer].field(0) and not buffers[t.buffer].count(0) for t in tensors)


@pytest.mark.parametrize(
    ("name", "source"), [("boston", "boston_housing"), ("speech", "speech_recognition_float")]
)
def test_the_same_weights_as_files_that_onert_micro_ran(name, source):
    theirs = [corpus(f"one/gen_{name}.{end}").read_bytes() for end in ("wof", "graph.circle")]
    wof, graph, _ = divide(read_model(corpus(f"one/om_{source}.circle").read_bytes()))
    assert as_onert_micro_sees(wof, graph) == as_onert_micro_sees(*theirs)


def test_trainable_means_the_operators_that_a_circle_plus_lists():
    model = read_model(corpus("one/gen_plus_boston_last1.circle").read_bytes())
    assert divide(model, "trainable") == divide(model, "1")


def test_tensors_that_share_a_buffer():
    graph = Graph()
    x, y, z = graph.input("x", (4,)), graph.tensor("y", (4,)), graph.tensor("z", (4,))
    a, b = graph.constant("a", np.ones(4, np.float32)), graph.tensor("b", (4,))
    graph.tensors[b].buffer = graph.tensors[a].buffer
    graph.operator("ADD", [x, a], [y])
    graph.operator("ADD", [y, b], [z])
    model = read_model(serialize(graph, [z], "circle"))
    table = positions(divide(model).wof)
    assert 0 < table[a] < table[b]
    assert set(as_onert_micro_sees(*divide(model, "1")[:2])) == {a, b}


@pytest.mark.parametrize(
    ("operators", "words"), [("3", "no weights"), ("trainable", "train-config")]
)
def test_a_choice_without_weights_is_refused(operators, words):
    with pytest.raises(ExportError, match=words):
        divide(example("digits-v1.circle"), operators)


def test_several_subgraphs_are_refused():
    with pytest.raises(ExportError, match="subgraphs"):
        divide(read_model(corpus("singles/multi_subgraphs_while.tflite").read_bytes()))


@pytest.mark.parametrize(
    ("old", "new", "operators", "words"),
    [
        ("digits-int8-v1.tflite", "digits-int8-v2.tflite", "all", "scales changed"),
        ("digits-int8-v1.tflite", "digits-v2.tflite", "all", "graph changed"),
        ("digits-v1.circle", "digits-v2.circle", "0", "left out"),
    ],
)
def test_a_wof_that_the_old_graph_would_misread_is_refused(old, new, operators, words):
    with pytest.raises(ExportError, match=words):
        require_fit(example(new), divide(example(new), operators).tensors, example(old))
