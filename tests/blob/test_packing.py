import struct

import numpy as np
import pytest

from blobtool.blob import (
    WOF_OFFSET,
    Blob,
    PackOptions,
    as_blob,
    derive,
    join_wof,
    manifest_of,
    pack,
    unpack,
    weightless_graph,
)
from blobtool.errors import BlobtoolError
from blobtool.model import Table, read_model, with_metadata
from tests.model.tables import (
    build,
    example,
    one_layer,
    operators_of,
    tensor,
    tensors_of,
    training_settings,
)

OLD, NEW = example("digits-int8-v1.tflite"), example("digits-int8-v2.tflite")
SPLIT = PackOptions(weights_only=True)
FORMS = [PackOptions(), PackOptions(align=256), SPLIT, PackOptions(raw=True)]


def own_bytes(blob):
    return blob.data[8:40] + blob.data[blob.header.table : blob.header.weights.offset]


@pytest.mark.parametrize("options", FORMS)
def test_packing_a_blob_again_changes_nothing(options):
    blob = pack(OLD, options, keys={"a": 1}, attachments={"b": b"c"})
    assert pack(blob.data) == pack(blob.data, options) == as_blob(blob.data) == blob
    assert PackOptions.from_bytes(options.to_bytes()) == blob.options == options


@pytest.mark.parametrize("options", FORMS)
def test_a_successor_inherits_options_and_keys(options):
    settings = {"keys": {"a": 1}, "attachments": {"b": b"c"}}
    assert as_blob(NEW, pack(OLD, options, **settings)) == pack(NEW, options, **settings)


@pytest.mark.parametrize("align", [4, 64, 4096])
def test_alignment(align):
    blob = pack(OLD, PackOptions(align=align))
    assert {tensor.data.offset % align for tensor in blob.tensors} == {0}
    assert unpack(blob) == OLD


@pytest.mark.parametrize("options", FORMS[:3])
def test_retraining_changes_nothing_in_the_header_or_table(options):
    assert own_bytes(pack(OLD, options)) == own_bytes(pack(NEW, options))


def test_a_longer_graph_changes_one_field_of_the_header_and_nothing_in_the_table():
    longer = one_layer()
    tensors_of(longer)[0][3] = "x" * 65
    old, new = own_bytes(pack(build(one_layer()))), own_bytes(pack(build(longer)))
    assert {at for at in range(len(old)) if old[at] != new[at]} <= {8, 9}


@pytest.mark.parametrize("options", FORMS[:3])
def test_deriving_equals_packing_the_changed_model(options):
    old, new = pack(OLD, options), pack(NEW, options)
    changes = {t: t.data.of(new.data) for t in old.tensors}
    for grid in (t.quantization for t in old.quantized):
        changes |= {span: span.of(new.data) for span in (grid.scale, grid.zero_point)}
    assert derive(old, changes) == new
    with pytest.raises(BlobtoolError, match="keeps every size"):
        derive(old, {old.tensors[0]: b"short"})


def with_unknown_offset():
    """A field of a newer schema points across the weights, to a table that points on."""
    root = {12: {0: "future"}} | one_layer()
    return build(root)


def with_weights_that_are_also_options():
    root = one_layer()
    operators_of(root)[0][5] = root[4][1][0]
    return build(root)


def test_no_cut_crosses_an_offset_of_unknown_meaning():
    data = with_unknown_offset()
    blob = pack(data)
    assert Table.root(blob.data).table(12).string(0) == "future"
    assert unpack(blob) == data
    changed = data.replace(bytes(blob.tensors[0].data.of(blob.data)), bytes(128))
    assert derive(blob, {blob.tensors[0]: bytes(128)}) == pack(changed)


def test_bytes_that_something_else_uses_stay():
    data = with_weights_that_are_also_options()
    blob = pack(data)
    options = blob.model.subgraphs[0].operators[0].custom_options
    assert options.of(blob.data) == blob.tensors[0].data.of(blob.data)
    assert unpack(blob) == data


def test_buffers_that_share_a_vector_or_a_table_are_stored_once():
    root = one_layer()
    root[4] += [{0: root[4][1][0]}, root[4][1]]
    tensors_of(root).extend([tensor("v", [32], 2), tensor("t", [32], 3)])
    blob = pack(build(root))
    assert len({tensor.data for tensor in blob.tensors}) == 1
    assert unpack(blob) == build(root)


@pytest.mark.parametrize("sizes", [(128, 16), (128, 1), (129, 17)])
def test_data_behind_the_flatbuffer_may_lie_back_to_back(sizes):
    def model(start):
        root = one_layer()
        spans = zip(np.cumsum([start, *sizes]), [*sizes, 5], strict=True)
        weights, notes, options = ([np.uint64(n) for n in span] for span in spans)
        root[4][1:] = [dict(enumerate(span, 1)) for span in (weights, notes)]
        root[6] = [{0: "notes", 1: 2}]
        operators_of(root)[0] |= dict(enumerate(options, 9))
        return build(root)

    tail = bytes(range(sum(sizes))) + b"large"
    data = model(len(model(2))) + tail
    blob = pack(data)
    assert blob.model.subgraphs[0].operators[0].custom_options.of(blob.data) == b"large"
    assert blob.model.metadata_bytes("notes") == tail[sizes[0] : -5]
    assert blob.tensors[0].data.of(blob.data) == tail[: sizes[0]]
    assert unpack(blob) == unpack(pack(data, SPLIT), weightless_graph(data)) == data


