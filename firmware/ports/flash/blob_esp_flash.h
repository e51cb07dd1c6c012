/* The receiver's flash on an ESP32, under ESP-IDF or Arduino. Include this in one file:
 *
 *     static blob_esp_flash flash;
 *     const char *problem = blob_esp_flash_open(&flash, &partition, 1);    then blob_init
 *
 * It fills in the partition's areas from the rows of partitions.csv that are named blob_slot0,
 * blob_slot1 and blob_state, and if they are there, blob_local, blob_staging and blob_scratch.
 */
#ifndef BLOB_ESP_FLASH_H
#define BLOB_ESP_FLASH_H

#include <string.h>

#include "blob_receiver.h"
#include "esp_partition.h"
#include "sdkconfig.h"
#ifdef CONFIG_IDF_TARGET_LINUX
#define esp_flash_encryption_enabled() 0
#else
#include "esp_flash_encrypt.h"
#endif

#define BLOB_ESP_AREAS 6
#define BLOB_ESP_ENCRYPTED_WRITE 16

typedef struct {
    blob_flash areas[BLOB_ESP_AREAS];
} blob_esp_flash;

static inline int blob_esp_read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    return esp_partition_read((const esp_partition_t *)user, offset, to, size) != ESP_OK;
}

/* Writing and erasing keep the cache and the mapping right by themselves. */
static inline int blob_esp_program(void *user, uint32_t offset, const uint8_t *from,
                                   uint32_t size) {
    return esp_partition_write((const esp_partition_t *)user, offset, from, size) != ESP_OK;
}

static inline int blob_esp_erase(void *user, uint32_t offset, uint32_t size) {
    return esp_partition_erase_range((const esp_partition_t *)user, offset, size) != ESP_OK;
}

static inline void blob_esp_describe(blob_flash *flash, const esp_partition_t *row) {
    memset(flash, 0, sizeof *flash);
    flash->read = blob_esp_read;
    flash->program = blob_esp_program;
    flash->erase = blob_esp_erase;
    flash->user = (void *)row;
    flash->address = row->address;
    flash->size = row->size;
    flash->write_size = row->encrypted ? BLOB_ESP_ENCRYPTED_WRITE : 4;
    flash->sector_size = row->erase_size;
}

/* The mapping lasts until the chip is reset. */
static inline const char *blob_esp_map(blob_flash *flash, const esp_partition_t *row) {
    esp_partition_mmap_handle_t handle;
    const void *mapped;
    /* With flash encryption, reads through the cache are always decrypted. */
    if (esp_flash_encryption_enabled() && !row->encrypted) {
        return "flash encryption is on, so give the blob_ partitions the flag `encrypted`";
    }
    if (esp_partition_mmap(row, 0, row->size, ESP_PARTITION_MMAP_DATA, &mapped, &handle) !=
        ESP_OK) {
        return "a blob_ partition cannot be mapped. Make it smaller, or run the model from RAM";
    }
    flash->mapped = (const uint8_t *)mapped;
    return NULL;
}

/* Returns NULL, or what is wrong. Without `map_slots`, use blob_copy_model to run a model. */
static inline const char *blob_esp_flash_open(blob_esp_flash *esp, blob_partition *partition,
                                              int map_slots) {
    static const char *const labels[BLOB_ESP_AREAS] = {
        "blob_slot0", "blob_slot1", "blob_local", "blob_state", "blob_staging", "blob_scratch"};
    blob_area *areas[BLOB_ESP_AREAS] = {&partition->slots[0], &partition->slots[1],
                                        &partition->local,    &partition->state,
                                        &partition->staging,  &partition->scratch};
    int i;
    for (i = 0; i < BLOB_ESP_AREAS; i++) {
        const esp_partition_t *row =
            esp_partition_find_first(ESP_PARTITION_TYPE_ANY, ESP_PARTITION_SUBTYPE_ANY, labels[i]);
        int is_mapped = i < 2 ? map_slots : areas[i] == &partition->local;
        const char *problem;
        if (!row) continue;
        blob_esp_describe(&esp->areas[i], row);
        if (is_mapped && (problem = blob_esp_map(&esp->areas[i], row))) return problem;
        areas[i]->flash = &esp->areas[i];
        areas[i]->offset = 0;
        areas[i]->size = row->size;
    }
    if (partition->slots[0].size && partition->state.size) return NULL;
    return "the partition table needs the rows blob_slot0, blob_slot1 and blob_state";
}

#endif
