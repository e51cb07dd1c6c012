#include "rig.h"

#include <stdlib.h>
#include <string.h>

#include "blob_bearssl.h"

#define KIB 1024u

static uint32_t larger(uint32_t a, uint32_t b) { return a > b ? a : b; }

/* Takes at least `size` bytes, in whole sectors, from `*at`. */
static blob_area take(rig *device, uint32_t *at, uint32_t size) {
    blob_area area = {&device->chip.flash, *at, 0};
    while (area.size < size) area.size += blob_sector_size(area.flash, *at + area.size);
    *at += area.size;
    return area;
}

/* Uneven flash starts with small sectors. The state takes three, and with two slots the first slot
 * runs through the others. */
static void lay_out(rig *device, blob_partition *partition, uint32_t *at, uint32_t slots,
                    uint32_t room) {
    uint32_t sector = device->chip.flash.sector_size, bank = larger(sector, 4 * KIB);
    uint32_t first = blob_sector_size(&device->chip.flash, *at);
    partition->state = take(device, at, 3 * larger(first, 4 * KIB));
    if (slots == 1) partition->staging = take(device, at, room);
    partition->slots[0] = take(device, at, room + BLOB_RELEASE_MAX);
    if (slots == 2) partition->slots[1] = take(device, at, room + BLOB_RELEASE_MAX);
    if (slots == 1) partition->scratch = take(device, at, bank * (sector > 4 * KIB ? 2 : 3));
    if (slots == 2 && sector > 4 * KIB) partition->scratch = take(device, at, bank);
    partition->local = take(device, at, 2 * bank);
}

/* The same few signatures are checked at every boot, which would be most of a test's time. */
static int verify_once(void *user, const uint8_t key[BLOB_KEY_SIZE],
                       const uint8_t digest[BLOB_HASH_SIZE],
                       const uint8_t signature[BLOB_SIGNATURE_SIZE]) {
    static uint8_t good[8][BLOB_KEY_SIZE + BLOB_HASH_SIZE + BLOB_SIGNATURE_SIZE];
    static uint32_t count;
    uint8_t question[sizeof good[0]];
    uint32_t i;
    memcpy(question, key, BLOB_KEY_SIZE);
    memcpy(question + BLOB_KEY_SIZE, digest, BLOB_HASH_SIZE);
    memcpy(question + BLOB_KEY_SIZE + BLOB_HASH_SIZE, signature, BLOB_SIGNATURE_SIZE);
    for (i = 0; i < 8; i++) {
        if (memcmp(good[i], question, sizeof question) == 0) return 0;
    }
    if (blob_bearssl_verify(user, key, digest, signature)) return 1;
    memcpy(good[count++ % 8], question, sizeof question);
    return 0;
}

/* Each block of RAM is allocated apart, so that a sanitizer sees an overrun. */
static void configure(rig *device, uint32_t partitions) {
    const blob_flash *flash = &device->chip.flash;
    blob_config *config = &device->config;
    blob_bearssl *bearssl = malloc(sizeof *bearssl);
    blob_bearssl_init(bearssl);
    bearssl->crypto.verify = verify_once;
    config->crypto = &bearssl->crypto;
    config->product = "rig";
    config->partitions = device->partitions;
    config->partition_count = partitions;
    config->memory = malloc(partitions * sizeof *config->memory);
    config->allow = BLOB_ALLOW_UNSIGNED;
    config->buffer_size = flash->sector_size > 4 * KIB ? KIB : larger(512, 2 * flash->write_size);
    config->buffer = malloc(config->buffer_size);
    device->receiver = malloc(sizeof *device->receiver);
}

