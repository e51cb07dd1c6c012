"""The promises, on every real model."""

import io
import struct
import zipfile

import numpy as np
import pytest

from blobtool.blob import (
    WOF_OFFSET,
    PackOptions,
    as_blob,
    join_wof,
    manifest_of,
    pack,
    unpack,
    weightless_graph,
)
from blobtool.model import constants, read_model
from blobtool.runtimes import Runner, RuntimeFailed, random_samples
from tests.support import corpus, corpus_names, need_module

MODELS = corpus_names("**/*.tflite", "**/*.circle")
# benchmarks/corpus_outputs.py runs them all. These cover each way of packing.
RUNS = [
    ("litert", "singles/face_detection_sparse_f16.tflite"),
    ("litert", "singles/group_norm_buffer_offsets.tflite"),
    ("litert", "singles/mobilenet_v1_uint8_labels_zip.tflite"),
    ("litert", "singles/weight_sharing_fcs.tflite"),
    ("litert", "singles/multi_subgraphs_while.tflite"),
    ("tflite-micro", "singles/person_detect.tflite"),
    ("tflite-micro", "singles/keyword_scrambled_svdf.tflite"),
    ("tflite-micro", "pairs/kws-int16x8-full/new.tflite"),
    ("onert", "one/om_speech_recognition_float.circle"),
    ("onert", "one/gen_plus_boston_last1.circle"),
]


@pytest.mark.parametrize("name", MODELS)
def test_packs_aligned_and_small_and_unpacks_exactly(name):
    data = corpus(name).read_bytes()
    blob = as_blob(data)
    assert unpack(blob) == data
    assert len(blob.data) - len(data) <= 256 + 64 * len(blob.tensors)
    region = blob.header.weights
    for ours, theirs in zip(manifest_of(blob).tensors, constants(read_model(data)), strict=True):
        assert ours.offset % 16 == 0
        assert region.offset <= ours.offset <= region.end - ours.size
        assert blob.data[ours.offset : ours.offset + ours.size] == theirs.data.of(data)
        assert (ours.name, tuple(ours.shape)) == (theirs.name, theirs.shape)
    assert not any(buffer.is_outside for buffer in blob.model.buffers)


@pytest.mark.parametrize("name", corpus_names("singles/*", "one/luci*", "one/gen_ext*"))
def test_weights_only_unpacks_exactly(name):
    data = corpus(name).read_bytes()
    whole, split = pack(data), pack(data, PackOptions(weights_only=True))
    graph = weightless_graph(data)
    assert unpack(split, graph) == data
    assert (split.graph_hash, split.quantization_hash) == (
        whole.graph_hash,
        whole.quantization_hash,
    )
    if len(whole.model.subgraphs) == 1:
        assert join_wof(split.data[WOF_OFFSET:], graph) == data
    else:
        assert manifest_of(split).wof_offset is None


@pytest.mark.parametrize(("runtime", "name"), RUNS)
def test_stock_runtimes_give_the_same_output(runtime, name):
    need_module({"litert": "ai_edge_litert"}.get(runtime, runtime.replace("-", "_")))
    data = corpus(name).read_bytes()
    samples = random_samples(data)
    with Runner(runtime) as runner:
        outputs = zip(runner.run(data, samples), runner.run(pack(data).data, samples), strict=True)
    for before, after in outputs:
        assert before.tobytes() == after.tobytes()


def test_buffers_behind_the_flatbuffer_become_readable_for_onert():
    need_module("onert")
    data = corpus("one/gen_ext.circle").read_bytes()
    samples = random_samples(data)
    with Runner("onert") as runner:
        with pytest.raises(RuntimeFailed):
            runner.run(data, samples)
        assert np.isfinite(runner.run(pack(data).data, samples)[0]).all()


@pytest.mark.parametrize("name", corpus_names("singles/*_zip.tflite"))
def test_the_appended_zip_opens_from_the_blob(name):
    data = corpus(name).read_bytes()
    blob = pack(data, keys={"a": 1}).data
    before, after = zipfile.ZipFile(io.BytesIO(data)), zipfile.ZipFile(io.BytesIO(blob))
    assert [after.read(n) for n in after.namelist()] == [before.read(n) for n in before.namelist()]
    # Python forgives offsets that are stale, and other readers do not.
    directory = struct.unpack_from("<I", blob, len(blob) - 6)[0]
    member = struct.unpack_from("<I", blob, directory + 42)[0]
    assert (blob[directory:][:4], blob[member:][:4]) == (b"PK\x01\x02", b"PK\x03\x04")


@pytest.mark.parametrize(
    ("stem", "whole"), [("boston", "om_boston_housing"), ("speech", "om_speech_recognition_float")]
)
def test_a_wof_from_elsewhere_reads_back_in(stem, whole):
    files = (corpus(f"one/gen_{stem}.{ending}").read_bytes() for ending in ("wof", "graph.circle"))
    joined, original = pack(join_wof(*files)), pack(corpus(f"one/{whole}.circle").read_bytes())
    assert joined.graph_hash == original.graph_hash
    assert [t.sha256 for t in manifest_of(joined).tensors] == [
        t.sha256 for t in manifest_of(original).tensors
    ]
