import gzip
import io
import json
import struct
import subprocess
import zipfile

import pytest

from blobtool.blob import as_blob, load_blob, pack
from blobtool.errors import BlobtoolError
from tests.blob.fuzz import small_model
from tests.formats.models import delegated, new_model
from tests.model.tables import example
from tests.support import need_program

MODEL = small_model()
BLOB = pack(MODEL)


def listed(spell="0x{:02x}".format, data=MODEL):
    rows = (data[at : at + 12] for at in range(0, len(data), 12))
    return ",\n".join("  " + ", ".join(map(spell, row)) for row in rows)


def array(items=None, declaration="unsigned char model[]"):
    return f"{declaration} = {{\n{items or listed()}\n}};\nunsigned int model_len = {len(MODEL)};\n"


def zipped(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


WORDS = struct.unpack(f"<{len(MODEL) // 4}I", MODEL)
SOURCES = {
    "xxd": array(),
    "bare list": listed() + "\n",
    "decimal": array(listed(str) + ","),
    "octal": array(listed("0{:o}".format)),
    "upper case with suffix": array(listed("0X{:02X}U".format)),
    "signed": array(listed(lambda b: str(b - 256 * (b > 127))), "const signed char m[]"),
    "casts": array(listed("(char)0x{:x}".format)),
    "characters": array(listed("'\\x{:02x}'".format)),
    "words": array(listed(hex, WORDS), "const uint32_t m[]"),
    "string": 'const char m[] =\n "' + '"\n "'.join(f"\\{b:03o}" for b in MODEL) + '";',
    "std::array": f"constexpr std::array<uint8_t, {len(MODEL)}> m{{{{{listed()}}}}};",
    "stale length": array().replace(f"= {len(MODEL)};", "= 99999;"),
    "as TFLite Micro keeps it": (
        '/* Copyright {1, 2} "x */\n#include "model.h"\n#define A \\\n {1}\n// don\'t = {0x00};\n'
        'namespace n {\nconst char* url = "http://x"; const int shape[] = {1, 2};\n'
        + array(
            listed().replace(",\n", ", // row }\n").replace(", ", ", /* 0x11, */", 3),
            f'alignas(16) const unsigned char m[{len(MODEL)}] __attribute__((section(".m")))',
        )
        + "}\n"
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_c_arrays(name):
    assert as_blob(SOURCES[name].encode()) == BLOB


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_c_arrays_as_editors_save_them(encoding, newline):
    assert as_blob(("// © Zoë\n" + array()).replace("\n", newline).encode(encoding)) == BLOB


def test_the_compiler_reads_the_same_bytes(tmp_path):
    source = SOURCES["string"] + SOURCES["characters"]
    main = "int main(void) { return memcmp(m, model, sizeof model) || sizeof m != model_len + 1; }"
    (tmp_path / "m.c").write_text(f"#include <string.h>\n{source}\n{main}")
    subprocess.run([need_program("cc"), "m.c", "-o", "m"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "m"], check=True)
    assert load_blob(tmp_path / "m.c") == BLOB


NNPACKAGE = {
    "metadata/MANIFEST": json.dumps({"models": ["./m.circle"], "model-types": ["circle"]}),
    "m.circle": MODEL,
    "backup.tflite": example(),
}


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(MODEL),
        gzip.compress(BLOB.data),
        gzip.compress(array().encode()),
        array(listed(data=BLOB.data)).encode(),
        zipped(NNPACKAGE),
        zipped({f"package/{name}": content for name, content in NNPACKAGE.items()}),
        zipped({"README": "text", "m.bin": MODEL, "__MACOSX/._m.bin": "junk"}),
    ],
    ids=len,
)
def test_archives(data):
    assert as_blob(data) == BLOB


def test_an_nnpackage_folder(tmp_path):
    zipfile.ZipFile(io.BytesIO(zipped(NNPACKAGE))).extractall(tmp_path)
    assert load_blob(tmp_path) == BLOB


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else MODEL


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras.*TFLiteConverter"),
        (zipped({"config.json": "{}", "model.weights.h5": "x"}), "Keras"),
        (zipped({"m/data.pkl": "x", "m/version": "3"}), "PyTorch"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html><style>a {color: red}</style>", "HTML page"),
        (b"\x18\0\0\0ET13eh00", "ExecuTorch.*--raw"),
        (b"\xad\x01\x01\x00\x05\0\0\0", "--graph"),
        (bytes(range(256)), "--raw"),
        (b"extern const unsigned char g_model[];\n", "only declares"),
        (array()[:700].encode(), "model is cut off after"),
        (array(declaration="char m[9999]").encode(), "m is cut off after"),
        (array().replace("0x1f", "0x1ff").encode(), "'0x1ff'"),
        (array().replace("0x1f,", "0x1f").encode(), "not a number"),
        (array("junk " + listed()).encode(), "'junk .*element 0"),
        (array().replace("0x1f,", "0x1f,,").encode(), "not a number"),
        ((array() + array(listed(data=example()), "char b[]")).encode(), r"several.*model, b"),
        (zipped({"a": MODEL, "b": example()}), "several models"),
        (zipped({"metadata/MANIFEST": '{"models": ["../x"]}', "m": MODEL}), "not there"),
        (zipped({"metadata/MANIFEST": "[", "m": MODEL}), "not JSON"),
        (gzip.compress(MODEL)[:-9], "cut off"),
        (zipped({"m": MODEL})[:-9], "cut off"),
        (gzip.compress(bytes(2 << 20)), "expands past"),
        (nested(5), "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_with_the_next_step(data, words):
    with pytest.raises(BlobtoolError, match=words):
        as_blob(data, limit=1 << 20)


def edge_impulse(**model_files):
    """The layout of a library that Edge Impulse exports for Arduino."""
    files = {
        "edge-impulse-sdk/tensorflow/lite/micro/tables.cpp": "const int t[] = {" + "1," * 99 + "};",
        "model-parameters/model_metadata.h": "#define EI_CLASSIFIER_LABEL_COUNT 3",
        "tflite-model/trained_model_ops_define.h": "#define EI_TFLITE_DISABLE_CONV_2D_IN_U8 1",
    } | {f"tflite-model/{name.replace('_dot_', '.')}": data for name, data in model_files.items()}
    return {f"kws_inferencing/src/{name}": data for name, data in files.items()}


LICENCE = "/* " + "Generated by Edge Impulse. " * 300 + "*/\n"
INCBIN = LICENCE + 'INCBIN(incbin_tflite_learn_5, "tflite-model/tflite_learn_5.tflite");\n'
EON = LICENCE + "const ALIGN(16) int8_t tensor_data3[8*8] = {" + "-3, " * 64 + "};\n"
HEADER = (
    LICENCE + "MODEL_SECTION(EI_MODEL_SECTION) ALIGN(16) const unsigned char tflite_learn_5[] = {"
    f"{', '.join(f'{byte:#04x}' for byte in MODEL)}}};"
)


@pytest.mark.parametrize(
    "files",
    [
        edge_impulse(tflite_learn_5_dot_h=HEADER),
        edge_impulse(tflite_learn_5_dot_h=INCBIN, tflite_learn_5_dot_tflite=MODEL),
    ],
    ids=["array", "incbin"],
)
def test_an_edge_impulse_library_packs_as_a_zip_or_a_folder(files, tmp_path):
    assert as_blob(zipped(files)) == as_blob(MODEL)
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    assert load_blob(str(tmp_path / "kws_inferencing")) == as_blob(MODEL)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (INCBIN.encode(), "another file, tflite-model/tflite_learn_5.tflite. Give that"),
        (
            b'__asm__(".incbin \\"models/kws.tflite\\"\\n");',
            "another file, models/kws.tflite. Give",
        ),
        (b'model:\n  .incbin "kws.pte"\n', "another file, kws.pte. Give"),
        (b'{"type": "micro", "model": "./nabu.tflite"}', "./nabu.tflite.*--meta-file"),
        (EON.encode(), "code generator.*TensorFlow Lite in place of EON"),
        (zipped(edge_impulse(tflite_learn_5_compiled_dot_cpp=EON)), "in place of EON"),
        (b"const float weights[] = {" + b"-0.25f, " * 64 + b"};", "code generator"),
        (zipped(edge_impulse(a_dot_h=HEADER, b_dot_h=HEADER)), "several models"),
    ],
    ids=["incbin", "asm", "assembly", "esphome", "eon", "eon-zip", "floats", "two-blocks"],
)
def test_files_that_point_to_a_model_or_were_made_from_one(data, words):
    with pytest.raises(BlobtoolError, match=words):
        as_blob(data)


def test_other_formats_come_out_of_arrays_and_archives_too():
    program = delegated("NeutronBackend", b"microcode")
    source = f"char model_pte[] = {{{', '.join(map(hex, program))}}};"
    assert (
        as_blob(source.encode()) == as_blob(zipped({"m": program, "n": "text"})) == as_blob(program)
    )
    assert as_blob(zipped({"a": new_model("kws-onnx-qdq-head"), "b": MODEL})) == as_blob(MODEL)


def test_paths_may_be_text(tmp_path):
    model, parent = tmp_path / "m.tflite", tmp_path / "old.blob"
    model.write_bytes(MODEL)
    parent.write_bytes(pack(str(model), keys={"a": 1}).data)
    assert (
        load_blob(str(model), like=str(parent))
        == as_blob(str(parent))
        == pack(MODEL, keys={"a": 1})
    )