@pytest.mark.parametrize(("code", "name"), [(-1, "uint4"), (-2, "ggml_q4_0"), (99, "type_99")])
def test_rare_and_unknown_types_pass_through(code, name):
    data = build(one_layer(dtype=code, data=bytes(range(18))), b"CIR0")
    for blob in pack(data), pack(data, SPLIT):
        assert (blob.tensors[0].dtype, blob.tensors[0].data.size) == (name, 18)
        assert unpack(blob, weightless_graph(data)) == data


@pytest.mark.parametrize("weights_only", [False, True])
def test_trainable_tensors_get_their_own_sectors(weights_only):
    plus = with_metadata(example("digits-v1.circle"), "CIRCLE_TRAINING", training_settings(1))
    blob = pack(plus, PackOptions(sector=4096, weights_only=weights_only), keys={"a": 1})
    sectors = {True: set(), False: set()}
    for t in manifest_of(blob).tensors:
        assert t.trainable == t.name.startswith("dense2")
        sectors[t.trainable] |= set(range(t.offset // 4096, (t.offset + t.size - 1) // 4096 + 1))
    assert len(sectors[True]) == 3  # 8,192 bytes of weights and 128 of bias.
    assert max(sectors[False]) < min(sectors[True])
    assert blob.header.records.offset == (max(sectors[True]) + 1) * 4096
    assert unpack(blob, weightless_graph(plus)) == plus


def test_new_weights_bring_their_scales_into_an_old_graph():
    assert unpack(pack(NEW, SPLIT), weightless_graph(OLD)) == NEW


def test_another_graph_is_refused():
    with pytest.raises(BlobtoolError, match="structure differs"):
        unpack(pack(NEW, SPLIT), weightless_graph(example()))
    with pytest.raises(BlobtoolError, match="--graph"):
        unpack(pack(NEW, SPLIT))
    with pytest.raises(BlobtoolError, match="without its weights"):
        as_blob(weightless_graph(OLD))


def test_the_wof_is_read_as_onert_micro_reads_it():
    model, wof = read_model(OLD), pack(OLD, SPLIT).data[WOF_OFFSET:]
    graph = read_model(weightless_graph(OLD))
    assert struct.unpack_from("<HBBI", wof) == (429, 1, 0, len(model.subgraphs[0].tensors))
    for t in model.tensors():
        (position,) = struct.unpack_from("<I", wof, 8 + 4 * t.index)
        assert bool(position) == bool(t.data.size)
        assert wof[position : position + t.data.size] == t.data.of(OLD)
        if position:
            emptied = graph.tensor(*t.place).data
            assert emptied.offset and not emptied.size  # Present, with length 0.


def test_a_wof_that_does_not_fit_is_refused():
    wof, graph = pack(OLD, SPLIT).data[WOF_OFFSET:], weightless_graph(OLD)
    with pytest.raises(BlobtoolError, match="cut off"):
        join_wof(wof[:500], graph)
    with pytest.raises(BlobtoolError, match="the graph has 3"):
        join_wof(wof, build(one_layer()))


def test_a_graph_may_lose_only_some_tensors():
    last = pack(OLD).table[-2:]
    graph = read_model(weightless_graph(OLD, last))
    assert sum(bool(t.data.size) for t in graph.tensors()) == 4


@pytest.mark.parametrize("payload", [b"x", b"vendor" * 99, OLD])
def test_raw_bytes_stay_at_offset_0(payload):
    blob = as_blob(pack(payload, PackOptions(raw=True), keys={"a": "b"}).data)
    assert blob.data.startswith(payload)
    assert (unpack(blob), blob.keys, blob.tensors, blob.format) == (payload, {"a": "b"}, (), "raw")


def test_the_erased_rest_of_a_slot_is_dropped():
    blob = pack(OLD)
    assert Blob.parse(blob.data + b"\xff" * 999) == blob
    with pytest.raises(BlobtoolError, match="other bytes follow"):
        Blob.parse(blob.data + b"more")


@pytest.mark.parametrize(
    ("position", "what"), [(12, "format version 64"), (13, "form 64"), (14, "flags 0x40")]
)
def test_a_newer_blob_is_refused_by_name(position, what):
    data = bytearray(pack(OLD).data)
    data[position] = 64
    with pytest.raises(BlobtoolError, match=f"{what}.*Upgrade"):
        as_blob(bytes(data))


def test_unknown_records_are_refused_or_skipped_as_their_type_says():
    blob = pack(OLD, keys={"a": 1, "b": 2})
    data = bytearray(blob.data)
    data[blob.header.records.offset] = 128
    assert Blob.parse(data).keys == {"b": 2}
    data[blob.header.records.offset] = 127
    with pytest.raises(BlobtoolError, match="record of type 127"):
        Blob.parse(data)


@pytest.mark.parametrize(
    "choices",
    [{"align": 24}, {"align": 0}, {"sector": 1000}, {"raw": True, "weights_only": True}],
)
def test_impossible_options(choices):
    with pytest.raises(BlobtoolError):
        PackOptions(**choices)
