"""Released bytes. These files and hashes never change: a version is the hash of its blob."""

import hashlib

import pytest

from blobtool.blob import PackOptions, load_blob, pack, unpack, weightless_graph
from blobtool.model import io_hash
from tests.support import ROOT, corpus

GOLDEN = ROOT / "tests" / "golden" / "blob"
MODEL = (GOLDEN / "digits.tflite").read_bytes()
GRAPH = (GOLDEN / "digits.graph.tflite").read_bytes()
KEYS = {"classes": ["zero", "one"], "nested": {"a": 1}, "on": True, "rate": 8000, "threshold": 0.8}
FORMS = {
    "whole": PackOptions(),
    "weights-only": PackOptions(align=32, weights_only=True, layouts=(("fc", "io"),)),
    "raw": PackOptions(raw=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_released_blobs_open_and_are_what_packing_still_gives(form):
    blob = load_blob(GOLDEN / f"{form}.blob")
    assert (blob.options, blob.keys, blob.attachments) == (FORMS[form], KEYS, {"notes": b"hello"})
    assert unpack(blob, GRAPH) == MODEL
    assert (
        pack(MODEL, FORMS[form], keys=KEYS, attachments=blob.attachments, probe=blob.probe) == blob
    )


def test_the_released_graph_and_hashes():
    blob = load_blob(GOLDEN / "whole.blob")
    assert weightless_graph(MODEL) == GRAPH
    assert blob.graph_hash[:16] == "2a7b3dfa6c7dfb0e"
    assert blob.quantization_hash[:16] == "296338eda8da0137"
    assert io_hash(blob.model)[:16] == "bff3cba862288bf0"
    assert [(len(s.data), s.tolerance) for s in blob.probe.outputs] == [(10, 3)]


@pytest.mark.parametrize(
    ("name", "digest"),
    [
        ("singles/face_detection_sparse_f16.tflite", "d563200bde492ccd"),
        ("singles/group_norm_buffer_offsets.tflite", "ed2b6207a3de08db"),
        ("singles/nl_classifier_labels_zip.tflite", "7c8bf138f6272a54"),
        ("singles/vad_streaming.tflite", "b1d90fb12f878da6"),
        ("one/gen_plus_boston_last1.circle", "11b3923cfc3b9729"),
    ],
)
def test_unusual_models_keep_their_versions(name, digest):
    data = corpus(name).read_bytes()
    both = pack(data).data + pack(data, PackOptions(weights_only=True)).data
    assert hashlib.sha256(both).hexdigest()[:16] == digest
