"""The code that the Zephyr and ESP-IDF ports share, on the real receiver and with no SDK."""

import subprocess

import pytest

from tests.receiver.rig import FIRMWARE, INCLUDES, OTHERS, RECEIVER
from tests.release.c_release import need_crypto
from tests.support import C_FLAGS, need_program

SDK = """
#include <stdio.h>
#define BLOB_LOG_ERROR(...) printf(__VA_ARGS__)
#define BLOB_LOG_WARNING(...) fprintf(stderr, __VA_ARGS__)
#define BLOB_LOG_INFO BLOB_LOG_WARNING
#define CONFIG_BLOB_METRICS 1
#define CONFIG_BLOB_RANGE_SIZE 0
#define CONFIG_BLOB_ENROLMENT_TOKEN "bt_1"
#define CONFIG_BLOB_SERVER "http://127.0.0.1"
"""
PROGRAM = """
#include <psa/crypto.h>
#include <stdlib.h>
#include <string.h>
#include "blob_port.h"
#include "rig.h"

static char **words;
static uint32_t now, requests;
static blob_ota_options options;

const blob_ota_options *blob_ota_get_options(void) { return &options; }
void blob_port_lock(void) {}
void blob_port_unlock(void) {}
void blob_port_hang_up(void) {}
uint32_t blob_port_now_ms(void) { return now; }
void blob_port_sleep(uint32_t ms) { now += ms; }
int blob_port_load(void *user, uint8_t *to, uint32_t size) { return 0; }
int blob_port_save(void *user, const uint8_t *from, uint32_t size) { return 0; }
blob_status blob_port_start_fleet(void) { return BLOB_OK; }
psa_status_t psa_generate_random(uint8_t *to, size_t size) { return !memset(to, 128, size); }

/* Only the first answer has the header, which comes a byte at a time. */
int blob_port_request(const blob_fleet_request *request, const char *token, const char *range) {
    const char *at;
    printf("%u ", (unsigned)now / 1000);
    for (at = words[3]; *at && !requests; at++) blob_ota_retry_after(at, 1);
    if (++requests == 3) exit(0);
    return atoi(words[2]);
}

/* Either `fleet STATUS RETRY_AFTER`, or `AREA SIZE SECTOR`. */
int main(int count, char **given) {
    static const char *const names[] = {"slot", "state", "staging", "scratch", "local"};
    rig *device = rig_open("mx25r6435f", strcmp(given[1], "slot") ? 1 : 2, 65536, 1);
    blob_partition *layout = device->partitions;
    blob_area *areas[] = {layout->slots, &layout->state, &layout->staging, &layout->scratch,
                          &layout->local};
    blob_flash flash = *layout->state.flash;
    words = given;
    for (int i = 0; i < 5; i++) {
        if (strcmp(words[1], names[i])) continue;
        flash.sector_size = (uint32_t)atoi(words[3]);
        *areas[i] = (blob_area){&flash, areas[i]->offset, (uint32_t)atoi(words[2])};
        blob_ota_explain(layout, rig_boot(device));
        return 0;
    }
    if (rig_boot(device) || blob_ota_start_fleet(device->receiver, "door-1", NULL)) return 1;
    blob_ota_run_fleet();
}
"""


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    need_crypto("psa")
    folder, ota = tmp_path_factory.mktemp("ota"), FIRMWARE / "ports/ota"
    (folder / "blob_port_sdk.h").write_text(SDK)
    (folder / "main.c").write_text(PROGRAM)
    shared = ota / "ota_fleet.c", ota / "ota_explain.c", *FIRMWARE.glob("src/fleet/*.c")
    flags = *C_FLAGS, "-O0", "-Wno-unused-parameter", *INCLUDES, "-I.", f"-I{ota}"
    sources = "main.c", *shared, *RECEIVER, *OTHERS
    subprocess.run([need_program("cc"), *flags, *sources, "-lbearssl"], cwd=folder, check=True)

    def run(*words):
        command = folder / "a.out", *map(str, words)
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    return run


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "120", "0 121 123"),
        (503, "9" * 30, "0 3601 3603"),
        (503, "Fri, 31 Dec 1999 23:59:59 GMT", "0 1 3"),
        (500, "120", "0 1 3"),
    ],
)
def test_retry_after_delays_only_the_next_request(device, status, header, seconds):
    assert device("fleet", status, header) == seconds


@pytest.mark.parametrize(
    ("area", "size", "sector", "words"),
    [
        ("state", 8192, 4096, "It needs a multiple of 4096, and at least 12288"),
        ("state", 3072, 1024, "It needs a multiple of 4096, and at least 12288"),
        ("scratch", 4096, 4096, "It needs a multiple of 4096, and at least 8192"),
        ("scratch", 0, 4096, "It needs a multiple of 4096, and at least 8192"),
        ("local", 4096, 4096, "It needs a multiple of 8192, and at least 8192"),
    ],
)
def test_a_refused_partition_is_logged_with_the_size_it_needs(device, area, size, sector, words):
    assert device(area, size, sector) == f"blob_{area} has {size} bytes. {words}"


def test_a_slot_or_staging_that_is_too_small_is_logged_with_its_size(device):
    assert device("slot", 256, 128) == (
        "blob_slot0 has 256 bytes and blob_slot1 has 69632. Each needs at least 321"
    )
    assert device("staging", 0, 4096) == (
        "blob_slot0 has 69632 bytes and blob_staging has 0. Each needs at least 461"
    )