rig *rig_open(const char *geometry, uint32_t slots, uint32_t room, uint32_t partitions) {
    const nor_geometry *part = nor_find(geometry);
    rig *device = calloc(1, sizeof *device);
    uint32_t size = 0, i;
    uint8_t *memory;
    nor_init(&device->chip, part, NULL, 0, NULL);
    for (i = 0; i < partitions; i++) {
        device->partitions[i].name = i ? "second" : "model";
        lay_out(device, &device->partitions[i], &size, slots, room);
    }
    memory = calloc(1, size + NOR_SHADOW_SIZE(size));
    memset(memory, part->erased, size);
    nor_init(&device->chip, part, memory, size, memory + size);
    configure(device, partitions);
    device->piece = 200;
    return device;
}

void rig_close(rig *device) {
    free(device->config.crypto->user);
    free(device->config.decryption);
    free(device->config.memory);
    free(device->config.buffer);
    free(device->receiver);
    free(device->chip.cells);
    free(device->saved);
    free(device);
}

void rig_decrypt(rig *device, const uint8_t key[BLOB_SECRET_SIZE]) {
    if (!device->config.decryption) device->config.decryption = malloc(sizeof(blob_decryption));
    device->secret = key;
}

blob_status rig_boot(rig *device) {
    blob_config *config = &device->config;
    device->chip.off = 0;
    memset(device->receiver, 0xA5, sizeof *device->receiver);
    memset(config->memory, 0xA5, config->partition_count * sizeof *config->memory);
    memset(config->buffer, 0xA5, config->buffer_size);
    if (device->secret) {
        blob_decryption_init(config->decryption, config->crypto, blob_bearssl_decrypt,
                             device->secret);
    }
    return blob_init(device->receiver, config);
}

static blob_status run(rig *device, blob_input *input) {
    const nor *chip = &device->chip;
    blob_status status;
    do {
        uint32_t before = chip->programs + chip->erases;
        status = blob_step(device->receiver, input);
        device->most_work = larger(device->most_work, chip->programs + chip->erases - before);
    } while (status == BLOB_BUSY);
    return status;
}

blob_status rig_finish(rig *device) { return run(device, NULL); }

blob_status rig_send(rig *device, const uint8_t *update, uint32_t size) {
    blob_status status = blob_begin(device->receiver);
    uint32_t before = device->furthest;
    device->resent = 0;
    if (status != BLOB_OK) return status;
    do {
        uint32_t at = blob_offset(device->receiver);
        blob_input input = {NULL, 0, 0};
        if (at >= size) return BLOB_NEED_INPUT;
        input.bytes = update + at;
        input.offset = at;
        input.size = size - at < device->piece ? size - at : device->piece;
        if (at < before) device->resent += input.size < before - at ? input.size : before - at;
        device->furthest = larger(device->furthest, at + input.size);
        status = run(device, &input);
    } while (status == BLOB_NEED_INPUT);
    return status;
}

blob_status rig_install(rig *device, const uint8_t *update, uint32_t size) {
    blob_status status = rig_send(device, update, size);
    if (status == BLOB_OK) status = blob_activate(device->receiver, 0);
    if (status == BLOB_BUSY) status = rig_finish(device);
    return status == BLOB_OK ? blob_confirm(device->receiver, 0) : status;
}

int rig_holds(rig *device, const uint8_t *at, const uint8_t *bytes, uint32_t size) {
    const nor *chip = &device->chip;
    uintptr_t offset = (uintptr_t)at - (uintptr_t)chip->cells;
    if (memcmp(at, bytes, size)) return 0;
    return offset >= chip->flash.size || nor_is_steady(chip, (uint32_t)offset, size);
}

static size_t memory_size(const rig *device) {
    return device->chip.flash.size + NOR_SHADOW_SIZE((size_t)device->chip.flash.size);
}

void rig_save(rig *device) {
    if (!device->saved) device->saved = malloc(memory_size(device));
    memcpy(device->saved, device->chip.cells, memory_size(device));
}

void rig_restore(rig *device) {
    memcpy(device->chip.cells, device->saved, memory_size(device));
    device->chip.cut_in = device->furthest = 0;
}
