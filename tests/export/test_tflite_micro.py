"""The header for TFLite Micro. Only its C half is compiled: no package has the runtime."""

import re
import subprocess

import pytest

from blobtool.blob import PackOptions, load_blob, pack
from blobtool.export import ExportError, tflite_micro_header
from blobtool.release import needs_of
from tests.support import C_FLAGS, ROOT, corpus, need_program

MODEL = (ROOT / "examples/digits-int8-v1.tflite").read_bytes()
PROGRAM = r"""
#include <stdio.h>
#include "kws.h"

int main(void) {
    static const blob_config config = {.runtime = KWS_RUNTIME};
    static const blob_partition partition = {.expects = KWS_EXPECTS};
    printf("%s\n%s\n%u\n%s\n%s", config.runtime.format, kws_runtime.operators,
           (unsigned)kws_runtime.arena, partition.expects.io, kws_expects.interface_id);
    return 0;
}
"""


def test_the_receiver_is_told_what_the_resolver_has(tmp_path):
    interface = 'kws "2" é1 ??/ \\'
    blob = pack(MODEL, keys={"interface": interface})
    header = tflite_micro_header(blob, "kws", ["mean", "AddConv2D", "SOFTMAX"])
    (tmp_path / "kws.h").write_text(header.text)
    (tmp_path / "main.c").write_text(PROGRAM)
    compile = need_program("cc"), *C_FLAGS, "-pedantic", f"-I{ROOT}/firmware/include", "main.c"
    subprocess.run(compile, cwd=tmp_path, check=True)
    told = subprocess.check_output(tmp_path / "a.out", encoding="utf-8").split("\n")
    operators = "CONV_2D FULLY_CONNECTED MEAN SOFTMAX"
    assert told == ["tflite", operators, str(header.arena), needs_of(blob).io, interface]
    calls = re.findall(r"Add(\w+)\(\);", header.text)
    assert calls == ["Conv2D", "FullyConnected", "Mean", "Softmax"]
    assert "MicroMutableOpResolver<4>" in header.text


def test_the_arena_holds_what_a_cortex_m4_uses():
    header = tflite_micro_header(load_blob(corpus("pairs/kws-int8-full/old.tflite")))
    assert 22_868 <= header.arena <= 2 * 22_868


@pytest.mark.parametrize(
    ("blob", "options", "words"),
    [
        (pack(MODEL), {"operators": ["CONV2D"]}, "Did you mean CONV_2D"),
        (pack(MODEL), {"operators": ["x(); //"]}, "has no operator"),
        (pack(MODEL), {"arena": 10}, "or more"),
        (pack(MODEL), {"arena": 2**32}, "under 4 GiB"),
        (pack(MODEL, PackOptions(weights_only=True)), {}, "whole .tflite"),
        (load_blob(ROOT / "examples/digits-v1.circle"), {}, "whole .tflite"),
    ],
)
def test_refusals(blob, options, words):
    with pytest.raises(ExportError, match=words):
        tflite_micro_header(blob, **options)
