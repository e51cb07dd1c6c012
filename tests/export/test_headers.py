"""Exported headers are compiled, and run on blobs."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from blobtool.blob import PackOptions, pack
from blobtool.export import ExportError, c_header, utensor_header
from blobtool.export.c_text import unique_identifiers
from blobtool.export.header import named_tensors, prefix_for
from blobtool.release import needs_of
from examples.model_builder import Graph, dense_model, random_layers, serialize
from tests.support import C_FLAGS, ROOT, corpus, need_program

SPLIT = PackOptions(weights_only=True)
TRANSPOSED = PackOptions(weights_only=True, layouts=(("fc", "io"),))
SANITIZE = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
V1, V2 = ((ROOT / "examples" / f"digits-int8-v{n}.tflite").read_bytes() for n in (1, 2))

LOAD = """
#include <stdio.h>
#include <stdlib.h>
static unsigned char *load(const char *path, uint32_t *size) {
    FILE *file = fopen(path, "rb");
    unsigned char *flash;
    fseek(file, 0, SEEK_END);
    *size = (uint32_t)ftell(file);
    rewind(file);
    flash = (unsigned char *)malloc(*size);
    if (fread(flash, 1, *size, file) != *size) exit(9);
    fclose(file);
    return flash;
}
"""
DUMP = """
int main(int count, char **paths) {
    while (--count) {
        uint32_t size, id, n;
        unsigned char *flash = load(*++paths, &size);
        m_status status = m_check(flash, size);
        printf("%d", (int)status);
        if (status == M_OK) printf(" %d", m_has_same_scales(flash));
        for (id = 0; status == M_OK && id < M_COUNT; id++) {
            const unsigned char *data = (const unsigned char *)m_data(flash, id);
            m_grid grid = m_quantization(flash, id);
            printf(" ");
            for (n = 0; n < m_tensors[id].size; n++) printf("%02x", data[n]);
            for (n = 0; n < grid.channels; n++)
                printf(",%.9g/%d", (double)grid.scales[n], (int)m_zero_point(grid, n));
        }
        printf("\\n");
        free(flash);
    }
    return 0;
}
"""


def build(folder, header, main, compiler="cc", flags=(*C_FLAGS, "-pedantic", "-trigraphs")):
    """A function from blobs' bytes to the lines that the program prints for them."""
    source = "main.c" if compiler == "cc" else "main.cpp"
    (folder / "m.h").write_text(header)
    (folder / source).write_text(f'#include "m.h"\n{LOAD}{main}')
    subprocess.run([need_program(compiler), *flags, source, "-o", "main"], cwd=folder, check=True)

    def run(*images):
        for number, image in enumerate(images):
            (folder / str(number)).write_bytes(image)
        command = [folder / "main", *map(str, range(len(images)))]
        quiet = {"ASAN_OPTIONS": "detect_leaks=0"}
        return subprocess.check_output(command, cwd=folder, text=True, env=quiet).splitlines()

    return run


def dump_of(blob, same_scales):
    words = []
    for tensor, _ in named_tensors(blob):
        grid = tensor.quantization
        pairs = (
            zip(grid.scales(blob.data), grid.zero_points(blob.data), strict=False) if grid else ()
        )
        words.append(tensor.data.of(blob.data).hex() + "".join(f",{s:.9g}/{z}" for s, z in pairs))
    return " ".join(["0", str(int(same_scales)), *words])


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    return build(folder, c_header(pack(V1), "m"), DUMP, flags=[*C_FLAGS, *SANITIZE])


@pytest.mark.parametrize("options", [PackOptions(), PackOptions(align=256), SPLIT])
def test_one_header_reads_later_versions_however_they_are_packed(digits, options):
    old, new = pack(V1, options), pack(V2, options, keys={"threshold": 0.5})
    lines = digits(old.data, new.data + b"\xff" * 100)
    assert lines == [dump_of(old, True), dump_of(new, False)]


def test_a_header_has_what_the_receiver_should_expect():
    blob = pack(V1, TRANSPOSED)
    needs = needs_of(blob)
    assert dict(re.findall(r"#define MODEL_EXPECTS_(\w+) (.*)", c_header(blob))) == {
        "IO": "NULL",
        "GRAPH": f'"{needs.graph}"',
        "QUANTIZATION": f'"{needs.quantization}"',
    }


def test_a_header_from_the_first_release_reads_todays_blobs(tmp_path):
    run = build(tmp_path, (ROOT / "tests/golden/export/m.h").read_text(), DUMP)
    blobs = pack(V2), pack(V2, SPLIT)
    assert run(*(blob.data for blob in blobs)) == [dump_of(blob, False) for blob in blobs]


def test_blobs_that_do_not_fit(digits):
    other = dense_model(random_layers(64, 32, 16, 10))
    images = [b"\xff" * 4096, V1, pack(V1).data[:-1], pack(other, SPLIT).data, pack(other).data]
    assert digits(*images, pack(V1, TRANSPOSED).data) == ["1", "1", "2", "3", "4", "4"]


def test_another_shape_of_the_same_size_does_not_fit(tmp_path):
    def model(shape):
        graph = Graph()
        x, y = graph.input("x", (1,)), graph.tensor("y", shape)
        graph.operator("ADD", [x, graph.constant("w", np.ones(shape, np.float32))], [y])
        return pack(serialize(graph, [y]))

    assert build(tmp_path, c_header(model((2, 3)), "m"), DUMP)(model((3, 2)).data) == ["4"]


