import io
import zipfile

import numpy as np
import pytest

from blobtool.model import Table, constants, graph_hash, read_model, with_metadata
from blobtool.runtimes import random_samples, run_model
from tests.model.tables import build, example, one_layer
from tests.support import corpus, need_module


def weights(data):
    return [bytes(tensor.data.of(data)) for tensor in constants(read_model(data))]


def test_metadata_is_added_and_replaced():
    data = with_metadata(with_metadata(example(), "first", b"1"), "second", b"22")
    model = read_model(with_metadata(data, "first", b"longer now"))
    assert model.metadata_bytes("first") == b"longer now"
    assert model.metadata_bytes("second") == b"22"
    assert len(with_metadata(data, "second", b"33")) == len(data)
    assert graph_hash(model) == graph_hash(read_model(example()))


def test_a_runtime_accepts_the_result():
    need_module("ai_edge_litert")
    samples = random_samples(example())
    before = run_model(example(), samples, "litert")
    assert np.array_equal(run_model(with_metadata(example(), "a", b"b"), samples, "litert"), before)


def test_fields_of_a_newer_schema_survive():
    data = with_metadata(build(one_layer() | {12: "future", 13: 7}), "a", b"b")
    assert (Table.root(data).string(12), Table.root(data).scalar(13, "i")) == ("future", 7)


@pytest.mark.parametrize("name", ["group_norm_buffer_offsets", "nl_classifier_labels_zip"])
def test_offsets_from_the_start_of_the_file_follow(name):
    before = corpus(f"singles/{name}.tflite").read_bytes()
    after = with_metadata(before, "a", b"b")
    assert weights(after) == weights(before)
    if "zip" in name:
        assert zipfile.ZipFile(io.BytesIO(after)).testzip() is None
