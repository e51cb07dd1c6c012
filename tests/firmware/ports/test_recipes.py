"""The porting guide's C, and the helper for onert-micro, on the real receiver."""

import re
import subprocess

import pytest

from blobtool.blob import load_blob
from blobtool.training import import_checkpoint
from blobtool.update import StatusCode
from tests.receiver.rig import FIRMWARE, INCLUDES, OTHERS, RECEIVER
from tests.receiver.updates import update
from tests.support import C_FLAGS, ROOT, need_program, run

_, NETWORK, STORED = re.findall(r"```c\n(.*?)```", (ROOT / "docs/porting.md").read_text(), re.S)
SDK = """
#include "blob_fleet.h"
#define ENROLMENT_TOKEN "bt_1"
extern blob_receiver receiver;
int load_setting(void *, uint8_t *, uint32_t), true_random(void *, uint8_t *, uint32_t);
int save_setting(void *, const uint8_t *, uint32_t), http_status(void);
uint32_t board_milliseconds(void), http_retry_after(void), http_read(uint8_t *, uint32_t);
void http_post(const char *, const char *, uint32_t), http_write(const uint8_t *, uint32_t);
void http_get_range(const char *, const char *, uint32_t, uint32_t);
void http_close(void), run_model(void);
"""
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "blob_onert_micro.h"
#include "rig.h"

static rig *device;
static FILE *file;
#define receiver (*device->receiver)
static void run_model(void) {}
static uint32_t stored_read(uint32_t offset, uint8_t *to, uint32_t size) {
    return fseek(file, offset, SEEK_SET) ? 0 : (uint32_t)fread(to, 1, size, file);
}

STORED

/* Installs the file, across a power cut. Then trains twice, with a restart before each. */
int main(int count, char **words) {
    static float weights[1000];
    uint32_t tensors = (uint32_t)atoi(words[count - 1]), size = (uint32_t)atoi(words[1]), round;
    blob_piece trained = {weights, 0};
    blob_model model;
    blob_status status;
    file = fopen("model.update", "rb");
    device = rig_open("mx25r6435f", 2, 65536, 1);
    rig_boot(device);
    device->chip.cut_in = 70;
    if (install_stored(size) == BLOB_OK || rig_boot(device)) return 200;
    if ((status = install_stored(size)) != BLOB_OK) return status;
    if (blob_activate(&receiver, 0) || blob_confirm(&receiver, 0)) return 201;
    for (round = 0; round < 2; round++) {
        if (rig_boot(device) || blob_hold(&receiver, 0, &model)) return 202;
        if (blob_load_trainable(&receiver, &model, tensors, (uint8_t *)weights, 1000)) return 203;
        trained.size = blob_load_trainable(&receiver, &model, tensors, (uint8_t *)weights, 4000);
        weights[trained.size / 4 - 1] += 1;
        if (blob_local_save(&receiver, 0, &trained, 1, 1, 1)) return 204;
    }
    return fwrite(weights, 1, trained.size, stdout) != trained.size;
}
"""


def test_the_loop_for_a_network_compiles():
    command = need_program("cc"), *C_FLAGS, "-Wno-unused", *INCLUDES, "-fsyntax-only", "-xc", "-"
    subprocess.run(command, input=SDK + NETWORK, text=True, check=True)


def test_a_stored_update_installs_and_its_trainable_weights_go_on_from_the_last_save(tmp_path):
    model = ROOT / "examples/digits-v1.circle"
    run("blobtool", "train-config", model, "--train", "last2", "-o", tmp_path / "plus.circle")
    base = load_blob(tmp_path / "plus.circle")
    (tmp_path / "model.update").write_bytes(data := update(None, base))
    (tmp_path / "main.c").write_text(PROGRAM.replace("STORED", STORED))
    sources = "main.c", *RECEIVER, *OTHERS, *FIRMWARE.glob("src/view/*.c")
    flags = *C_FLAGS, *INCLUDES, f"-I{FIRMWARE}/ports/runtimes"
    subprocess.run([need_program("cc"), *flags, *sources, "-lbearssl"], cwd=tmp_path, check=True)

    def device(size):
        command = tmp_path / "a.out", str(size), str(len(base.model.subgraphs[0].tensors))
        return subprocess.run(command, cwd=tmp_path, capture_output=True)

    child = import_checkpoint(base, device(len(data)).stdout)
    before, after = (memoryview(b.table[-1].data.of(b.data)).cast("f") for b in (base, child))
    assert list(after) == pytest.approx([*before[:-1], before[-1] + 2])
    (tmp_path / "model.update").write_bytes(data[:-600])
    assert device(len(data) - 600).returncode == StatusCode.NEED_INPUT
