"""What must hold for any bytes at all. Run as a module, this fuzzes it with atheris.

pip install atheris && python -m tests.blob.fuzz -max_total_time=600
"""

import contextlib
import gzip
import io
import sys
import tempfile
import zipfile
from pathlib import Path

with contextlib.ExitStack() as importing:
    if __name__ == "__main__":
        import atheris

        importing.enter_context(atheris.instrument_imports(include=["blobtool"]))
    from blobtool.blob import PackOptions, Probe, as_blob, is_blob, pack, unpack, weightless_graph
    from blobtool.blob.manifest import manifest_of
    from blobtool.blob.probe import Sample
    from blobtool.blob.report import manifest_lines
    from blobtool.errors import BlobtoolError
    from blobtool.model import constants, graph_hash, model_format, read_model, with_metadata
    from tests.model import tables

SPLIT = PackOptions(weights_only=True)
KEYS = {"text": "é", "n": -3, "x": 0.5, "yes": True, "names": ["a", ""], "nest": {"a": [None]}}


def small_model():
    root = tables.one_layer(dtype=tables.INT8, data=bytes(range(32)))
    scales = tables.np.array([0.5, 1, 2, 4], "float32")
    tables.tensors_of(root)[1][4] = {2: scales, 3: tables.np.arange(4, dtype="int64")}
    tables.operators_of(root)[0] |= {3: tables.np.uint8(17), 4: {0: tables.ints(1, 4)}}
    return tables.build(root)


def small_blobs():
    probe = Probe((Sample("float32", bytes(32)),), (Sample("float32", bytes(16), 0.5),))
    forms = [PackOptions(), PackOptions(raw=True), SPLIT]
    forms.append(PackOptions(weights_only=True, layouts=(("fc", "io"),)))
    extras = {"keys": KEYS, "attachments": {"f": b"123"}, "probe": probe}
    return [pack(small_model(), options, **extras).data for options in forms]


def seeds():
    model = small_model()
    plus = with_metadata(model, "CIRCLE_TRAINING", tables.training_settings(0))
    zips = [io.BytesIO(), io.BytesIO(model)]
    for stream in zips:
        with zipfile.ZipFile(stream, "a") as archive:
            archive.writestr(zipfile.ZipInfo("m.tflite"), model)
    source = "const char m[] = {" + ", ".join(map(hex, model)) + "}; // end"
    wrapped = [gzip.compress(model, mtime=0), source.encode(), *(z.getvalue() for z in zips)]
    return [model, plus, *small_blobs(), *wrapped]


def check(data):
    """The bytes are refused in one line, or they are read and nothing in them is lost."""
    try:
        blob = as_blob(data, limit=1 << 20)
        manifest = manifest_of(blob)
    except BlobtoolError as error:
        assert str(error).endswith((".", "?"))
        return False
    manifest.model_dump_json()
    list(manifest_lines(manifest))
    if is_blob(data) or not model_format(data):
        with contextlib.suppress(BlobtoolError):
            unpack(blob, weightless_graph(small_model()))
        return True
    model = read_model(data)
    assert unpack(blob) == data
    assert blob.graph_hash == graph_hash(model)
    assert [t.data.of(blob.data) for t in blob.table] == [t.data.of(data) for t in constants(model)]
    with contextlib.suppress(BlobtoolError):
        assert unpack(pack(data, SPLIT), weightless_graph(data)) == data
    return True


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds()):
            Path(folder, str(number)).write_bytes(seed)
        atheris.Setup([sys.argv[0], folder, *sys.argv[1:]], check)
        atheris.Fuzz()
