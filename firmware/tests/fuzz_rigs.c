#include "fuzz_rigs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROOM 20000u

void fuzz_require(int holds, const char *promise) {
    if (holds) return;
    fprintf(stderr, "broken: %s\n", promise);
    abort();
}

rig_bytes fuzz_file(const char *name) {
    char path[4096];
    uint8_t *bytes = malloc(ROOM);
    rig_bytes content = {bytes, 0};
    FILE *file;
    fuzz_require(getenv("BLOB_FUZZ_FILES") != NULL, "BLOB_FUZZ_FILES is set");
    snprintf(path, sizeof path, "%s/%s", getenv("BLOB_FUZZ_FILES"), name);
    file = fopen(path, "rb");
    fuzz_require(file != NULL, path);
    content.size = (uint32_t)fread(bytes, 1, ROOM, file);
    fclose(file);
    return content;
}

rig *fuzz_rig(uint32_t number) {
    static const char *const parts[FUZZ_RIGS] = {"mx25r6435f", "stm32l4", "lpc55s69", "stm32l0"};
    static rig *devices[FUZZ_RIGS];
    static rig_bytes first;
    rig **device = &devices[number % FUZZ_RIGS];
    if (!first.size) first = fuzz_file("first.update");
    if (!*device) {
        *device = rig_open(parts[number % FUZZ_RIGS], 2 - number % 2, ROOM, 1);
        rig_boot(*device);
        fuzz_require(!rig_install(*device, first.bytes, first.size), "the first model installs");
        rig_save(*device);
    }
    rig_restore(*device);
    (*device)->chip.random = (*device)->chip.bad_size = 0;
    fuzz_require(rig_boot(*device) == BLOB_OK, "the receiver starts");
    return *device;
}

void fuzz_check(rig *device) {
    const blob_crypto *crypto = device->config.crypto;
    uint8_t digest[BLOB_HASH_SIZE];
    blob_report report;
    blob_model model;
    fuzz_require(!device->chip.violation, device->chip.violation);
    blob_describe(device->receiver, 0, &report);
    if (blob_hold(device->receiver, 0, &model) != BLOB_OK) return;
    crypto->hash_start(crypto->user);
    crypto->hash_update(crypto->user, model.data, model.size);
    crypto->hash_finish(crypto->user, digest);
    fuzz_require(memcmp(digest, model.hash, sizeof digest) == 0, "a model has its hash");
    blob_let_go(device->receiver, &model);
}
