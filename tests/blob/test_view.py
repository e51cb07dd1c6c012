"""firmware/src/view, under the sanitizers, against the Python reader."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from blobtool.blob import PackOptions, Probe, pack, weightless_graph
from blobtool.blob.probe import Sample
from blobtool.model import dtype_code, with_metadata
from tests.blob import fuzz
from tests.formats.models import new_model
from tests.model.tables import example, training_settings
from tests.support import C_FLAGS, ROOT, corpus, need_program

MODEL = fuzz.small_model()
REORDERED = PackOptions(weights_only=True, layouts=(("fc", "OIhw8i8o"),))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("view")
    sources = [Path(__file__).with_name("view_driver.c"), *ROOT.glob("firmware/src/view/*.c")]
    flags = [*C_FLAGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags.append(f"-I{ROOT}/firmware/include")
    subprocess.run([need_program("cc"), *flags, *sources, "-o", folder / "driver"], check=True)

    def call(mode, data, *arguments):
        (folder / "blob").write_bytes(data)
        command = [folder / "driver", mode, folder / "blob", *arguments]
        result = subprocess.run(command, capture_output=True, check=False)
        assert not result.stderr, result.stderr.decode()
        return result

    return call


def shown(driver, data, label, *keys):
    rows = map(json.loads, driver("show", data, *keys).stdout.splitlines())
    return [row[1:] for row in rows if row[0] == label]


def expected(blob, t):
    grid = t.quantization
    pairs = zip(grid.scales(blob.data), grid.zero_points(blob.data), strict=False) if grid else ()
    channels = [[*pair, grid.axis] for pair in pairs]
    place = [*t.place, t.data.offset if t.data.size else 0, t.data.size, dtype_code(t.dtype)]
    trains = t.place in (blob.trainable or ())
    return [
        *place,
        trains,
        "" if blob.model else t.layout,
        t.name.encode().hex(),
        *t.shape,
        *channels,
    ]


def assert_same_tensors(driver, blob):
    assert shown(driver, blob.data, "constant") == [expected(blob, t) for t in blob.table]
    first = [t for t in blob.quantized if t.subgraph == 0 and t.index < 16]
    assert shown(driver, blob.data, "quantized") == [expected(blob, t) for t in first]


@pytest.mark.parametrize("options", [PackOptions(sector=512), fuzz.SPLIT, REORDERED])
def test_tensors(driver, options):
    plus = with_metadata(example("digits-int8-v1.tflite"), "CIRCLE_TRAINING", training_settings(1))
    assert_same_tensors(driver, pack(plus, options))


@pytest.mark.parametrize("options", [PackOptions(), fuzz.SPLIT])
@pytest.mark.parametrize("name", ["vad_streaming", "group_norm_buffer_offsets", "person_detect"])
def test_tensors_of_real_models(driver, name, options):
    assert_same_tensors(driver, pack(corpus(f"singles/{name}.tflite").read_bytes(), options))


def test_opening(driver):
    def opened(data):
        return shown(driver, data, "open")[0]

    whole, raw, split, reordered = fuzz.small_blobs()
    graph = pack(MODEL).graph_hash
    assert opened(whole + b"\xff" * 100) == [0, len(whole), len(whole), "", ""]
    assert opened(raw) == [0, len(raw), len(MODEL), "", ""]
    assert opened(split) == [0, len(split), len(split), "ad010100", graph]
    assert opened(reordered)[3:] == ["", graph]
    refused = [MODEL, weightless_graph(MODEL), whole[:12] + b"\2" + whole[13:], whole[:-1]]
    assert [opened(data)[:2] for data in refused] == [[-1, 0], [-1, 0], [-2, 0], [-3, 0]]


@pytest.mark.parametrize("data", fuzz.small_blobs()[:3], ids=["whole", "raw", "weights-only"])
def test_keys_and_the_probe_input(driver, data):
    def text(value):
        return [-1, -1, value.encode().hex()]

    fallback = text("?")
    assert shown(driver, data, "key", *fuzz.KEYS, "f", "tex", "w") == [
        [0, text("é"), fallback],
        [0, [-3, -3, "3f"], fallback],
        [0, [-1, 0.5, "3f"], fallback],
        [0, [1, -1, "3f"], fallback],
        [0, text("a"), text(""), fallback],
        [0, text('{"a":[null]}'), fallback],
        [0, text("123"), fallback],
        [-4, fallback],
        [-4, fallback],
    ]
    assert shown(driver, data, "probe") == [[1, bytes(32).hex()]]


@pytest.mark.parametrize("name", ["kws-onnx-qdq-head", "kws-pte-f32-head", "kws-ptd-f32-head"])
def test_the_keys_of_other_formats(driver, name):
    data = pack(new_model(name), keys={"n": -3}, attachments={"f": b"123"}).data
    found = shown(driver, data, "key", "n", "f")
    assert [row[:2] for row in found] == [[0, [-3, -3, "3f"]], [0, [-1, -1, b"123".hex()]]]


def test_a_blob_without_a_probe_matches_nothing(driver):
    assert shown(driver, pack(MODEL).data, "probe") == [[0, ""]]


@pytest.mark.parametrize(
    ("dtype", "wanted", "tolerance", "near", "far"),
    [
        ("int8", [-128, 0, 127], 2, [-126, -2, 125], [127, 0, 127]),
        ("int8", [0], 2, [2], [-3]),
        ("uint8", [127, 255], 1, [128, 254], [127, 0]),
        ("int16", [-1, 300], 256, [255, 44], [256, 300]),
        ("int32", [-5], 0, [-5], [5]),
        ("int64", [2**40], 1, [2**40 + 1], [0]),
        ("float32", [0.5, -1000], 0.001, [0.5009, -1000.9], [0.502, -1000]),
        ("float32", [0.5], 1e9, [1e6], [np.nan]),
        ("float32", [0.5], 1, [0.5], [0.5, 0.5]),
    ],
)
def test_c_and_python_compare_outputs_alike(driver, tmp_path, dtype, wanted, tolerance, near, far):
    sample = Sample(dtype, np.array(wanted, dtype).tobytes(), tolerance)
    blob = pack(MODEL, probe=Probe((), (sample,)))
    for values, code in (near, 0), (far, 7):
        np.array(values, dtype).tofile(tmp_path / "output")
        assert driver("match", blob.data, tmp_path / "output").returncode == code
        assert sample.accepts(np.array(values, dtype)) == (code == 0)


@pytest.mark.parametrize("data", fuzz.small_blobs()[:3], ids=["whole", "raw", "weights-only"])
def test_damage_never_leads_outside_the_blob(driver, data):
    result = driver("damage", data, *fuzz.KEYS)
    assert result.returncode == 0
    assert result.stdout.count(b'["open",') == 6 * len(data)