@pytest.mark.parametrize("options", [PackOptions(), SPLIT])
def test_a_damaged_blob_is_never_read_out_of_bounds(digits, options):
    chance, blob, images = random.Random(0), pack(V1, options), []
    weights = blob.header.weights
    places = [*range(0, weights.offset, 4), *range(weights.end, len(blob.data), 4)]
    for at in places:
        value = chance.choice([0, 1, 2**31, 2**32 - 8, len(blob.data), chance.randrange(300)])
        images.append(blob.data[:at] + value.to_bytes(4, "little") + blob.data[at + 4 :])
    assert {line[0] for line in digits(*images)} >= {"0", "1", "2", "4"}


HOSTILE = [
    *("*/ #error out\n/*", "a\\", "??/", "", "", "1st", "int", "größe", "重み", "A.b", "a/b"),
    *("a_b_2", '"; system("x");', "$p ${P}", "x" * 5000, "\0\x1b[2J", "__FILE__", "check"),
]


@pytest.mark.parametrize("options", [PackOptions(), SPLIT])
def test_tensor_names_may_hold_any_character(options, tmp_path):
    graph = Graph()
    x, y = graph.input("x", (3,)), graph.tensor("y", (3,))
    weights = [graph.constant(name, np.full(3, n, np.float32)) for n, name in enumerate(HOSTILE)]
    graph.operator("ADD_N", [x, *weights], [y])
    blob = pack(serialize(graph, [y]), options)
    assert build(tmp_path, c_header(blob, "m"), DUMP)(blob.data) == [dump_of(blob, True)]
    main = "int main() { (void)load; }"
    assert build_utensor(tmp_path, blob, main)() == []


def test_identifiers_differ_and_prefixes_are_valid():
    assert unique_identifiers(["a/b", "A.b", "a_b_2", "?"]) == [
        "a_b",
        "a_b_2",
        "a_b_2_2",
        "unnamed",
    ]
    assert list(map(prefix_for, ["KWS-v2", "3d", "", "blob"])) == [
        *("kws_v2", "model_3d", "model", "model_blob")
    ]


@pytest.mark.parametrize(
    "name",
    ["person_detect", "multi_subgraphs_while", "fc_blockwise_int4", "face_detection_sparse_f16"],
)
def test_unusual_models(name, tmp_path):
    model = corpus(f"singles/{name}.tflite").read_bytes()
    blobs = pack(model), pack(model, SPLIT)
    run = build(tmp_path, c_header(blobs[0], "m"), DUMP)
    assert run(*(blob.data for blob in blobs)) == [dump_of(blob, True) for blob in blobs]


def test_two_headers_compile_together_for_a_cortex_m(tmp_path):
    text = c_header(pack(V1), "a") + c_header(pack(V2), "b")
    text += "int fits(void) { return a_check((const void *)0x90000000, 65536); }\n"
    (tmp_path / "m.c").write_text(text)
    compiler = [need_program("arm-none-eabi-gcc"), "-mcpu=cortex-m0", "-Os", "-Wcast-align"]
    subprocess.run([*compiler, *C_FLAGS, "-c", "m.c"], cwd=tmp_path, check=True)


def test_a_raw_blob_has_no_header():
    with pytest.raises(ExportError, match="raw"):
        c_header(pack(b"vendor", PackOptions(raw=True)))


def build_utensor(folder, blob, main, warn=print):
    shutil.copy(Path(__file__).with_name("utensor_stand_in.h"), folder / "uTensor.h")
    header = "static const void *flash_base;\n#define M_BASE flash_base\n"
    header += utensor_header(blob, "m", warn) + "inline void use() { (void)flash_base; }\n"
    return build(folder, header, main, "c++", ["-std=c++11", *C_FLAGS[1:]])


@pytest.mark.parametrize(("options", "warnings"), [(PackOptions(), 1), (TRANSPOSED, 0)])
def test_utensor_gets_transposed_weights_and_the_scales_in_flash(options, warnings, tmp_path):
    main = """
    int main(int, char **paths) {
        uint32_t size;
        flash_base = load(paths[1], &size);
        if (m_check(flash_base, size) != M_OK) return 1;
        uTensor::Tensor w = m_tensor_dense3_weights(flash_base);
        printf("%.9g\\n", w->get_quantization_params().get_scale_for_channel(0));
        printf("%d\\n", (int)data_dense3_bias_0[1]);
        for (uint16_t i = 0; i < w->get_shape()[0]; i++)
            for (uint16_t o = 0; o < w->get_shape()[1]; o++) printf("%d\\n", (int8_t)w(i, o));
    }"""
    said, new = [], pack(V2)
    lines = build_utensor(tmp_path, pack(V1, options), main, said.append)(pack(V2, options).data)
    weights, bias = new.table[-2:]
    values = np.frombuffer(weights.data.of(new.data), np.int8).reshape(weights.shape)
    assert lines[0] == f"{weights.quantization.scales(new.data)[0]:.9g}"
    assert int(lines[1]) == np.frombuffer(bias.data.of(new.data), np.int32)[1]
    assert list(map(int, lines[2:])) == values.T.ravel().tolist()
    assert len(said) == warnings
